/* Draws collective calls from a seed, makes each through MPI_ and through PMPI_, and compares the buffers.
 *
 * Usage: differential SEED CALLS. Rank 0 prints how many collectives the layer should have handled, and passed on. */
#include "check.h"

#include <complex.h>

enum { MAX_RANKS = 5, MAX_COUNT = 6000, MAX_EXTENT = 32, GUARD = 64, ROOM = MAX_RANKS * MAX_COUNT * 4 * MAX_EXTENT };
enum { BARRIER, BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW,
       REDUCE, ALLREDUCE, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, SCAN, EXSCAN, COLLECTIVES };
enum form { BLOCKING, NON_BLOCKING, PERSISTENT, HOST };

/* All ranks draw alike from `shared`, and each for itself from `own`. */
static uint64_t shared, own;

static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 29) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
}

static int draw(uint64_t *state, int bound) { return scramble(++*state) % bound; }

struct side {
    /* The memory is `bytes` long. The call's buffer starts `origin` into it. */
    char *memory;
    size_t bytes, origin;
    enum { GIVEN, ABSENT, MARKED } address;
    int count, counts[MAX_RANKS], displacements[MAX_RANKS];
    MPI_Count large_counts[MAX_RANKS];
    MPI_Aint large_displacements[MAX_RANKS];
    MPI_Datatype type, types[MAX_RANKS];
};

static struct {
    int collective, root, rank, size, partners;
    bool is_inter, is_root, faces_root, in_place, is_large;
    MPI_Comm comm;
    MPI_Op op;
    struct side send, receive;
    /* For a reduction: the bytes of the result, and a bit for each byte of an element that is not padding. */
    size_t result_bytes, extent;
    uint32_t mask;
    MPI_Datatype derived[2 * MAX_RANKS];
    int derived_count;
} c;

static void *address(const struct side *side) {
    return side->address == MARKED ? MPI_IN_PLACE : side->address == ABSENT ? NULL : side->memory + side->origin;
}

/* Some hosts spin through whole time slices in a blocking call when ranks outnumber cores. But Open MPI 4 hangs in
 * this mix of non-blocking ones, even without the layer. */
#if OMPI_MAJOR_VERSION == 4
#define ON_HOST(Name, name, ...) (*request = MPI_REQUEST_NULL, PMPI_##Name(__VA_ARGS__))
#else
#define ON_HOST(Name, name, ...) PMPI_I##name(__VA_ARGS__, request)
#endif

