// Part of allhands.hpp: what owns handles, and the owners of requests, operators and strides.
#ifndef ALLHANDS_OWNERS_HPP
#define ALLHANDS_OWNERS_HPP

#include "buffers.hpp"

#include <exception>
#include <memory>
#include <utility>

namespace allhands {
namespace detail {

// Every owner shares its job, so they may be destroyed in any order. The last one ends it.
struct job {
    ah_team world = nullptr;

    job() = default;
    job(const job &) = delete;
    job &operator=(const job &) = delete;
    ~job() {
        if (world) print_failure(ah_finalize(&world));
    }
};

// Owns a handle, which `Release` frees. It can be moved but not copied.
template <class Handle, int (*Release)(Handle *)> class owner {
public:
    owner() = default;
    owner(owner &&other) noexcept { swap(other); }
    owner &operator=(owner &&other) noexcept {
        owner(std::move(other)).swap(*this);
        return *this;
    }
    ~owner() {
        // The end of a job has freed all its handles.
        if (handle_ && !is_borrowed_ && (!job_ || job_->world)) print_failure(Release(&handle_));
    }

    // The handle, for the functions of allhands.h. It stays this object's.
    Handle get() const noexcept { return handle_; }
    explicit operator bool() const noexcept { return handle_ != Handle{}; }

protected:
    Handle handle_{};
    bool is_borrowed_ = false;
    std::shared_ptr<job> job_;
    // What must outlive the handle: an operator's function, or the place where a receive is described.
    std::shared_ptr<const void> kept_;

private:
    friend struct access;

    void swap(owner &other) noexcept {
        std::swap(handle_, other.handle_);
        std::swap(is_borrowed_, other.is_borrowed_);
        job_.swap(other.job_);
        kept_.swap(other.kept_);
    }
};

// How owners of different kinds reach into each other.
struct access {
    template <class Owner> static auto &handle(Owner &owner) noexcept { return owner.handle_; }
    template <class Owner> static auto &job(Owner &owner) noexcept { return owner.job_; }
    template <class Owner> static auto &kept(Owner &owner) noexcept { return owner.kept_; }
};

class messages;

} // namespace detail

// The rank, tag and count of a message.
using received = ah_received;

// A non-blocking or persistent call. Destroying it waits for the call, so declare it after its buffers.
class [[nodiscard]] request : public detail::owner<ah_request, ah_request_free> {
public:
    request() = default;
    request(request &&) = default;
    request &operator=(request &&) = default;
    ~request() {
        // The code that would have caused its message may have been skipped.
        if (handle_ && kept_ && std::uncaught_exceptions() && (!job_ || job_->world)) ah_cancel(handle_, nullptr);
    }

    // Starts a persistent call that is not running.
    void start() { check(ah_start(handle_)); }
    void wait() { check(ah_wait(&handle_)); }
    // Advances every call of this rank, and says whether this one is over.
    bool test() {
        int is_over = 0;
        check(ah_test(&handle_, &is_over));
        return is_over;
    }
    // Withdraws a receive that no message has matched, and says whether it has.
    bool cancel() {
        int is_cancelled = 0;
        check(ah_cancel(handle_, &is_cancelled));
        return is_cancelled;
    }
    // Waits, and says what a receive got, unless it got nothing.
    std::optional<allhands::received> received() {
        wait();
        return kept_ && received_ && received_->rank >= 0 ? std::optional(*received_) : std::nullopt;
    }

private:
    friend class detail::messages;
    const allhands::received *received_ = nullptr;
};

// Waits for every request of a container.
template <class Requests> void wait_all(Requests &&requests) {
    for (request &each : requests) each.wait();
}

// Waits for one request of a container that has not been waited for, and returns its index, unless there is none.
template <class Requests> std::optional<size_t> wait_any(Requests &&requests) {
    std::vector<ah_request> handles;
    for (request &each : requests) handles.push_back(each.get());
    size_t index = handles.size();
    int status = ah_wait_any(handles.data(), handles.size(), &index);
    if (index < handles.size())
        detail::access::handle(*std::next(std::begin(requests), ptrdiff_t(index))) = handles[index];
    check(status);
    return index < handles.size() ? std::optional(index) : std::nullopt;
}

enum class op : ah_op {
    sum = AH_SUM, product = AH_PRODUCT, min = AH_MIN, max = AH_MAX,
    bit_and = AH_BITAND, bit_or = AH_BITOR, bit_xor = AH_BITXOR,
    logical_and = AH_AND, logical_or = AH_OR, logical_xor = AH_XOR,
    minloc = AH_MINLOC, maxloc = AH_MAXLOC
};

// An associative operator of the program's own: `T combine(const T &left, const T &right)`, where `left` comes from
// the lower ranks. It cannot call the library. If it throws, the call fails with AH_ERR_OPERATOR.
template <class T> class user_op : public detail::owner<ah_op, ah_op_free> {
public:
    template <class Combine> explicit user_op(Combine combine, bool commutes = false) {
        static_assert(alignof(T) <= 16, "an operator's elements may be copies that are aligned to only 16 bytes");
        auto function = std::make_shared<Combine>(std::move(combine));
        check(ah_op_create(apply<Combine>, function.get(), type_of<T>, commutes, &handle_));
        kept_ = std::move(function);
    }

private:
    template <class Combine> static int apply(const void *left, void *right, size_t count, void *combine) noexcept {
        const T *from = static_cast<const T *>(left);
        T *into = static_cast<T *>(right);
        try {
            for (size_t i = 0; i < count; i++) into[i] = (*static_cast<Combine *>(combine))(from[i], into[i]);
            return 0;
        } catch (...) {
            return 1;
        }
    }
};

// One axis of a buffer with gaps, in elements.
struct axis {
    size_t count, stride;
};

// Which elements of a buffer a call uses: see ah_strides_create. `strides<double> column({{rows, width}})`.
template <class T> class strides : public detail::owner<ah_strides, ah_strides_free> {
public:
    explicit strides(std::initializer_list<axis> axes) : strides(span(axes)) {}
    template <class Axes, class = detail::pointee<const Axes>> explicit strides(const Axes &axes) {
        std::vector<size_t> counts, steps;
        for (const axis &each : axes) {
            counts.push_back(each.count);
            steps.push_back(each.stride);
            count_ *= each.count;
            extent_ += (each.count - 1) * each.stride;
        }
        check(ah_strides_create(counts.data(), steps.data(), counts.size(), type_of<T>, &handle_));
    }

    // The number of elements that it picks, and the length of the shortest buffer that has them.
    size_t count() const noexcept { return count_; }
    size_t extent() const noexcept { return count_ ? extent_ : 0; }

private:
    size_t count_ = 1, extent_ = 1;
};

} // namespace allhands

#endif
