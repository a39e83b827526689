/* The module's collectives. Each takes its type and counts from its arrays, and checks that they fit together. */
#include "descriptors.h"

#include <stdlib.h>

/* Only its address matters. */
extern int ah_fortran_in_place;

/* What a buffer holds: the vector or this rank's block; an equal block for each rank; blocks with their own counts. */
enum holds { NOTHING, ONE, EQUAL, COUNTED };
/* Which ranks have it. Those that face the root are all of an ordinary team, or an inter-team's other group. */
enum where { ALL, ROOT, FACING_ROOT, ROOT_OR_FACING };

struct side {
    enum holds holds;
    enum where where;
    const CFI_cdesc_t *array, *given_counts, *given_displacements;
    struct buffer buffer;
    size_t count, *counts, *displacements;
    /* Where it holds many: how many blocks, and what each belongs to. */
    int blocks;
    const char *owner;
};

struct call {
    struct side in, out;
    const ah_op *op;
    const int *root;
    bool is_neighbourhood;
    /* The rest is worked out. */
    int rank, ranks;
    size_t count;
    /* How many of the arrays' elements make one of the call's. */
    size_t width;
    ah_type type;
    const void *input;
    void *output;
    ah_options options;
};

static int read_sizes(const char *name, const CFI_cdesc_t *given, const struct side *side, size_t **sizes) {
    int ranks = side->blocks;
    if (!given) return ah_fortran_refuse("`%s` is absent, but this rank needs it", name);
    ah_type type = ah_fortran_type(given);
    if ((type != AH_I32 && type != AH_I64) || (given->dim[0].extent > 0 ? given->dim[0].extent : 0) != ranks)
        return ah_fortran_refuse("`%s` must hold an integer of 4 or 8 bytes for each of %d %ss", name, ranks,
                                 side->owner);
    if (!(*sizes = malloc(((size_t)ranks + 1) * sizeof **sizes))) return ah_fortran_refuse("there is no memory");
    for (int rank = 0; rank < ranks; rank++) {
        const void *entry = (const char *)given->base_addr + rank * given->dim[0].sm;
        int64_t size = type == AH_I32 ? *(const int32_t *)entry : *(const int64_t *)entry;
        if (size < 0) return ah_fortran_refuse("`%s` is negative for %s %d", name, side->owner, rank);
        (*sizes)[rank] = (size_t)size;
    }
    return AH_OK;
}

static int measure(const char *name, struct side *side, const struct call *call) {
    if (side->holds == NOTHING) return AH_OK;
    size_t length = side->buffer.count, blocks = side->holds == EQUAL ? (size_t)side->blocks : 1;
    if (length % call->width) return ah_fortran_refuse("`%s` must hold pairs of a value and an index", name);
    length /= call->width;
    if (length % blocks)
        return ah_fortran_refuse("`%s` has %zu elements, which are not %zu equal blocks", name, length, blocks);
    side->count = length / blocks;
    if (side->holds != COUNTED) return AH_OK;
    if (read_sizes("counts", side->given_counts, side, &side->counts) ||
        (side->given_displacements &&
         read_sizes("displacements", side->given_displacements, side, &side->displacements)))
        return REFUSED;
    size_t end = 0;
    for (int rank = 0; rank < side->blocks; rank++) {
        end = (side->displacements ? side->displacements[rank] : end) + side->counts[rank];
        if (side->counts[rank] && end > length)
            return ah_fortran_refuse("`%s` has %zu elements, but %s %d's block ends at %zu", name, length, side->owner,
                                     rank, end);
    }
    return AH_OK;
}

/* Forgets the buffers that mean nothing on this rank, and moves the input's role to the output if it works in place. */
static void assign_roles(struct call *call, bool is_inter, bool in_place) {
    int root = call->root ? *call->root : 0;
    bool is_root = root == AH_ROOT_HERE || (!is_inter && root == call->rank), faces = !is_inter || root >= 0;
    const bool has[] = {[ALL] = true, [ROOT] = is_root, [FACING_ROOT] = faces, [ROOT_OR_FACING] = is_root || faces};
    struct side *in = &call->in, *out = &call->out;
    if (!has[in->where]) in->holds = NOTHING;
    if (!has[out->where]) out->holds = NOTHING;
    if (!in_place) return;
    if (in->holds > ONE && out->holds == ONE) {
        out->holds = in->holds;
        out->given_counts = in->given_counts;
        out->given_displacements = in->given_displacements;
    }
    in->holds = NOTHING;
}

/* Says whom the blocks belong to. A rank with no sources or no destinations has no equal blocks on that side. */
static int count_blocks(struct call *call, ah_team team) {
    size_t sources = (size_t)call->ranks, destinations = sources;
    int status = call->is_neighbourhood ? ah_team_degrees(team, &sources, &destinations) : AH_OK;
    call->in.blocks = (int)destinations;
    call->out.blocks = (int)sources;
    call->in.owner = call->is_neighbourhood ? "destination" : "rank";
    call->out.owner = call->is_neighbourhood ? "source" : "rank";
    if (!destinations && call->in.holds == EQUAL) call->in.holds = NOTHING;
    if (!sources && call->out.holds == EQUAL) call->out.holds = NOTHING;
    return status;
}