#define FORMS(Name, name, suffix, ...)                                                        \
    (form == HOST           ? ON_HOST(Name, name, WITH(counts, displacements), c.comm)        \
     : form == BLOCKING     ? MPI_##Name##suffix(__VA_ARGS__, c.comm)                         \
     : form == NON_BLOCKING ? MPI_I##name##suffix(__VA_ARGS__, c.comm, request)               \
                            : INIT##suffix(Name)(__VA_ARGS__, c.comm, MPI_INFO_NULL, request))
#define INIT_c(Name) MPI_##Name##_init_c
#if MPI_VERSION >= 4
#define CALL(Name, name)                                                              \
    return c.is_large ? FORMS(Name, name, _c, WITH(large_counts, large_displacements)) \
                      : FORMS(Name, name, , WITH(counts, displacements))
#else
#define CALL(Name, name) return FORMS(Name, name, , WITH(counts, displacements))
#endif
#define ONE(side) address(&c.side), c.side.count, c.side.type
#define EACH(side, counts, displacements, type) address(&c.side), c.side.counts, c.side.displacements, c.side.type

static int call(enum form form, MPI_Request *request) {
    switch (c.collective) {
    case BARRIER:
        return form == HOST           ? ON_HOST(Barrier, barrier, c.comm)
               : form == BLOCKING     ? MPI_Barrier(c.comm)
               : form == NON_BLOCKING ? MPI_Ibarrier(c.comm, request)
                                      : INIT(Barrier)(c.comm, MPI_INFO_NULL, request);
#define WITH(n, d) ONE(receive), c.root
    case BCAST: CALL(Bcast, bcast);
#undef WITH
#define WITH(n, d) ONE(send), ONE(receive), c.root
    case GATHER: CALL(Gather, gather);
    case SCATTER: CALL(Scatter, scatter);
#undef WITH
#define WITH(n, d) ONE(send), EACH(receive, n, d, type), c.root
    case GATHERV: CALL(Gatherv, gatherv);
#undef WITH
#define WITH(n, d) EACH(send, n, d, type), ONE(receive), c.root
    case SCATTERV: CALL(Scatterv, scatterv);
#undef WITH
#define WITH(n, d) ONE(send), ONE(receive)
    case ALLGATHER: CALL(Allgather, allgather);
    case ALLTOALL: CALL(Alltoall, alltoall);
#undef WITH
#define WITH(n, d) ONE(send), EACH(receive, n, d, type)
    case ALLGATHERV:
        /* On one rank, MPICH 4's own result is not what was sent. */
        if (form == HOST && c.size == 1 && !c.is_inter) return ON_HOST(Gatherv, gatherv, WITH(counts, displacements), 0, c.comm);
        CALL(Allgatherv, allgatherv);
#undef WITH
#define WITH(n, d) EACH(send, n, d, type), EACH(receive, n, d, type)
    case ALLTOALLV: CALL(Alltoallv, alltoallv);
#undef WITH
#define WITH(n, d) EACH(send, n, d, types), EACH(receive, n, d, types)
    case ALLTOALLW:
        /* On one rank, Open MPI 4's own result differs from that of a message. */
#define FIRST(side) c.side.memory + c.side.origin + c.side.displacements[0], c.side.counts[0], c.side.types[0]
        if (form == HOST && c.size == 1 && !c.is_inter)
            return *request = MPI_REQUEST_NULL, PMPI_Sendrecv(FIRST(send), 0, 0, FIRST(receive), 0, 0, c.comm, MPI_STATUS_IGNORE);
        CALL(Alltoallw, alltoallw);
#undef WITH
#define WITH(n, d) address(&c.send), ONE(receive), c.op, c.root
    case REDUCE: CALL(Reduce, reduce);
#undef WITH
#define WITH(n, d) address(&c.send), ONE(receive), c.op
    case ALLREDUCE: CALL(Allreduce, allreduce);
    case REDUCE_SCATTER_BLOCK: CALL(Reduce_scatter_block, reduce_scatter_block);
    case SCAN: CALL(Scan, scan);
    case EXSCAN: CALL(Exscan, exscan);
#undef WITH
#define WITH(n, d) address(&c.send), address(&c.receive), c.receive.n, c.receive.type, c.op
    default: CALL(Reduce_scatter, reduce_scatter);
    }
}

static MPI_Datatype keep(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return c.derived[c.derived_count++] = type;
}

static void free_types(void) {
    while (c.derived_count > 0) MPI_Type_free(&c.derived[--c.derived_count]);
}

static MPI_Datatype spaced_pair(void) {
    MPI_Datatype vector, type;
    MPI_Type_vector(2, 1, 2, MPI_INT, &vector);
    MPI_Type_create_resized(vector, 0, 16, &type);
    MPI_Type_free(&vector);
    return type;
}

/* Some way to describe pairs of ints. Each rank draws its own. */
static MPI_Datatype draw_type(int *per_pair, int *extent) {
    MPI_Datatype type;
    *per_pair = 1, *extent = 8;
    uint64_t *state = &own;
#if OMPI_MAJOR_VERSION == 4 /* Its own collectives hang or abort when ranks differ in type, so here all draw alike. */
    state = &(uint64_t){shared};
#endif
    switch (draw(state, 8)) {
    case 0: return MPI_2INT;
    case 1: MPI_Type_contiguous(2, MPI_INT, &type); break;
    case 2: type = spaced_pair(), *extent = 16; break;
    case 3: MPI_Type_indexed(2, (int[]){1, 1}, (int[]){1, 0}, MPI_INT, &type); break;
    case 4: MPI_Type_create_hindexed(1, (int[]){2}, (MPI_Aint[]){12}, MPI_INT, &type); break;
    default: *per_pair = 2, *extent = 4; return MPI_INT;
    }
    return keep(type);
}

/* Describes a buffer of `blocks` blocks of these many pairs. Displaced blocks lie in falling order, with gaps. */
static void lay_out(struct side *side, int blocks, const int pairs[], bool is_displaced) {
    int per_pair, extent, end = 0;
    side->type = draw_type(&per_pair, &extent);
    side->count = pairs[0] * per_pair;
    for (int block = blocks - 1; block >= 0; block--) {
        if (c.collective == ALLTOALLW && block < blocks - 1) side->type = draw_type(&per_pair, &extent);
        side->types[block] = side->type;
        side->large_counts[block] = side->counts[block] = pairs[block] * per_pair;
        if (is_displaced) end += 16 * draw(&own, 3);
        side->large_displacements[block] = side->displacements[block] = end / (c.collective == ALLTOALLW ? 1 : extent);
        end += side->counts[block] * extent + (c.collective == ALLTOALLW ? 16 : 0);
    }
    side->address = GIVEN, side->origin = GUARD, side->bytes = end + 2 * GUARD;
}

/* The count of a message, which both its ends can work out. A quarter are empty. */
static int count_between(uint64_t salt, int most, int from, int to) {
    uint64_t bits = scramble(salt + from * MAX_RANKS + to);
    return bits % 4 ? (bits >> 8) % (most + 1) : 0;
}

static void draw_transfer(int most) {
    uint64_t salt = scramble(++shared);
    int k = c.collective, sent[MAX_RANKS], received[MAX_RANKS];
    bool gathers = k == GATHER || k == GATHERV, scatters = k == SCATTER || k == SCATTERV;
    bool is_pairwise = k == ALLTOALLV || k == ALLTOALLW, is_vector = k == GATHERV || k == SCATTERV || k == ALLGATHERV;
    for (int peer = 0; peer < c.partners; peer++) {
        int low = peer < c.rank ? peer : c.rank, high = peer + c.rank - low;
        int mine = count_between(salt, most, c.rank, 0), theirs = count_between(salt, most, peer, 0);
        sent[peer] = !is_vector ? most : scatters ? theirs : mine;
        received[peer] = !is_vector ? most : scatters ? mine : theirs;
        if (!is_pairwise) continue;
        sent[peer] = c.in_place ? count_between(salt, most, low, high) : count_between(salt, most, c.rank, peer);
        received[peer] = c.in_place ? sent[peer] : count_between(salt, most, peer, c.rank);
    }
    bool sends_many = scatters || k == ALLTOALL || is_pairwise, receives_many = k != BCAST && !scatters;
    bool sends = k != BCAST && (gathers ? c.faces_root : !scatters || c.is_root);
    bool receives = gathers ? c.is_root : !scatters || c.faces_root;
    if (sends) lay_out(&c.send, sends_many ? c.partners : 1, sent, sends_many && (is_vector || is_pairwise));
    if (receives) lay_out(&c.receive, receives_many ? c.partners : 1, received, receives_many && (is_vector || is_pairwise));
    if (c.in_place && k != BCAST && (c.is_root || !(gathers || scatters))) (scatters ? &c.receive : &c.send)->address = MARKED;
    for (struct side *side = &c.send; side <= &c.receive; side++) {
        for (size_t i = 0; i < side->bytes; i += 4) *(uint32_t *)(side->memory + i) = scramble(++own);
        if (most == 0 && side->address == GIVEN && draw(&own, 2)) side->address = ABSENT;
    }
}

static MPI_Op composition;

/* Composes maps x -> ax + b, which does not commute. The numbers of a pair are at the two ends of its extent. */
static void compose(void *left, void *right, int *count, MPI_Datatype *type) {
    for (int i = 0, words = c.extent / 4; i < *count; i++) {
        uint32_t *f = (uint32_t *)left + words * i, *g = (uint32_t *)right + words * i;
        g[words - 1] = f[0] * g[words - 1] + f[words - 1];
        g[0] *= f[0];
    }
}

/* Values so small that every sum and product is exact. */
static int natural(void) { return draw(&own, 4); }
static int whole(void) { return draw(&own, 7) - 3; }
static int nonzero(void) { return (1 + draw(&own, 3)) * (draw(&own, 2) ? 1 : -1); }

static void draw_reduction(int most) {
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR,
                          MPI_MINLOC, MPI_MAXLOC, composition};
    struct pair { uint32_t a, b; };
    struct spaced { uint32_t a, gap, other_gap, b; };
#define LOCATED(name, type) struct name { type value; int index; }
    LOCATED(short_int, short); LOCATED(int_int, int); LOCATED(long_int, long); LOCATED(float_int, float);
    LOCATED(double_int, double); LOCATED(extended_int, long double);

    uint64_t salt = scramble(++shared);
    int k = c.collective, total = most, mine = most;
    /* Both groups of an intercommunicator must come to the same total. */
    if (k == REDUCE_SCATTER_BLOCK && c.is_inter) mine = most / MAX_RANKS * c.partners;
    if (k == REDUCE_SCATTER_BLOCK) total = mine * c.size;
    if (k == REDUCE_SCATTER) {
        for (int rank = 0, left = total; rank < c.size; left -= c.receive.counts[rank++])
            c.receive.large_counts[rank] = c.receive.counts[rank] = rank < c.size - 1 ? count_between(salt, left, rank, 0) : left;
        mine = c.receive.counts[c.rank];
    }
    c.receive.count = mine;

#define ELEMENTS(Type, datatype, first_op, op_count, significant, ...)           \
    c.receive.type = datatype, c.op = ops[first_op + draw(&shared, op_count)];  \
    c.extent = sizeof(Type), c.mask = significant;                               \
    for (struct side *side = &c.send; side <= &c.receive; side++) {              \
        side->address = GIVEN, side->origin = GUARD;                             \
        side->bytes = total * sizeof(Type) + 2 * GUARD;                          \
        memset(side->memory, 0x5a + me, side->bytes);                            \
        for (int i = 0; i < total; i++) ((Type *)address(side))[i] = (Type){__VA_ARGS__}; \
    }                                                                            \
    break
    MPI_Datatype pair;
    switch (draw(&shared, 24)) {
    case 0: ELEMENTS(int8_t, MPI_INT8_T, 0, 10, ~0, whole());
    case 1: ELEMENTS(short, MPI_SHORT, 0, 10, ~0, whole());
    case 2: ELEMENTS(int, MPI_INT, 0, 10, ~0, whole());
    case 3: ELEMENTS(long long, MPI_LONG_LONG, 0, 10, ~0, whole());
    case 4: ELEMENTS(unsigned char, MPI_UNSIGNED_CHAR, 0, 10, ~0, natural());
    case 5: ELEMENTS(uint16_t, MPI_UINT16_T, 0, 10, ~0, natural());
    case 6: ELEMENTS(unsigned, MPI_UNSIGNED, 0, 10, ~0, natural());
    case 7: ELEMENTS(unsigned long, MPI_UNSIGNED_LONG, 0, 10, ~0, natural());
    case 8: ELEMENTS(char, MPI_BYTE, 4, 3, ~0, natural());
    case 9: ELEMENTS(bool, MPI_C_BOOL, 7, 3, ~0, natural() > 1);
    case 10: ELEMENTS(float, MPI_FLOAT, 0, 4, ~0, nonzero());
    case 11: ELEMENTS(double, MPI_DOUBLE, 0, 4, ~0, nonzero());
    case 12: ELEMENTS(long double, MPI_LONG_DOUBLE, 0, 4, 0x3ff, nonzero());
    case 13: ELEMENTS(float complex, MPI_C_FLOAT_COMPLEX, 0, 2, ~0, 4 + natural() + I);
    case 14: ELEMENTS(double complex, MPI_C_DOUBLE_COMPLEX, 0, 2, ~0, 4 + natural() + I);
    case 15: ELEMENTS(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, 0, 2, 0x3ff03ff, 4 + natural() + I);
    case 16: ELEMENTS(struct short_int, MPI_SHORT_INT, 10, 2, 0xf3, whole(), natural());
    case 17: ELEMENTS(struct int_int, MPI_2INT, 10, 2, ~0, whole(), natural());
    case 18: ELEMENTS(struct long_int, MPI_LONG_INT, 10, 2, 0xfff, whole(), natural());
    case 19: ELEMENTS(struct float_int, MPI_FLOAT_INT, 10, 2, ~0, whole(), natural());
    case 20: ELEMENTS(struct double_int, MPI_DOUBLE_INT, 10, 2, 0xfff, whole(), natural());
    case 21: ELEMENTS(struct extended_int, MPI_LONG_DOUBLE_INT, 10, 2, 0xf03ff, whole(), natural());
    case 22:
        MPI_Type_contiguous(2, MPI_INT, &pair);
        ELEMENTS(struct pair, keep(pair), 12, 1, ~0, scramble(++own), scramble(++own));
    default:
        /* A gap at the end would make MPICH 5's ireduce_scatter_block corrupt the heap. */
        MPI_Type_vector(2, 1, 3, MPI_INT, &pair);
        ELEMENTS(struct spaced, keep(pair), 12, 1, ~0, scramble(++own), whole(), whole(), scramble(++own));
    }
    bool has_result = k == REDUCE ? c.is_root : k != EXSCAN || c.rank > 0;
    c.result_bytes = has_result ? mine * c.extent : 0;
    if (k == REDUCE && !c.is_root) c.receive.address = ABSENT;
    if (k == REDUCE && !c.faces_root) c.send.address = ABSENT;
    if (c.in_place && (k != REDUCE || c.is_root)) c.send.address = MARKED;
}

