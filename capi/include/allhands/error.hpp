// Part of allhands.hpp: exceptions.
#ifndef ALLHANDS_ERROR_HPP
#define ALLHANDS_ERROR_HPP

#include "../allhands.h"

#include <cstdio>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>

namespace allhands {

// What every function throws when it fails.
class error : public std::runtime_error {
public:
    error(int status, const std::string &message, int peer = -1)
        : std::runtime_error(message), status_(status), peer_(peer) {}

    // One of the AH_ERR_ codes. After AH_ERR_ARGUMENT the call has not started, and the team can still be used.
    int status() const noexcept { return status_; }
    // The world rank that was lost or that disagreed, where there is one.
    std::optional<int> peer() const noexcept { return peer_ < 0 ? std::nullopt : std::optional(peer_); }

private:
    int status_, peer_;
};

// Throws if a function of allhands.h has failed.
inline void check(int status) {
    if (status != AH_OK) throw error(status, ah_error_message(), ah_error_peer());
}

// Ends every rank of the job at once. No destructor runs.
[[noreturn]] inline void abort(int status) { ah_abort(status); }

inline const char *version() noexcept { return ah_version(); }

namespace detail {

template <class... Parts> [[noreturn]] void refuse(const Parts &...parts) {
    std::ostringstream message;
    (message << ... << parts);
    throw error(AH_ERR_ARGUMENT, message.str());
}

// For destructors, which cannot throw.
inline void print_failure(int status) noexcept {
    if (status != AH_OK) std::fprintf(stderr, "allhands: %s\n", ah_error_message());
}

} // namespace detail
} // namespace allhands

#endif
