/* ranks=2
 * The layer finds the same bytes in a datatype as the host's MPI_Pack and MPI_Unpack do, and touches no others. Each
 * type is freed before its call is over, so the host hands the same handles out again for other types.
 * says: passed on 0$
 */
#include "forms.h"

enum { TYPES = 400, MOST = 3, GUARD = 16 };

static uint64_t seed = 1;

static int draw(int bound) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    return (seed >> 33) % bound;
}

static MPI_Aint extent_of(MPI_Datatype type) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

/* Resizes a type to its bytes and a gap, so that its elements do not overlap. Frees the given one. */
static MPI_Datatype fit(MPI_Datatype type, int gap) {
    MPI_Aint first, span;
    MPI_Datatype fitted;
    MPI_Type_get_true_extent(type, &first, &span);
    MPI_Type_create_resized(type, first, span + gap, &fitted);
    MPI_Type_free(&type);
    return fitted;
}

/* A type whose bytes are all different ones. Its blocks may be in any order, and below its address. */
static MPI_Datatype draw_type(int depth) {
    const MPI_Datatype leaves[] = {MPI_CHAR, MPI_INT, MPI_DOUBLE, MPI_SHORT_INT, MPI_DOUBLE_INT, MPI_LONG_DOUBLE_INT};
    MPI_Datatype type;
    if (depth == 0) return MPI_Type_dup(leaves[draw(LENGTH(leaves))], &type), type;

    MPI_Datatype member = draw_type(draw(depth)), members[MOST];
    MPI_Aint extent = extent_of(member), bytes[MOST];
    int count = 1 + draw(MOST), length = 1 + draw(MOST), stride = (length + draw(2)) * (draw(4) ? 1 : -2);
    int lengths[MOST], places[MOST], wholes[MOST], starts[MOST], turn = draw(2) * draw(count), shift = draw(2) * draw(5);
    for (int i = 0; i < count; i++) {
        lengths[i] = 1 + draw(length), places[i] = (i + turn) % count * abs(stride) - shift;
        bytes[i] = places[i] * extent, starts[i] = draw(2), wholes[i] = starts[i] + lengths[i] + draw(2);
    }
    switch (draw(MPI_VERSION >= 4 ? 12 : 10)) {
    case 0: MPI_Type_contiguous(length, member, &type); break;
    case 1: MPI_Type_vector(count, length, stride, member, &type); break;
    case 2: MPI_Type_create_hvector(count, length, stride * (extent + draw(2)), member, &type); break;
    case 3: MPI_Type_indexed(count, lengths, places, member, &type); break;
    case 4: MPI_Type_create_hindexed(count, lengths, bytes, member, &type); break;
    case 5: MPI_Type_create_indexed_block(count, length, places, member, &type); break;
    case 6: MPI_Type_create_hindexed_block(count, length, bytes, member, &type); break;
    case 7: MPI_Type_create_subarray(count, wholes, lengths, starts, draw(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, member, &type); break;
    case 8:
        MPI_Type_create_darray(2, draw(2), 1, (int[]){4 + length}, (int[]){MPI_DISTRIBUTE_CYCLIC}, &count, (int[]){2},
                               MPI_ORDER_C, member, &type);
        break;
#if MPI_VERSION >= 4
    case 10: MPI_Type_vector_c(count, length, stride, member, &type); break;
    case 11:
        MPI_Type_create_subarray_c(2, (MPI_Count[]){5, 4}, (MPI_Count[]){count, length}, (MPI_Count[]){2, 1},
                                   draw(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, member, &type);
        break;
#endif
    default:
        for (MPI_Aint i = 0, end = 0, lower; i < count; end += lengths[i++] * extent + draw(2)) {
            members[i] = draw_type(draw(depth));
            MPI_Type_get_extent(members[i], &lower, &extent);
            bytes[i] = end - lower;
        }
        MPI_Type_create_struct(count, lengths, bytes, members, &type);
        for (int i = 0; i < count; i++) MPI_Type_free(&members[i]);
    }
    MPI_Type_free(&member);
    return fit(type, draw(2) * draw(9));
}

static char *noise(size_t bytes, int salt) {
    char *memory = malloc(bytes);
    for (size_t i = 0; i < bytes; i++) memory[i] = i * 7 + i / 251 + salt;
    return memory;
}

/* Rank 0 has `count` elements of the type and rank 1 has their packed bytes. Frees the type. */
static void compare(MPI_Datatype type, int count, enum form form, int root) {
    MPI_Aint first, span, extent = extent_of(type), reach = (count - 1) * extent;
    int size;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &size);
    MPI_Type_get_true_extent(type, &first, &span);
    size_t bytes = span + labs(reach) + 2 * GUARD, origin = GUARD - first - (reach < 0 ? reach : 0);
    int packed_bytes = count * size;
    char *typed = noise(bytes, 1), *packed = noise(packed_bytes, 2);
    char *right_typed = noise(bytes, 1), *right_packed = noise(packed_bytes, 2);
    if (root == 0) PMPI_Pack(typed + origin, count, type, right_packed, packed_bytes, &(int){0}, WORLD);
    else PMPI_Unpack(packed, packed_bytes, &(int){0}, right_typed + origin, count, type, WORLD);

    int code = me ? MAKE(form, Bcast, bcast, packed, packed_bytes, MPI_PACKED, root, WORLD)
                  : MAKE(form, Bcast, bcast, typed + origin, count, type, root, WORLD);
    MPI_Type_free(&type);
    CHECK(complete(form, code) == MPI_SUCCESS);
    CHECK(me ? !memcmp(packed, right_packed, packed_bytes) : !memcmp(typed, right_typed, bytes));
    free(typed), free(packed), free(right_typed), free(right_packed);
}

/* More blocks than the layer flattens. */
static MPI_Datatype long_list(void) {
    static int places[140000];
    MPI_Datatype type;
    for (int i = 0; i < LENGTH(places); i++) places[i] = 3 * i + draw(3);
    MPI_Type_create_indexed_block(LENGTH(places), 1, places, MPI_CHAR, &type);
    return type;
}

/* Deeper than the layer flattens. */
static MPI_Datatype deep_nest(void) {
    MPI_Datatype type;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    for (int depth = 0; depth < 40; depth++) type = fit(type, depth);
    return type;
}

/* Columns of a matrix, whose elements reach into each other. They go from right to left if `step` is negative. */
static MPI_Datatype column(int step) {
    MPI_Datatype vector, type;
    MPI_Type_vector(5, 1, 4, MPI_INT, &vector);
    MPI_Type_create_resized(vector, 0, step * (int)sizeof(int), &type);
    MPI_Type_free(&vector);
    return type;
}

int main(void) {
    start_mpi();
    for (int i = 0; i < TYPES; i++) {
        snprintf(context, sizeof context, "Type %d.", i);
        MPI_Datatype type = draw_type(draw(4));
        int count = 1 + draw(2) * draw(40);
        compare(type, count, i % FORMS, i / FORMS % 2);
    }
    for (int i = 0; i < 2 * FORMS; i++) {
        snprintf(context, sizeof context, "Round %d of the special types.", i);
        compare(long_list(), 2, i % FORMS, i / FORMS);
        compare(deep_nest(), 3, i % FORMS, i / FORMS);
        compare(column(1), 4, i % FORMS, i / FORMS);
        compare(column(-1), 4, i % FORMS, i / FORMS);
    }
    return MPI_Finalize();
}