static void draw_call(int comm_count, const MPI_Comm comms[]) {
    int is_inter, which = draw(&shared, comm_count);
    struct side blank = {.address = ABSENT, .type = MPI_DATATYPE_NULL, .count = -1};
    char *send = c.send.memory, *receive = c.receive.memory;
    c.send = c.receive = blank;
    c.send.memory = send, c.receive.memory = receive, c.comm = comms[which];
    MPI_Comm_rank(c.comm, &c.rank);
    MPI_Comm_size(c.comm, &c.size);
    MPI_Comm_test_inter(c.comm, &is_inter);
    c.is_inter = is_inter, c.partners = c.size;
    if (is_inter) MPI_Comm_remote_size(c.comm, &c.partners);
    c.collective = draw(&shared, is_inter ? SCAN : COLLECTIVES);
    c.in_place = draw(&shared, 3) == 0 && !is_inter;
    c.is_large = draw(&own, 3) == 0;

    /* The groups of the intercommunicator are the even and the odd world ranks. */
    int root = draw(&shared, 60), holds_root = draw(&shared, 2) == me % 2 && is_inter;
    c.is_root = (holds_root || !is_inter) && root % c.size == c.rank;
    c.faces_root = !holds_root;
    c.root = c.faces_root ? root % c.partners : c.is_root ? MPI_ROOT : MPI_PROC_NULL;

    const int bounds[] = {1, 3, 8, 40, 300, MAX_COUNT};
    int most = draw(&shared, bounds[draw(&shared, LENGTH(bounds))] + 1);
    if (c.collective >= REDUCE) draw_reduction(most);
    else if (c.collective != BARRIER) draw_transfer(most);
    snprintf(context, sizeof context, "Collective %d on communicator %d, root %d, count %d, in place %d, extent %zu.",
             c.collective, which, c.root, most, c.in_place, c.extent);
}

