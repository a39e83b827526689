// Part of allhands.hpp: from a collective's buffers to its counts. C cannot see that a buffer is too short; this can.
#ifndef ALLHANDS_ARGUMENTS_HPP
#define ALLHANDS_ARGUMENTS_HPP

#include "options.hpp"

namespace allhands::detail {

// What a buffer holds on this rank.
struct holds {
    // The number of blocks, or 0 if the buffer means nothing here. The whole vector of a reduction is one block.
    size_t parts;
    // Whether it has a block for each rank.
    bool is_many = false;
    // Where those lie, unless they are equal.
    const blocks *counted = nullptr;

    holds only_if(bool is_used) const noexcept { return is_used ? *this : holds{0}; }
};
inline constexpr holds nothing{0}, one{1};
inline holds equal(size_t parts) noexcept { return {parts, true}; }
inline holds counted(size_t parts, const blocks &where) noexcept { return {parts, true, &where}; }

// The arguments that the functions of allhands.h take.
struct arguments {
    const void *input;
    void *output;
    size_t count;
    ah_type type;
};

// The length of each block of a buffer, if they are equal.
inline std::optional<size_t> measure(const char *call, const char *name, holds held, size_t length, const gaps &gaps) {
    if (held.counted) held.counted->check_within(call, held.parts, gaps.used(call, length));
    if (held.counted || !held.parts) return std::nullopt;
    length = gaps.used(call, length);
    if (held.parts == 1) return length;
    if (length % held.parts)
        refuse(call, ": the ", name, " has ", length, " elements, which are not ", held.parts, " equal blocks");
    return length / held.parts;
}

template <class In, class Out, int Form>
arguments describe(const char *call, std::remove_reference_t<In> &input, holds reads,
                   std::remove_reference_t<Out> &output, holds writes, const options<Form> &given) {
    auto into = writable<Out>(output);
    arguments found{AH_IN_PLACE, into.data(), 0, type_of<element<Out>>};
    std::optional<size_t> read;
    if constexpr (std::is_same_v<std::decay_t<In>, in_place_t>) {
        if (!writes.parts || (reads.is_many && !writes.is_many)) writes = reads;
    } else {
        static_assert(std::is_same_v<element<In>, element<Out>>, "the input and the output differ in their type");
        auto from = readable<Form, In>(input);
        found.input = from.data();
        read = measure(call, "input", reads, from.size(), given.settings().input);
    }
    std::optional<size_t> written = measure(call, "output", writes, into.size(), given.settings().output);
    if (read && written && *read != *written)
        refuse(call, ": the vector or a block has ", *read, " elements in the input but ", *written, " in the output");
    found.count = read.value_or(written.value_or(0));
    return found;
}

} // namespace allhands::detail

#endif
