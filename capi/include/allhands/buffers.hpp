// Part of allhands.hpp: what can be a buffer, and the types of elements.
#ifndef ALLHANDS_BUFFERS_HPP
#define ALLHANDS_BUFFERS_HPP

#include "error.hpp"

#include <complex>
#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <vector>

namespace allhands {

namespace detail {

template <class Range> using pointee = std::remove_pointer_t<decltype(std::data(std::declval<Range &>()))>;

template <class, class = void> inline constexpr bool is_range = false;
template <class Range>
inline constexpr bool is_range<Range, std::void_t<pointee<Range>, decltype(std::size(std::declval<Range &>()))>> = true;

} // namespace detail

// Consecutive elements that something else owns. Give a pointer to a call as `span(pointer, count)`.
template <class T> class span {
public:
    using element_type = T;

    constexpr span() noexcept = default;
    constexpr span(T *start, size_t count) noexcept : start_(start), count_(count) {}
    template <class Range, class = std::enable_if_t<std::is_convertible_v<detail::pointee<Range> (*)[], T (*)[]>>>
    constexpr span(Range &&range) noexcept : span(std::data(range), std::size(range)) {}

    constexpr T *data() const noexcept { return start_; }
    constexpr size_t size() const noexcept { return count_; }
    constexpr bool empty() const noexcept { return count_ == 0; }
    constexpr T *begin() const noexcept { return start_; }
    constexpr T *end() const noexcept { return start_ + count_; }
    constexpr T &operator[](size_t index) const noexcept { return start_[index]; }

    span subspan(size_t offset) const { return subspan(offset, offset < count_ ? count_ - offset : 0); }
    span subspan(size_t offset, size_t count) const {
        if (offset > count_ || count > count_ - offset)
            detail::refuse("a span of ", count_, " elements has no ", count, " from offset ", offset);
        return {start_ + offset, count};
    }

private:
    T *start_ = nullptr;
    size_t count_ = 0;
};
template <class Range> span(Range &&) -> span<detail::pointee<Range>>;

// Stands for the input when the output holds it too: see AH_IN_PLACE.
inline constexpr struct in_place_t {
} in_place{};

// A value and where it was found, for op::minloc and op::maxloc.
template <class T> struct located {
    T value;
    int32_t index;
};

namespace detail {

template <class T> constexpr ah_type deduce_type() {
    static_assert(std::is_trivially_copyable_v<T>,
                  "allhands moves bytes: give a trivially copyable value, or a contiguous container of such values");
    static_assert(!std::is_pointer_v<T>, "a pointer has no length: give allhands::span(pointer, count)");
    if constexpr (std::is_enum_v<T>) {
        return deduce_type<std::underlying_type_t<T>>();
    } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
        constexpr int doublings = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
        return (std::is_signed_v<T> ? AH_I8 : AH_U8) + doublings;
    } else {
        return AH_BYTES(sizeof(T));
    }
}

} // namespace detail

// The ah_type of T. Specialise it for a type of your own that has a built-in one's layout, such as AH_F16's.
template <class T> inline constexpr ah_type type_of = detail::deduce_type<T>();
template <> inline constexpr ah_type type_of<float> = AH_F32;
template <> inline constexpr ah_type type_of<double> = AH_F64;
template <> inline constexpr ah_type type_of<std::complex<float>> = AH_COMPLEX_F32;
template <> inline constexpr ah_type type_of<std::complex<double>> = AH_COMPLEX_F64;
template <> inline constexpr ah_type type_of<located<float>> = AH_F32_I32;
template <> inline constexpr ah_type type_of<located<double>> = AH_F64_I32;
template <> inline constexpr ah_type type_of<located<int16_t>> = AH_I16_I32;
template <> inline constexpr ah_type type_of<located<int32_t>> = AH_I32_I32;
template <> inline constexpr ah_type type_of<located<int64_t>> = AH_I64_I32;

