/* Predefined datatypes with their operands, and derived ones of every constructor. */
#include "program.h"

#include <complex.h>

/* Operands are so small that every sum and product is exact. */
#define NATURAL (bits % 4)
#define WHOLE ((int)(bits % 5) - 2)
#define NONZERO ((bits & 4 ? 0.5 : -1) * (1 + bits % 3))
#define INDEX (bits >> 8 & 7)
#define MAKER(name, Type, ...)                               \
    typedef Type name##_type;                                \
    static void make_##name(void *into, uint64_t bits) {     \
        memcpy(into, &(name##_type){__VA_ARGS__}, sizeof(name##_type)); \
    }
#define LOCATED(name, Type) MAKER(name, struct { Type value; int index; }, WHOLE, INDEX)

MAKER(i8, int8_t, WHOLE) MAKER(i16, short, WHOLE) MAKER(i32, int, WHOLE) MAKER(i64, long long, WHOLE)
MAKER(u8, uint8_t, NATURAL % 3) MAKER(u16, uint16_t, NATURAL) MAKER(u32, unsigned, NATURAL) MAKER(u64, uint64_t, NATURAL)
MAKER(word, unsigned, bits) MAKER(byte, uint8_t, bits) MAKER(flag, bool, bits & 1)
MAKER(f32, float, NONZERO) MAKER(f64, double, NONZERO) MAKER(extended, long double, NONZERO)
MAKER(c32, float complex, 8 + NATURAL + I) MAKER(c64, double complex, 8 + NATURAL + I)
MAKER(extended_complex, long double complex, 8 + NATURAL + I)
LOCATED(short_int, short) LOCATED(int_int, int) LOCATED(long_int, long) LOCATED(float_int, float)
LOCATED(double_int, double) LOCATED(extended_int, long double)

#ifdef __x86_64__
#define EXTENDED 0x3ffu
#else
#define EXTENDED 0xffffu
#endif
#define UNIT(name, handle, first_op, op_count, data, significant) \
    {handle, sizeof(name##_type), data, significant, first_op, op_count, make_##name}
#define DENSE(name, handle, first_op, op_count) UNIT(name, handle, first_op, op_count, ~0u, ~0u)
#define PAIR(name, handle, data) UNIT(name, handle, 10, 2, data, data)

static const struct unit UNITS[] = {
    DENSE(word, MPI_UNSIGNED, 4, 3), DENSE(byte, MPI_BYTE, 4, 3), DENSE(i16, MPI_SHORT, 0, 10),
    DENSE(f64, MPI_DOUBLE, 0, 4), PAIR(double_int, MPI_DOUBLE_INT, 0xfff), PAIR(short_int, MPI_SHORT_INT, 0xf3),
    /* From here on they differ from the above only in a reduction. */
    DENSE(i8, MPI_INT8_T, 0, 10), DENSE(i32, MPI_INT, 0, 10), DENSE(i64, MPI_LONG_LONG, 0, 10),
    DENSE(u8, MPI_UNSIGNED_CHAR, 0, 10), DENSE(u16, MPI_UINT16_T, 0, 10), DENSE(u32, MPI_UNSIGNED, 0, 10),
    DENSE(u64, MPI_UINT64_T, 0, 10), DENSE(flag, MPI_C_BOOL, 7, 3), DENSE(f32, MPI_FLOAT, 0, 4),
    DENSE(c32, MPI_C_FLOAT_COMPLEX, 0, 2), DENSE(c64, MPI_C_DOUBLE_COMPLEX, 0, 2),
    UNIT(extended, MPI_LONG_DOUBLE, 0, 4, ~0u, EXTENDED),
    UNIT(extended_complex, MPI_C_LONG_DOUBLE_COMPLEX, 0, 2, ~0u, EXTENDED << 16 | EXTENDED),
    PAIR(int_int, MPI_2INT, 0xff), PAIR(long_int, MPI_LONG_INT, 0xfff), PAIR(float_int, MPI_FLOAT_INT, 0xff),
    UNIT(extended_int, MPI_LONG_DOUBLE_INT, 10, 2, 0xfffff, 0xf0000 | EXTENDED),
};

const struct unit *draw_unit(bool has_operators) { return &UNITS[draw(&shared, has_operators ? LENGTH(UNITS) : 6)]; }
const struct unit *word_unit(void) { return &UNITS[0]; }

/* Describes `handle`, which has `count` copies of `part` at these multiples of its extent, and frees the part. */
static struct type compose(MPI_Datatype handle, struct type part, int count, const int places[]) {
    struct type type = {handle, true, count * part.units, 0, {0}};
    for (int i = 0; i < type.units; i++) type.offsets[i] = places[i / part.units] * part.extent + part.offsets[i % part.units];
    MPI_Type_get_extent(handle, &(MPI_Aint){0}, &type.extent);
    MPI_Type_commit(&type.handle);
    if (part.is_derived) MPI_Type_free(&part.handle);
    return type;
}

static struct type resize(struct type part, MPI_Aint lower, MPI_Aint extent) {
    MPI_Datatype handle;
    MPI_Type_create_resized(part.handle, lower, extent, &handle);
    return compose(handle, part, 1, (int[]){0});
}

static struct type stride(struct type part, int count, int step) {
    MPI_Datatype handle;
    int places[MAX_UNITS];
    for (int i = 0; i < count; i++) places[i] = i * step;
    if (step == 1) MPI_Type_contiguous(count, part.handle, &handle);
    else if (step > 0) MPI_Type_vector(count, 1, step, part.handle, &handle);
    else MPI_Type_create_hvector(count, 1, step * part.extent, part.handle, &handle);
    return compose(handle, part, count, places);
}

/* Copies of the part in any order, with holes, by one of the constructors that take a list. */
static struct type scatter(uint64_t *state, struct type part, int count) {
    int places[MAX_UNITS], ones[MAX_UNITS];
    MPI_Aint addresses[MAX_UNITS];
    MPI_Datatype handle, parts[MAX_UNITS];
    for (int i = 0, next = draw(state, 4) - 1; i < count; i++, next += 1 + draw(state, 3) / 2) {
        int other = draw(state, 2) ? i : draw(state, i + 1);
        places[i] = next, places[i] = places[other], places[other] = next;
    }
    for (int i = 0; i < count; i++) ones[i] = 1, addresses[i] = places[i] * part.extent, parts[i] = part.handle;
    switch (draw(state, 5)) {
    case 0: MPI_Type_indexed(count, ones, places, part.handle, &handle); break;
    case 1: MPI_Type_create_indexed_block(count, 1, places, part.handle, &handle); break;
    case 2: MPI_Type_create_hindexed(count, ones, addresses, part.handle, &handle); break;
    case 3: MPI_Type_create_hindexed_block(count, 1, addresses, part.handle, &handle); break;
    default: MPI_Type_create_struct(count, ones, addresses, parts, &handle);
    }
    return compose(handle, part, count, places);
}

/* The middle column of a matrix that has three, or the middle row of its transpose. */
static struct type subarray(struct type part, int count, int order) {
    MPI_Datatype handle;
    int places[MAX_UNITS];
    for (int i = 0; i < count; i++) places[i] = order == MPI_ORDER_C ? 3 * i + 1 : count + i;
    MPI_Type_create_subarray(2, (int[]){count, 3}, (int[]){count, 1}, (int[]){0, 1}, order, part.handle, &handle);
    return compose(handle, part, count, places);
}

struct type plain_type(const struct unit *unit, int units) {
    struct type type = {unit->handle, false, 1, unit->extent, {0}};
    return units == 1 ? type : stride(type, units, 1);
}

static struct type nest(uint64_t *state, const struct unit *unit, int units, int depth) {
    if (depth == 0) return plain_type(unit, units);
    int count = 1 + draw(state, units);
    while (units % count) count++;
    struct type part = nest(state, unit, units / count, depth - 1);
    MPI_Datatype copy;
    MPI_Aint lower;
    MPI_Type_get_extent(part.handle, &lower, &(MPI_Aint){0});
    switch (draw(state, 7)) {
    case 0: return stride(part, count, 2);
    /* Open MPI takes a stride of -1 bytes for no stride at all. */
    case 1: return stride(part, count, part.extent == 1 ? -2 : -1);
    case 2: return stride(resize(part, lower - unit->extent, part.extent + 2 * unit->extent), count, 1);
    case 3: MPI_Type_dup(part.handle, &copy); return stride(compose(copy, part, 1, (int[]){0}), count, 1);
    case 4: return lower ? stride(part, count, 1) : subarray(part, count, draw(state, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN);
    default: return scatter(state, part, count);
    }
}

struct type draw_type(uint64_t *state, const struct unit *unit, int units, int elements) {
    /* The columns of a matrix, which interleave. */
    if (elements > 1 && draw(state, 8) == 0) return resize(stride(plain_type(unit, 1), units, elements), 0, unit->extent);
    return nest(state, unit, units, draw(state, 3));
}
