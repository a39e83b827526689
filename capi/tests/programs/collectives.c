/* Every collective in every form, in place and not; then types, operators and teams. */
#include "check.h"

enum { MAX_RANKS = 8, COUNT = 3, PITCH = MAX_RANKS + 1, ROOM = MAX_RANKS * PITCH, UNTOUCHED = -1 };

static ah_team world;
static ah_request request;
static int rank, ranks, input[ROOM], output[ROOM];

/* What a rank's input holds at an index, and the sum of that over the first ranks. */
static int value(int holder, int index) { return 1000 * (holder + 1) + index; }
static int sum(int holders, int index) { return 500 * holders * (holders + 1) + holders * index; }

static void reset(int in_place) {
    for (int index = 0; index < ROOM; index++) {
        input[index] = value(rank, index);
        output[index] = in_place ? input[index] : UNTOUCHED;
    }
}

static void complete(const ah_options *options) {
    if (options->form == AH_PERSISTENT) OK(ah_start(request));
    for (int is_over = rank % 2; !is_over;) OK(ah_test(&request, &is_over));
    OK(ah_wait(&request));
    EXPECT((request != NULL) == (options->form == AH_PERSISTENT));
    OK(ah_request_free(&request));
}

#define RUN(call) (OK(call), complete(options))
#define EACH(name, count) for (int name = 0; name < (int)(count); name++)

static void reductions(const ah_options *options, int in_place) {
    const void *in = in_place ? AH_IN_PLACE : input;
    int root = ranks - 1;
    size_t counts[MAX_RANKS];
    EACH(other, ranks) counts[other] = other;

    reset(in_place), RUN(ah_allreduce(world, in, output, COUNT, AH_I32, AH_SUM, options));
    EACH(i, COUNT) EXPECT(output[i] == sum(ranks, i));
    reset(in_place);
    RUN(ah_reduce(world, rank == root ? in : input, rank == root ? output : NULL, COUNT, AH_I32, AH_SUM, root, options));
    EACH(i, COUNT) EXPECT(rank != root || output[i] == sum(ranks, i));
    reset(in_place), RUN(ah_scan(world, in, output, COUNT, AH_I32, AH_SUM, options));
    EACH(i, COUNT) EXPECT(output[i] == sum(rank + 1, i));
    reset(in_place), RUN(ah_exscan(world, in, output, COUNT, AH_I32, AH_SUM, options));
    EACH(i, COUNT) EXPECT(output[i] == (rank ? sum(rank, i) : in_place ? input[i] : UNTOUCHED));
    reset(in_place), RUN(ah_reduce_scatter_block(world, in, output, COUNT, AH_I32, AH_SUM, options));
    EACH(i, COUNT) EXPECT(output[i] == sum(ranks, rank * COUNT + i));
    reset(in_place), RUN(ah_reduce_scatter(world, in, output, counts, AH_I32, AH_SUM, options));
    EACH(i, rank) EXPECT(output[i] == sum(ranks, rank * (rank - 1) / 2 + i));
}