namespace detail {

// A buffer is a built-in array of any rank, anything with data() and size(), or a single value.
template <class Buffer> auto elements(Buffer &buffer) noexcept {
    if constexpr (std::is_array_v<Buffer>) {
        using T = std::remove_all_extents_t<Buffer>;
        constexpr size_t bytes = sizeof(Buffer);
        return span<T>(reinterpret_cast<T *>(&buffer), bytes / sizeof(T));
    } else if constexpr (is_range<Buffer>) {
        return span<pointee<Buffer>>(std::data(buffer), std::size(buffer));
    } else {
        return span<Buffer>(std::addressof(buffer), 1);
    }
}

template <class Buffer> using qualified_element = typename decltype(elements(std::declval<Buffer &>()))::element_type;
template <class Buffer> using element = std::remove_const_t<qualified_element<Buffer>>;

// Whether a buffer's elements outlive the statement. Of temporaries only spans, std::span among them, are trusted.
template <class Buffer, class = void> inline constexpr bool lasts = std::is_lvalue_reference_v<Buffer>;
template <class Buffer> inline constexpr bool lasts<Buffer, std::void_t<typename Buffer::element_type>> = true;

template <int Form, class Buffer> auto readable(std::remove_reference_t<Buffer> &buffer) noexcept {
    static_assert(Form == AH_BLOCKING || lasts<Buffer>, "a temporary would be gone before the call is over");
    return span<const element<Buffer>>(elements(buffer));
}

template <class Buffer> auto writable(std::remove_reference_t<Buffer> &buffer) noexcept {
    static_assert(!std::is_const_v<qualified_element<Buffer>>, "the output is const");
    static_assert(lasts<Buffer>, "the output is a temporary, so the result would be lost");
    return elements(buffer);
}

// A list of integers of any type, as the C interface wants them. Only one of another type is copied.
template <class T> class list {
public:
    list() = default;
    list(std::initializer_list<T> values) : copy_(values) {}
    template <class Range, class = std::enable_if_t<std::is_integral_v<pointee<const Range>>>>
    list(const Range &values) {
        if constexpr (std::is_same_v<const pointee<const Range>, const T>) given_ = values;
        else copy_.assign(std::begin(values), std::end(values));
    }

    const T *data() const noexcept { return copy_.empty() ? given_.data() : copy_.data(); }
    size_t size() const noexcept { return given_.size() + copy_.size(); }

private:
    span<const T> given_;
    std::vector<T> copy_;
};

} // namespace detail

// Where each rank's block lies in a buffer, in elements. Plain counts convert to blocks that follow each other. It
// refers to the caller's lists, so make it in the call.
class blocks {
public:
    blocks() = default;
    blocks(std::initializer_list<size_t> counts) : counts_(counts) {}
    template <class Range, class = detail::pointee<const Range>> blocks(const Range &counts) : counts_(counts) {}
    blocks(detail::list<size_t> counts, detail::list<size_t> displacements)
        : counts_(std::move(counts)), displacements_(std::move(displacements)), is_displaced_(true) {}

    const size_t *counts() const noexcept { return counts_.data(); }
    const size_t *displacements() const noexcept { return is_displaced_ ? displacements_.data() : nullptr; }

    // Throws unless there are `wanted` blocks, which all lie within `length` elements.
    void check_within(const char *call, size_t wanted, size_t length) const {
        if (counts_.size() != wanted || (is_displaced_ && displacements_.size() != wanted))
            detail::refuse(call, ": the counts and displacements must have ", wanted, " entries each");
        for (size_t block = 0, end = 0; block < wanted; block++) {
            size_t start = is_displaced_ ? displacements()[block] : end, count = counts()[block];
            if (count && (start > length || count > length - start))
                detail::refuse(call, ": block ", block, " has ", ptrdiff_t(count), " elements from ", ptrdiff_t(start),
                               ", but its buffer has ", length);
            end = start + count;
        }
    }

private:
    detail::list<size_t> counts_, displacements_;
    bool is_displaced_ = false;
};

} // namespace allhands

#endif