static bool is_in_place(const CFI_cdesc_t *array) { return array && array->base_addr == &ah_fortran_in_place; }

static int prepare(struct call *call, ah_team team, const struct options *options, ah_request *request) {
    struct side *in = &call->in, *out = &call->out;
    int status, remote;
    call->options = ah_fortran_options(options, request);
    if ((status = ah_team_rank(team, &call->rank)) || (status = ah_team_size(team, &call->ranks)) ||
        (status = ah_team_remote_size(team, &remote)))
        return status;
    if (remote) call->ranks = remote;
    if ((status = count_blocks(call, team))) return status;

    /* As in MPI, a scatter's root may give AH_IN_PLACE as its output. Its input is then only read. */
    bool is_swapped = is_in_place(out->array), in_place = is_swapped || is_in_place(in->array);
    if (is_swapped && (in->where != ROOT || is_in_place(in->array)))
        return ah_fortran_refuse("AH_IN_PLACE stands for the input; give the buffer as the output");
    if (is_swapped) out->array = in->array;
    assign_roles(call, remote > 0, in_place);
    if ((in->holds && ah_fortran_open("input", in->array, !request, &in->buffer)) ||
        (out->holds && ah_fortran_open("output", out->array, !request, &out->buffer)))
        return REFUSED;
    call->input = in_place ? AH_IN_PLACE : in->buffer.start;
    call->output = out->buffer.start;

    /* An inter-team's bystander has no buffer, but a reduction is still checked against its type. */
    const CFI_cdesc_t *model = in->holds ? in->array : out->array ? out->array : in->array;
    if (!model && call->op) return ah_fortran_refuse("a reduction needs an array of its type on every rank");
    ah_type type = model ? ah_fortran_type(model) : AH_U8;
    if (in->holds && out->holds && type != ah_fortran_type(out->array))
        return ah_fortran_refuse("`input` and `output` differ in type or kind");
    /* Only logicals travel as unsigned integers. Their sum would be neither true nor false. */
    if (call->op && type >= AH_U8 && type <= AH_U64 && *call->op >= AH_SUM && *call->op <= AH_BITXOR)
        return ah_fortran_refuse("a logical reduces by AH_AND, AH_OR or AH_XOR");
    bool is_located = call->op && (*call->op == AH_MINLOC || *call->op == AH_MAXLOC);
    ah_type pair = type == AH_F64 ? AH_F64_F64 : type == AH_F32 ? AH_F32_F32 : type == AH_I32 ? AH_I32_I32 : 0;
    call->type = is_located && pair ? pair : type;
    call->width = is_located && pair ? 2 : 1;
    if (measure("input", in, call) || measure("output", out, call)) return REFUSED;

    bool is_read = in->holds == ONE || in->holds == EQUAL, is_written = out->holds == ONE || out->holds == EQUAL;
    call->count = is_read ? in->count : is_written ? out->count : 0;
    /* Only a reduce-scatter has counts and an operator, and it is not told its output's count. */
    size_t needed = in->counts && call->op && !remote ? in->counts[call->rank] : call->count;
    if (is_written && out->count != needed)
        return ah_fortran_refuse("the vector or a block has %zu elements in `input` but %zu in `output`", needed,
                                 out->count);
    return AH_OK;
}

static void finish(struct call *call, int status, int *stat) {
    ah_fortran_close(&call->in.buffer, false);
    ah_fortran_close(&call->out.buffer, status == AH_OK && call->out.array != call->in.array);
    free(call->in.counts);
    free(call->in.displacements);
    free(call->out.counts);
    free(call->out.displacements);
    ah_fortran_report(status, stat);
}