static void movements(const ah_options *options, int in_place) {
    int root = ranks - 1, is_root = rank == root;
    const void *in = in_place ? AH_IN_PLACE : input, *rooted_in = is_root ? in : input;
    /* Blocks lie in reverse order, with gaps. Off the root, arrays that would be refused must be ignored. */
    size_t counts[MAX_RANKS], pairs[MAX_RANKS], places[MAX_RANKS];
    EACH(other, ranks) counts[other] = other + 1, pairs[other] = (rank + other) % 3, places[other] = (root - other) * PITCH;
    const size_t *rooted_counts = is_root ? counts : NULL;

    RUN(ah_barrier(world, options));
    reset(1), RUN(ah_bcast(world, output, COUNT, AH_I32, root, options));
    EACH(i, COUNT) EXPECT(output[i] == value(root, i));

    reset(in_place), RUN(ah_gather(world, rooted_in, is_root ? output : NULL, COUNT, AH_I32, root, options));
    EACH(i, is_root * ranks * COUNT) EXPECT(output[i] == value(i / COUNT, in_place && i / COUNT == root ? i : i % COUNT));
    reset(in_place), RUN(ah_allgather(world, in, output, COUNT, AH_BYTES(sizeof(int)), options));
    EACH(i, ranks * COUNT) EXPECT(output[i] == value(i / COUNT, in_place ? i : i % COUNT));
    reset(in_place), RUN(ah_gatherv(world, rooted_in, rank + 1, output, rooted_counts, places, AH_I32, root, options));
    EACH(other, is_root * ranks) EACH(i, other + 1) EXPECT(output[places[other] + i] == value(other, i));
    reset(in_place), RUN(ah_allgatherv(world, in, rank + 1, output, counts, places, AH_I32, options));
    EACH(other, ranks) EACH(i, other + 1) EXPECT(output[places[other] + i] == value(other, in_place * places[other] + i));

    void *out = is_root && in_place ? AH_IN_PLACE : output;
    reset(0), RUN(ah_scatter(world, is_root ? input : NULL, out, COUNT, AH_I32, root, options));
    EACH(i, COUNT) EXPECT(output[i] == (out == output ? value(root, rank * COUNT + i) : UNTOUCHED));
    reset(in_place), RUN(ah_scatterv(world, rooted_in, rooted_counts, places, output, rank + 1, AH_I32, root, options));
    EACH(i, rank + 1) EXPECT(output[i] == value(root, places[rank] + i));

    reset(in_place), RUN(ah_alltoall(world, in, output, COUNT, AH_I32, options));
    EACH(i, ranks * COUNT) EXPECT(output[i] == value(i / COUNT, rank * COUNT + i % COUNT));
    reset(in_place), RUN(ah_alltoallv(world, in, in_place ? NULL : pairs, places, output, pairs, places, AH_I32, options));
    EACH(other, ranks) EACH(i, pairs[other]) EXPECT(output[places[other] + i] == value(other, places[rank] + i));
}

/* The library's messages name each constant's meaning, which pins the numbers. */
static void constants(void) {
    const ah_type types[] = {AH_I8, AH_I16, AH_I32, AH_I64, AH_U8, AH_U16, AH_U32, AH_U64, AH_F16, AH_BF16, AH_F32,
                             AH_F64, AH_COMPLEX_F32, AH_COMPLEX_F64, AH_F32_I32, AH_F64_I32, AH_I16_I32, AH_I32_I32,
                             AH_I64_I32, AH_F32_F32, AH_F64_F64};
    const char *type_names[] = {"on i8", "on i16", "on i32", "on i64", "on u8", "on u16", "on u32", "on u64", "on f16",
                                "on bf16", "on f32", "on f64", "on complex32", "on complex64", "on f32_i32",
                                "on f64_i32", "on i16_i32", "on i32_i32", "on i64_i32", "on f32_f32", "on f64_f64"};
    EACH(i, 21) {
        EXPECT(types[i] == 101 + i);
        REFUSED(type_names[i], ah_allreduce(world, input, output, 1, types[i], i < 14 ? AH_MINLOC : AH_SUM, NULL));
    }
    const ah_op ops[] = {AH_SUM, AH_PRODUCT, AH_MIN, AH_MAX, AH_BITAND, AH_BITOR, AH_BITXOR, AH_AND, AH_OR, AH_XOR,
                         AH_MINLOC, AH_MAXLOC};
    const char *op_names[] = {" sum ", " product ", " min ", " max ", " bitand ", " bitor ", " bitxor ", " and ", " or ",
                              " xor ", " minloc ", " maxloc "};
    EACH(i, 12) {
        EXPECT(ops[i] == 201 + i);
        REFUSED(op_names[i], ah_allreduce(world, input, output, 1, i < 10 ? AH_F32_I32 : AH_I8, ops[i], NULL));
    }
    EXPECT(offsetof(ah_options, input_strides) == 32 && sizeof(ah_options) == 48 && sizeof(ah_init_options) == 40);

    /* A program that was compiled against the first release gives that size, and has something else after it. */
    ah_options first = AH_OPTIONS(AH_BLOCKING, NULL);
    first.size = 32, first.input_strides = first.output_strides = (ah_strides)&first;
    int32_t one = 1, sum = 0;
    OK(ah_allreduce(world, &one, &sum, 1, AH_I32, AH_SUM, &first));
    EXPECT(sum == ranks);
}

