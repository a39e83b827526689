/* Reductions. Each rank works out all operands from a salt, and combines them in rank order with the host's kernels. */
#include "program.h"

/* Composes maps x -> ax + b, which does not commute. */
static void compose(const unsigned left[2], unsigned right[2]) {
    right[1] = left[0] * right[1] + left[1];
    right[0] *= left[0];
}

static void add(const unsigned left[2], unsigned right[2]) { right[0] += left[0], right[1] ^= left[1]; }

/* Under this key, a datatype has this rank's account of it. */
static int layout_key = MPI_KEYVAL_INVALID;

static void apply(void (*combine)(const unsigned *, unsigned *), char *left, char *right, int count, MPI_Datatype handle) {
    const struct type *type;
    int is_set;
    MPI_Type_get_attr(handle, layout_key, &type, &is_set);
    CHECK(is_set);
    for (int element = 0; element < count; element++, left += type->extent, right += type->extent)
        for (const MPI_Aint *at = type->offsets; at < type->offsets + type->units; at += 2) {
#define WORD(base, index) *(unsigned *)(base + at[index])
            unsigned result[2] = {WORD(right, 0), WORD(right, 1)};
            combine((unsigned[]){WORD(left, 0), WORD(left, 1)}, result);
            WORD(right, 0) = result[0], WORD(right, 1) = result[1];
        }
}

static void compose_all(void *left, void *right, int *count, MPI_Datatype *type) { apply(compose, left, right, *count, *type); }
static void add_all(void *left, void *right, int *count, MPI_Datatype *type) { apply(add, left, right, *count, *type); }

/* The units of a reduce-scatter's result that go to a rank. Both groups of an intercommunicator have the same total. */
static int share(const struct call *call, int rank) {
    int grains = call->length / call->grain, size = call->on.size, taken = grains / size;
    for (int other = 0, left = grains; other <= rank && call->collective == REDUCE_SCATTER; other++, left -= taken)
        taken = other < size - 1 ? (int)(hash(call->salt, other, 0) % (left + 1)) : left;
    return taken * call->grain;
}

static bool is_scattered(const struct call *call) {
    return call->collective == REDUCE_SCATTER || call->collective == REDUCE_SCATTER_BLOCK;
}

static struct type draw_operator(struct call *call) {
    if (draw(&shared, 4)) {
        const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR,
                              MPI_MINLOC, MPI_MAXLOC};
        call->unit = draw_unit(true), call->grain = 1;
        call->op = ops[call->unit->first_op + draw(&shared, call->unit->op_count)];
        return plain_type(call->unit, 1);
    }
    call->unit = word_unit(), call->grain = 2 + 2 * draw(&shared, 3);
    call->function = draw(&shared, 2) ? compose_all : add_all;
    MPI_Op_create(call->function, call->function == add_all, &call->op);
    /* The layer leaves the other forms to the host, and hosts go wrong in them on types with gaps. */
    return call->form == BLOCKING ? draw_type(&own, call->unit, call->grain, 0) : plain_type(call->unit, call->grain);
}

void draw_reduction(struct call *call) {
    const struct group *on = &call->on;
    struct type type = draw_operator(call), borrowed = type;
    int k = call->collective, parts = k != REDUCE_SCATTER_BLOCK ? 1 : on->size * (on->is_inter ? on->partner_count : 1);
    call->length = (call->length + parts - 1) / parts / call->grain * call->grain * parts;
    call->in_place &= k != REDUCE || call->is_root;
    int result = is_scattered(call) ? share(call, on->rank) : call->length;

    /* Between groups, MPICH 4 checks the buffers that MPI tells it to ignore. */
    bool is_checked = on->is_inter && call->function && call->form != BLOCKING;
    borrowed.is_derived = false;
    set_side(call->unit, &call->receive, type, call->in_place ? call->length : result);
    if (call->in_place) call->send.address = MPI_IN_PLACE;
    else if (k != REDUCE || call->faces_root || is_checked) set_side(call->unit, &call->send, borrowed, call->length);
    if (k == REDUCE && !call->is_root && !is_checked) call->receive.address = NULL;
    call->receive.count = result / call->grain;
    for (int rank = 0; rank < on->size; rank++)
        call->receive.large_counts[rank] = call->receive.counts[rank] = share(call, rank) / call->grain;

    if (layout_key == MPI_KEYVAL_INVALID) MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &layout_key, NULL);
    if (call->function) MPI_Type_set_attr(type.handle, layout_key, &call->receive.types[0]);
}

/* `count` units of a world rank's operand, from `first` on. */
static char *operand(const struct call *call, uint64_t salt, int rank, int first, int count) {
    char *units = calloc(count + 1, call->unit->extent);
    for (int i = 0; i < count; i++) call->unit->make(units + i * call->unit->extent, hash(salt, rank, first + i));
    return units;
}

static void combine(const struct call *call, const char *left, char *right, int count) {
    if (!call->function) PMPI_Reduce_local(left, right, count, call->unit->handle, call->op);
    for (int i = 0; i < count && call->function; i += 2)
        (call->function == add_all ? add : compose)((unsigned *)left + i, (unsigned *)right + i);
}

void fill_reduction(struct call *call, uint64_t salt) {
    const struct group *on = &call->on;
    int k = call->collective, extent = call->unit->extent, first = 0;
    struct side *input = call->in_place ? &call->receive : &call->send;
    char *units = operand(call, salt, me, 0, input->units[0]);
    for (int i = 0; i < input->units[0]; i++) give(call, input, offset_of(input, 0, i), units + i * extent);
    free(units);

    int operands = k == SCAN ? on->rank + 1 : k == EXSCAN ? on->rank : on->partner_count;
    if (operands == 0 || (k == REDUCE && !call->is_root)) return;
    int count = call->receive.count * call->grain;
    for (int rank = 0; rank < on->rank && is_scattered(call); rank++) first += share(call, rank);
    char *result = operand(call, salt, on->partners[--operands], first, count);
    while (operands > 0) {
        combine(call, units = operand(call, salt, on->partners[--operands], first, count), result, count);
        free(units);
    }
    for (int i = 0; i < count; i++) await(call, &call->receive, offset_of(&call->receive, 0, i), result + i * extent);
    free(result);
}
