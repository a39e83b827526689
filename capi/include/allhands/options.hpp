// Part of allhands.hpp: the form and the options of a call.
#ifndef ALLHANDS_OPTIONS_HPP
#define ALLHANDS_OPTIONS_HPP

#include "owners.hpp"

namespace allhands {

enum class mode { mine = AH_MODE_MINE, none = AH_MODE_NONE, all = AH_MODE_ALL };
enum class order { fixed = AH_ORDER_FIXED, any = AH_ORDER_ANY };

namespace detail {

// What a call needs to know of strides.
struct gaps {
    ah_strides handle = nullptr;
    size_t count = 0, extent = 0;

    // How many elements of a buffer the call uses.
    size_t used(const char *call, size_t length) const {
        if (!handle) return length;
        if (extent > length) refuse(call, ": a buffer has ", length, " elements, but its strides span ", extent);
        return count;
    }
};

struct settings {
    mode entry = mode::mine, exit = mode::mine;
    allhands::order order = allhands::order::fixed;
    gaps input, output;
};

} // namespace detail

// The last argument of a call. Start from one of the three constants below, as in `persistent.order(order::any)`.
template <int Form> class options {
public:
    // A blocking call returns nothing, and the others a request.
    using result = std::conditional_t<Form == AH_BLOCKING, void, request>;

    [[nodiscard]] options entry(mode how) const noexcept { return with(&detail::settings::entry, how); }
    [[nodiscard]] options exit(mode how) const noexcept { return with(&detail::settings::exit, how); }
    [[nodiscard]] options order(allhands::order how) const noexcept { return with(&detail::settings::order, how); }
    // The strides must exist until the call has been made.
    template <class T> [[nodiscard]] options input_strides(const strides<T> &used) const noexcept {
        return with(&detail::settings::input, detail::gaps{used.get(), used.count(), used.extent()});
    }
    template <class T> [[nodiscard]] options output_strides(const strides<T> &used) const noexcept {
        return with(&detail::settings::output, detail::gaps{used.get(), used.count(), used.extent()});
    }

    const detail::settings &settings() const noexcept { return settings_; }

private:
    template <class T> options with(T detail::settings::*member, T value) const noexcept {
        options changed = *this;
        changed.settings_.*member = value;
        return changed;
    }

    detail::settings settings_;
};

inline constexpr options<AH_BLOCKING> blocking{};
inline constexpr options<AH_NONBLOCKING> nonblocking{};
inline constexpr options<AH_PERSISTENT> persistent{};

namespace detail {

template <int Form> using result = typename options<Form>::result;

// Gives `make` the C form of the options. A request shares the job of `maker`, and what `kept` points to.
template <int Form, class Maker, class Make>
result<Form> drive(const Maker &maker, const options<Form> &given, Make make,
                   [[maybe_unused]] const std::shared_ptr<const void> *kept = nullptr) {
    const settings &set = given.settings();
    ah_options raw = AH_OPTIONS(Form, nullptr);
    raw.entry_mode = int(set.entry);
    raw.exit_mode = int(set.exit);
    raw.order = int(set.order);
    raw.input_strides = set.input.handle;
    raw.output_strides = set.output.handle;
    if constexpr (Form == AH_BLOCKING) {
        check(make(&raw));
    } else {
        request made;
        raw.request = &access::handle(made);
        check(make(&raw));
        access::job(made) = access::job(maker);
        if (kept) access::kept(made) = *kept;
        return made;
    }
}

// The argument that takes an op, or a user_op on the call's own type.
template <class T> struct reducer {
    ah_op handle;
    const std::shared_ptr<const void> *function = nullptr;

    reducer(const user_op<T> &user) noexcept : handle(user.get()), function(&access::kept(user)) {}
    reducer(op builtin) : handle(ah_op(builtin)) {
        if (std::is_same_v<T, bool> && builtin == op::sum)
            refuse("a sum of bools is no bool; use op::logical_or, or count with integers");
    }
};

} // namespace detail
} // namespace allhands

#endif