struct digits {
    long number, scale;
};

static int concatenate(const void *left, void *right, size_t count, void *context) {
    const struct digits *first = left;
    struct digits *second = right;
    EXPECT(context == &world);
    EACH(i, count) {
        second[i].number += first[i].number * second[i].scale;
        second[i].scale *= first[i].scale;
    }
    return 0;
}

static void operators(void) {
    struct digits mine[2] = {{rank + 1, 10}, {1, 10}}, all[2];
    ah_op op;
    ah_options persistent = AH_OPTIONS(AH_PERSISTENT, &request);
    persistent.order = AH_ORDER_ANY;
    OK(ah_op_create(concatenate, &world, AH_BYTES(sizeof *mine), 0, &op));
    OK(ah_allreduce(world, mine, all, 2, AH_BYTES(sizeof *mine), op, &persistent));
    OK(ah_op_free(&op));
    for (mine[1].number = 1; mine[1].number < 4; mine[1].number++) {
        long counting = 0, repeated = 0;
        EACH(other, ranks) counting = 10 * counting + other + 1, repeated = 10 * repeated + mine[1].number;
        OK(ah_start(request));
        OK(ah_wait(&request));
        EXPECT(all[0].number == counting && all[1].number == repeated);
    }
    OK(ah_request_free(&request));

    double terms[] = {1e100, 1, -1e100}, weights[] = {2, 3, 2}, total;
    OK(ah_exact_sum(world, terms, 3, &total));
    EXPECT(total == ranks);
    OK(ah_exact_dot(world, rank ? terms : NULL, weights, rank ? 3 : 0, &total));
    EXPECT(total == 3 * (ranks - 1));
}

static void teams(void) {
    ah_team team;
    int place, size, last = ranks - 1, total;
    OK(ah_team_split(world, rank ? 7 : AH_NO_COLOUR, -rank, &team));
    EXPECT((team != NULL) == (rank > 0));
    if (team) {
        OK(ah_team_rank(team, &place)), OK(ah_team_size(team, &size));
        EXPECT(place == last - rank && size == last);
        OK(ah_team_free(&team));
    }
    OK(ah_team_split_by(world, AH_LEVEL_NODE, &team)), OK(ah_team_size(team, &size)), OK(ah_team_free(&team));
    EXPECT(size == (getenv("ALLHANDS_NODES") ? ranks / 2 : ranks));
    /* This one is left for ah_finalize to free. */
    OK(ah_team_subset(world, &last, 1, &team));
    EXPECT((team != NULL) == (rank == last));
    if (ranks == 1) return;

    const int others[] = {0, 1, 2, 3, 4, 5, 6};
    OK(ah_team_inter(world, others, last, &last, 1, &team)), OK(ah_team_remote_size(team, &size));
    EXPECT(size == (rank == last ? last : 1));
    reset(0), OK(ah_allreduce(team, input, &total, 1, AH_I32, AH_SUM, NULL));
    EXPECT(total == (rank == last ? sum(last, 0) : value(last, 0)));
    size_t two = 2;
    int root = rank == last ? 0 : rank ? AH_ROOT_BYSTANDER : AH_ROOT_HERE;
    OK(ah_gatherv(team, input, 2, output, rank ? NULL : &two, NULL, AH_I32, root, NULL));
    EXPECT(output[1] == (rank ? UNTOUCHED : value(last, 1)));
    OK(ah_team_free(&team));
}

int main(void) {
    OK(ah_init(NULL, &world)), OK(ah_team_rank(world, &rank)), OK(ah_team_size(world, &ranks));
    for (int form = AH_BLOCKING; form <= AH_PERSISTENT; form++) {
        ah_options options = AH_OPTIONS(form, form == AH_BLOCKING ? NULL : &request);
        EACH(in_place, 2) {
            reductions(&options, in_place);
            movements(&options, in_place);
            options.entry_mode = AH_MODE_NONE;
            options.exit_mode = AH_MODE_ALL;
        }
    }
    constants();
    operators();
    teams();
    OK(ah_finalize(&world));
    return puts("passed") < 0;
}
