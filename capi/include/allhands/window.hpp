// Part of allhands.hpp: windows and registered buffers.
#ifndef ALLHANDS_WINDOW_HPP
#define ALLHANDS_WINDOW_HPP

#include "team.hpp"

namespace allhands {
namespace detail {

// Saturates to a length that nothing has.
template <class T> constexpr size_t in_bytes(size_t count) noexcept {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= 4096, "elements are plain bytes in whole pages");
    return count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
}

} // namespace detail

// Memory that every rank of a team can read and write without the owner's taking part. Offsets and lengths count
// elements. Destroying it flushes it, and frees it without waiting for the other ranks.
template <class T> class window : public detail::owner<ah_window, ah_window_release> {
public:
    window() = default;
    // A collective call, in which this rank gives a zeroed part of any length.
    window(const team &ranks, size_t count) {
        job_ = detail::access::job(ranks);
        check(ah_window_create(ranks.get(), detail::in_bytes<T>(count), &handle_));
    }

    size_t size_of(int rank) const {
        size_t bytes = 0;
        check(ah_window_part(handle_, rank, nullptr, &bytes));
        return bytes / sizeof(T);
    }

    // The part of this rank or of another on its node, for direct access. That of any other rank is empty.
    span<T> part(int rank) const {
        void *start = nullptr;
        size_t bytes = 0;
        check(ah_window_part(handle_, rank, &start, &bytes));
        return {static_cast<T *>(start), start ? bytes / sizeof(T) : 0};
    }

    template <class In, int Form = AH_BLOCKING>
    detail::result<Form> put(int rank, size_t offset, In &&data, const options<Form> &form = {}) const {
        return transfer(ah_put, rank, offset, detail::readable<Form, In>(data), form, form.settings().input);
    }

    template <class In, int Form = AH_BLOCKING>
    detail::result<Form> put_signal(int rank, size_t offset, In &&data, const options<Form> &form = {}) const {
        return transfer(ah_put_signal, rank, offset, detail::readable<Form, In>(data), form, form.settings().input);
    }

    using owner::get;
    template <class Out, int Form = AH_BLOCKING>
    detail::result<Form> get(int rank, size_t offset, Out &&data, const options<Form> &form = {}) const {
        return transfer(ah_get, rank, offset, detail::writable<Out>(data), form, form.settings().output);
    }

    void wait_signal(int from) const { check(ah_wait_signal(handle_, from)); }
    bool test_signal(int from) const {
        int has_come = 0;
        check(ah_test_signal(handle_, from, &has_come));
        return has_come;
    }

    // The same for a signal from any rank, which they return.
    int wait_any_signal() const {
        int from = 0;
        check(ah_wait_any_signal(handle_, &from));
        return from;
    }
    std::optional<int> test_any_signal() const {
        int from = 0, has_come = 0;
        check(ah_test_any_signal(handle_, &from, &has_come));
        return has_come ? std::optional(from) : std::nullopt;
    }

    void flush(int rank) const { check(ah_flush(handle_, rank)); }
    void flush_all() const { check(ah_flush_all(handle_)); }

    // Each returns the old value.
    T fetch_add(int rank, size_t offset, T value) const { return atomic(ah_fetch_add, rank, offset, value); }
    T swap(int rank, size_t offset, T value) const { return atomic(ah_swap, rank, offset, value); }
    T compare_swap(int rank, size_t offset, T expected, T value) const {
        return atomic(ah_compare_swap, rank, offset, expected, value);
    }

    // Flushes, and waits until every rank has freed or destroyed the window.
    void free() { check(ah_window_free(&handle_)); }

private:
    template <class Function, class Element, int Form>
    detail::result<Form> transfer(Function function, int rank, size_t offset, span<Element> data,
                                  const options<Form> &form, const detail::gaps &local) const {
        static_assert(std::is_same_v<const Element, const T>, "the data and the window differ in their type");
        static_assert(Form != AH_PERSISTENT, "a put or a get cannot be persistent");
        size_t bytes = local.used("a put or a get", data.size()) * sizeof(T);
        return detail::drive(*this, form, [&](auto raw) {
            return function(handle_, rank, detail::in_bytes<T>(offset), data.data(), bytes, raw);
        });
    }

    template <class Function, class... Values>
    T atomic(Function function, int rank, size_t offset, Values... values) const {
        static_assert(std::is_integral_v<T> && sizeof(T) == 8, "atomics need a window of 64-bit integers");
        uint64_t old = 0;
        check(function(handle_, rank, detail::in_bytes<T>(offset), uint64_t(values)..., &old));
        return T(old);
    }
};

// A buffer that the network reads and writes in place. It is costly to make, so make it once, and before the requests
// that use it.
template <class T> class registered : public detail::owner<ah_buffer, ah_buffer_free> {
public:
    registered() = default;
    // Allocates zeroed elements.
    registered(const team &any, size_t count) {
        void *start = nullptr;
        job_ = detail::access::job(any);
        check(ah_buffer_allocate(any.get(), detail::in_bytes<T>(count), &start, &handle_));
        elements_ = {static_cast<T *>(start), count};
    }
    // Registers the caller's elements, which must outlast this.
    registered(const team &any, span<T> elements) : elements_(elements) {
        job_ = detail::access::job(any);
        check(ah_buffer_register(any.get(), elements.data(), elements.size() * sizeof(T), &handle_));
    }

    T *data() const noexcept { return handle_ ? elements_.data() : nullptr; }
    size_t size() const noexcept { return handle_ ? elements_.size() : 0; }
    T *begin() const noexcept { return data(); }
    T *end() const noexcept { return data() + size(); }
    T &operator[](size_t index) const noexcept { return elements_[index]; }

private:
    span<T> elements_;
};

} // namespace allhands

#endif