#define LIST(...) __VA_ARGS__
/* Defines ah_fortran_NAME with its own parameters, which fill a struct call `c`, which gives ah_NAME its arguments. */
#define COLLECTIVE(name, parameters, description, arguments)                                                           \
    void ah_fortran_##name(const ah_team *team, LIST parameters, ah_request *request, const struct options *options,   \
                           int *stat) {                                                                                \
        struct call c = {LIST description};                                                                            \
        int status = prepare(&c, *team, options, request);                                                             \
        finish(&c, status ? status : ah_##name(*team, LIST arguments, &c.options), stat);                              \
    }

typedef const CFI_cdesc_t *array;
#define SIDE(what, ranks, data) {.holds = what, .where = ranks, .array = data}
#define BLOCKS(ranks, data, sizes, starts)                                                                             \
    {.holds = COUNTED, .where = ranks, .array = data, .given_counts = sizes, .given_displacements = starts}
/* In place, the output has taken over the input's blocks. */
#define SENT(member) (c.in.holds ? c.in.member : c.out.member)

#define REDUCTION(name, reads)                                                                                         \
    COLLECTIVE(name, (array input, array output, const ah_op *op),                                                     \
               (.in = SIDE(reads, ALL, input), .out = SIDE(ONE, ALL, output), .op = op),                               \
               (c.input, c.output, c.count, c.type, *op))
#define EXCHANGE(name, reads, along_edges)                                                                             \
    COLLECTIVE(name, (array input, array output),                                                                      \
               (.in = SIDE(reads, ALL, input), .out = SIDE(EQUAL, ALL, output), .is_neighbourhood = along_edges),      \
               (c.input, c.output, c.count, c.type))
#define ALLGATHERV(name, along_edges)                                                                                  \
    COLLECTIVE(name, (array input, array output, array counts, array displacements),                                   \
               (.in = SIDE(ONE, ALL, input), .out = BLOCKS(ALL, output, counts, displacements),                        \
                .is_neighbourhood = along_edges),                                                                      \
               (c.input, c.count, c.output, c.out.counts, c.out.displacements, c.type))
#define ALLTOALLV(name, along_edges)                                                                                   \
    COLLECTIVE(name, (array input, array sent, array output, array received, array sent_from, array received_at),      \
               (.in = BLOCKS(ALL, input, sent, sent_from), .out = BLOCKS(ALL, output, received, received_at),          \
                .is_neighbourhood = along_edges),                                                                      \
               (c.input, c.in.counts, c.in.displacements, c.output, c.out.counts, c.out.displacements, c.type))

REDUCTION(allreduce, ONE)
REDUCTION(scan, ONE)
REDUCTION(exscan, ONE)
REDUCTION(reduce_scatter_block, EQUAL)
EXCHANGE(allgather, ONE, false)
EXCHANGE(alltoall, EQUAL, false)
ALLGATHERV(allgatherv, false)
ALLTOALLV(alltoallv, false)
EXCHANGE(neighbor_allgather, ONE, true)
EXCHANGE(neighbor_alltoall, EQUAL, true)
ALLGATHERV(neighbor_allgatherv, true)
ALLTOALLV(neighbor_alltoallv, true)

COLLECTIVE(bcast, (array data, const int *root), (.out = SIDE(ONE, ROOT_OR_FACING, data), .root = root),
           (c.output, c.count, c.type, *root))
COLLECTIVE(reduce, (array input, array output, const ah_op *op, const int *root),
           (.in = SIDE(ONE, FACING_ROOT, input), .out = SIDE(ONE, ROOT, output), .op = op, .root = root),
           (c.input, c.output, c.count, c.type, *op, *root))
COLLECTIVE(gather, (array input, array output, const int *root),
           (.in = SIDE(ONE, FACING_ROOT, input), .out = SIDE(EQUAL, ROOT, output), .root = root),
           (c.input, c.output, c.count, c.type, *root))
COLLECTIVE(scatter, (array input, array output, const int *root),
           (.in = SIDE(EQUAL, ROOT, input), .out = SIDE(ONE, FACING_ROOT, output), .root = root),
           (c.input, c.output, c.count, c.type, *root))
COLLECTIVE(gatherv, (array input, array output, array counts, const int *root, array displacements),
           (.in = SIDE(ONE, FACING_ROOT, input), .out = BLOCKS(ROOT, output, counts, displacements), .root = root),
           (c.input, c.count, c.output, c.out.counts, c.out.displacements, c.type, *root))
COLLECTIVE(scatterv, (array input, array counts, array output, const int *root, array displacements),
           (.in = BLOCKS(ROOT, input, counts, displacements), .out = SIDE(ONE, FACING_ROOT, output), .root = root),
           (c.input, SENT(counts), SENT(displacements), c.output, c.count, c.type, *root))
COLLECTIVE(reduce_scatter, (array input, array counts, array output, const ah_op *op),
           (.in = BLOCKS(ALL, input, counts, NULL), .out = SIDE(ONE, ALL, output), .op = op),
           (c.input, c.output, SENT(counts), c.type, *op))

void ah_fortran_barrier(const ah_team *team, ah_request *request, const struct options *options, int *stat) {
    struct call c = {.op = NULL};
    int status = prepare(&c, *team, options, request);
    finish(&c, status ? status : ah_barrier(*team, &c.options), stat);
}

void ah_fortran_exact_sum(const ah_team *team, array terms, double *total, int *stat) {
    struct buffer all = {0};
    int status = ah_fortran_open("terms", terms, true, &all);
    if (!status) status = ah_exact_sum(*team, all.start, all.count, total);
    ah_fortran_close(&all, false);
    ah_fortran_report(status, stat);
}

void ah_fortran_exact_dot(const ah_team *team, array left, array right, double *total, int *stat) {
    struct buffer first = {0}, second = {0};
    int status = ah_fortran_open("left", left, true, &first);
    if (!status) status = ah_fortran_open("right", right, true, &second);
    if (!status && first.count != second.count)
        status = ah_fortran_refuse("`left` has %zu elements but `right` has %zu", first.count, second.count);
    if (!status) status = ah_exact_dot(*team, first.start, second.start, first.count, total);
    ah_fortran_close(&first, false);
    ah_fortran_close(&second, false);
    ah_fortran_report(status, stat);
}