/* Whether MPI defines a byte of the receive buffer after the call. */
static bool is_defined(size_t at) {
    if (c.collective < REDUCE || at < GUARD || at >= c.receive.bytes - GUARD) return true;
    return at - GUARD < c.result_bytes ? c.mask >> (at - GUARD) % c.extent & 1 : !c.in_place && c.collective != EXSCAN;
}

static int passed;

/* Returns how many collectives went through the layer. */
static int compare(void) {
    static char sent[ROOM], before[ROOM], expected[ROOM];
    MPI_Request request;
    memcpy(sent, c.send.memory, c.send.bytes);
    memcpy(before, c.receive.memory, c.receive.bytes);
    /* Open MPI 5's ialltoallw gives other results in place than from a copy. */
    struct side send = c.send, receive = c.receive;
    if (c.collective == ALLTOALLW && c.in_place) c.send = c.receive, c.send.memory = before;
    /* On an intercommunicator, MPICH 4 checks arguments that MPI tells it to ignore. */
    for (struct side *side = &c.send; side <= &c.receive && c.is_inter; side++) {
        if (side->type == MPI_DATATYPE_NULL) side->type = MPI_INT, side->count = 0;
        side->address = GIVEN;
    }
    CHECK(call(HOST, &request) == MPI_SUCCESS);
    for (int is_over = 0; !is_over; sched_yield()) PMPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
    memcpy(expected, c.receive.memory, c.receive.bytes);
    c.send = send, c.receive = receive;

    enum form form = draw(&shared, 3);
    int runs = form == PERSISTENT ? 2 : 1;
    if (form == PERSISTENT) CHECK(call(form, &request) == MPI_SUCCESS);
    for (int run = 0; run < runs; run++) {
        memcpy(c.receive.memory, before, c.receive.bytes);
        CHECK((form == PERSISTENT ? MPI_Start(&request) : call(form, &request)) == MPI_SUCCESS);
        free_types();
        if (form != BLOCKING) CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        CHECK(!memcmp(sent, c.send.memory, c.send.bytes));
        if (memcmp(expected, c.receive.memory, c.receive.bytes))
            for (size_t at = 0; at < c.receive.bytes; at++) CHECK(expected[at] == c.receive.memory[at] || !is_defined(at));
    }
    if (form == PERSISTENT) MPI_Request_free(&request);
    CHECK(request == MPI_REQUEST_NULL);
    /* The host gets a user's operator unless the call blocks. */
    bool is_passed = c.collective >= REDUCE && c.op == composition && form != BLOCKING;
    passed += is_passed;
    return is_passed ? 0 : runs;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
    CHECK(argc == 3 && ranks >= 2 && ranks <= MAX_RANKS);
    shared = scramble(atoi(argv[1])), own = scramble(shared + me);
    c.send.memory = malloc(ROOM), c.receive.memory = malloc(ROOM);
    MPI_Op_create(compose, 0, &composition);

    MPI_Comm comms[7] = {WORLD, MPI_COMM_SELF};
    MPI_Request request;
    MPI_Comm_split(WORLD, 0, -me, &comms[2]);
    MPI_Comm_split(WORLD, me % 2, me, &comms[3]);
    MPI_Intercomm_create(comms[3], 0, WORLD, 1 - me % 2, 0, &comms[4]);
    MPI_Cart_create(WORLD, 1, &ranks, &(int){0}, 0, &comms[5]);
    MPI_Comm_idup(comms[2], &comms[6], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    int handled = 0;
    for (int calls = atoi(argv[2]); calls > 0; calls--) {
        draw_call(LENGTH(comms), comms);
        handled += compare();
    }
    for (int i = 2; i < LENGTH(comms); i++) MPI_Comm_free(&comms[i]);
    MPI_Op_free(&composition);
    if (me == 0) printf("%d %d\n", handled, passed);
    return MPI_Finalize();
}
