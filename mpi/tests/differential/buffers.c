/* A call's buffers: where their blocks lie, and what each byte must be afterwards. */
#include "program.h"

enum { GUARD = 64 };

size_t offset_of(const struct side *side, int block, int unit) {
    const struct type *type = &side->types[block];
    return side->starts[block] + unit / type->units * type->extent + type->offsets[unit % type->units];
}

/* Allocates memory around the blocks, whose starts are from the buffer's address so far. */
static void allocate(const struct unit *unit, struct side *side) {
    MPI_Aint low = 0, high = 0;
    for (int block = 0; block < side->blocks; block++) {
        side->large_counts[block] = side->counts[block] = side->units[block] / side->types[block].units;
        side->large_displacements[block] = side->displacements[block];
        side->handles[block] = side->types[block].handle;
        for (int i = 0; i < side->units[block]; i++) {
            MPI_Aint offset = offset_of(side, block, i);
            low = offset < low ? offset : low, high = offset > high ? offset : high;
        }
    }
    side->bytes = (high - low + unit->extent + 2 * GUARD + 7) / 8 * 8;
    side->memory = malloc(side->bytes), side->expected = malloc(side->bytes), side->is_open = malloc(side->bytes);
    side->address = side->memory + GUARD - low;
    side->count = side->counts[0], side->type = side->handles[0];
    for (int block = 0; block < side->blocks; block++) side->starts[block] += GUARD - low;
}

void set_side(const struct unit *unit, struct side *side, struct type type, int units) {
    side->blocks = 1, side->types[0] = type, side->units[0] = units;
    allocate(unit, side);
}

static int draw_divisor(int number) {
    int divisor = 1 + draw(&own, number);
    while (number % divisor) divisor--;
    return divisor;
}

/* Has the datatype hold the buffer's address. */
static void make_absolute(struct side *side) {
    MPI_Aint address;
    MPI_Get_address(side->address, &address);
    MPI_Type_create_hindexed(1, (int[]){1}, &address, side->types[0].handle, &side->type);
    MPI_Type_commit(&side->type);
    if (side->types[0].is_derived) MPI_Type_free(&side->types[0].handle);
    side->types[0].handle = side->type, side->types[0].is_derived = true, side->address = MPI_BOTTOM;
}

/* Each block has a type of its own, and its displacement is in bytes. */
static void lay_out_typed(const struct call *call, struct side *side) {
    MPI_Aint end = 0, lower;
    for (int block = side->blocks - 1; block >= 0; block--) {
        struct type *type = &side->types[block];
        *type = draw_type(&own, call->unit, draw_divisor(call->grain), 0);
        MPI_Type_get_extent(type->handle, &lower, &(MPI_Aint){0});
        side->starts[block] = side->displacements[block] = end - lower;
        end += side->units[block] / type->units * type->extent + 16 * draw(&own, 2);
    }
}

/* Displaced blocks lie in rising or falling order, perhaps with gaps. */
static void lay_out(const struct call *call, struct side *side, bool is_displaced) {
    int units = draw_divisor(call->grain), elements = 0, gap = is_displaced ? draw(&own, 3) : 0;
    bool falls = is_displaced && draw(&own, 2);
    for (int i = 0; i < side->blocks; i++) {
        int block = falls ? side->blocks - 1 - i : i;
        side->displacements[block] = elements + gap;
        elements += gap + side->units[block] / units;
    }
    struct type type = draw_type(&own, call->unit, units, elements);
    for (int block = 0; block < side->blocks; block++, type.is_derived = false)
        side->types[block] = type, side->starts[block] = side->displacements[block] * type.extent;
}

void draw_side(struct call *call, struct side *side, int blocks, const int units[], bool is_displaced) {
    int total = 0;
    side->blocks = blocks;
    for (int block = 0; block < blocks; block++) total += side->units[block] = units[block];
    if (call->collective == ALLTOALLW) lay_out_typed(call, side);
    else lay_out(call, side, is_displaced);
    allocate(call->unit, side);
    if (call->collective == BCAST && draw(&own, 4) == 0) make_absolute(side);
    else if (total == 0 && draw(&own, 2)) side->address = NULL;
}

void fill_side(struct side *side) {
    if (!side->memory) return;
    for (size_t at = 0; at < side->bytes; at += 8) *(uint64_t *)(side->memory + at) = ++own * 0x9e3779b97f4a7c15;
    memcpy(side->expected, side->memory, side->bytes);
    memset(side->is_open, false, side->bytes);
}

static void copy_unit(const struct unit *unit, char *into, const char *from) {
    for (int i = 0; i < unit->extent; i++)
        if (unit->data >> i & 1) into[i] = from[i];
}

void give(const struct call *call, struct side *side, size_t offset, const void *unit) {
    copy_unit(call->unit, side->memory + offset, unit);
    copy_unit(call->unit, side->expected + offset, unit);
}

void await(const struct call *call, struct side *side, size_t offset, const void *unit) {
    copy_unit(call->unit, side->expected + offset, unit);
    for (int i = 0; i < call->unit->extent; i++)
        side->is_open[offset + i] = (call->unit->data & ~call->unit->significant) >> i & 1;
}

void check_side(const struct call *call, const struct side *side) {
    if (!side->memory || !memcmp(side->memory, side->expected, side->bytes)) return;
    for (size_t at = 0; at < side->bytes; at++) {
        if (side->memory[at] == side->expected[at] || side->is_open[at]) continue;
        snprintf(context, sizeof context, "Byte %zu of %zu, %s, in %s", at, side->bytes,
                 side == &call->send ? "sending" : "receiving", call->description);
        CHECK(side->memory[at] == side->expected[at]);
    }
}

void free_types(struct side *side) {
    for (struct type *type = side->types; type < side->types + side->blocks; type++)
        if (type->is_derived) MPI_Type_free(&type->handle), type->is_derived = false;
}

void free_side(struct side *side) {
    free_types(side);
    free(side->memory), free(side->expected), free(side->is_open);
}
