/* Times collectives as applications call them, as pairs.h describes. Each habit checks its result on every call.
 *
 * Usage: habits PAIRS [NAME...]
 * A name may be a prefix. halo_messages runs only when named: it is the MPI's own work, and shows what the layer
 * costs it.
 *
 * collbench repeats one call. Programs do not: their counts change, their buffers move, their types have gaps, their
 * roots stay put, and they make communicators. */
#include "pairs.h"
#include <string.h>

enum { MOST = 1 << 18, TEAMS = 64 };

static int *counts, *displs, *back_counts, *back_displs;
static long turn; /* Calls so far: the same on every rank, and never repeated. */
static double *src, *dst;
static MPI_Datatype column, particle;
static MPI_Comm teams[TEAMS], ring;
static MPI_Op user_sum;

static void expect(int holds) {
    if (!holds) fail("a result is wrong");
}

/* From 1 to `limit`, the same on every rank. */
static int drawn(int a, int b, int limit) {
    unsigned long x = (turn * 4099 + a * 67 + b + 1) * 0x9e3779b97f4a7c15ul;
    return 1 + ((x ^ x >> 29) * 0xbf58476d1ce4e5b9ul >> 33) % limit;
}

static void sum(MPI_Comm comm, double *from, double *to, int n, MPI_Op op) {
    from[n - 1] = turn;
    CALL(Allreduce)(from, to, n, MPI_DOUBLE, op, comm);
    expect(to[n - 1] == (double)turn * ranks);
}

static void new_counts_allreduce(int n) { sum(WORLD, src, dst, drawn(0, 0, n), MPI_SUM); }
static void new_buffers(int n) { sum(WORLD, src + drawn(0, 0, 2000), dst + drawn(1, 0, 2000), n, MPI_SUM); }
static void many_teams(int n) { sum(teams[turn % TEAMS], src, dst, n, MPI_SUM); }
static void user_operator(int n) { sum(WORLD, src, dst, n, user_sum); }

static void new_counts_bcast(int n) {
    int count = drawn(0, 0, n), root = turn % ranks;
    if (me == root) dst[count - 1] = turn;
    CALL(Bcast)(dst, count, MPI_DOUBLE, root, WORLD);
    expect(dst[count - 1] == turn);
}

static void new_counts_allgatherv(int n) {
    for (int r = 0, at = 0; r < ranks; at += counts[r++]) counts[r] = drawn(r, 0, n), displs[r] = at;
    src[0] = turn + me;
    CALL(Allgatherv)(src, counts[me], MPI_DOUBLE, dst, counts, displs, MPI_DOUBLE, WORLD);
    expect(dst[displs[ranks - 1]] == turn + ranks - 1);
}

static void new_counts_alltoallv(int n) {
    for (int r = 0, out = 0, in = 0; r < ranks; out += counts[r], in += back_counts[r], r++) {
        counts[r] = drawn(me, r, n), displs[r] = out, src[out] = turn + me;
        back_counts[r] = drawn(r, me, n), back_displs[r] = in;
    }
    CALL(Alltoallv)(src, counts, displs, MPI_DOUBLE, dst, back_counts, back_displs, MPI_DOUBLE, WORLD);
    expect(dst[back_displs[ranks - 1]] == turn + ranks - 1);
}

static void fixed_root_bcast(int n) {
    if (me == 0) for (int i = 0; i < n; i += 8) dst[i] = turn;
    CALL(Bcast)(dst, n, MPI_DOUBLE, 0, WORLD);
    expect(dst[0] == turn);
}

static void fixed_root_reduce(int n) {
    for (int i = 0; i < n; i += 8) src[i] = turn;
    CALL(Reduce)(src, dst, n, MPI_DOUBLE, MPI_SUM, 0, WORLD);
    expect(me != 0 || dst[0] == (double)turn * ranks);
}

/* `n` doubles in runs of 8, every 16: a face of a grid. */
static void strided_bcast(int n) {
    int root = turn % ranks;
    if (me == root) for (int i = 0; i < 2 * n; i += 16) dst[i] = turn;
    CALL(Bcast)(dst, n / 64, column, root, WORLD);
    expect(dst[0] == turn);
}

static void strided_alltoall(int n) {
    for (long i = 0; i < 2L * n * ranks; i += 16) src[i] = turn;
    CALL(Alltoall)(src, n / 64, column, dst, n / 64, column, WORLD);
    expect(dst[2L * n * (ranks - 1)] == turn);
}

/* Structs of three doubles and two ints: no gaps, but made by MPI_Type_create_struct. */
static void struct_allgather(int n) {
    for (int i = 0; i < n; i += 8) src[i] = turn;
    CALL(Allgather)(src, n / 4, particle, dst, n / 4, particle, WORLD);
    expect(dst[(long)n * (ranks - 1)] == turn);
}

static void minloc(int n) {
    struct { double value; int rank; } mine = {turn - me, me}, least;
    CALL(Allreduce)(&mine, &least, n, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    expect(least.rank == ranks - 1);
}

static void sixteen_open(int n) {
    MPI_Request open[16];
    for (int i = 0; i < 16; i++) {
        src[i * n] = turn;
        CALL(Iallreduce)(src + i * n, dst + i * n, n, MPI_DOUBLE, MPI_SUM, WORLD, open + i);
    }
    CALL(Waitall)(16, open, MPI_STATUSES_IGNORE);
    expect(dst[15 * n] == (double)turn * ranks);
}

static void short_lived_team(int n) {
    MPI_Comm comm;
    CALL(Comm_dup)(WORLD, &comm);
    sum(comm, src, dst, n, MPI_SUM);
    CALL(Comm_free)(&comm);
}

static void halo_neighbours(int n) {
    for (int i = 0; i < 2 * n; i += 8) src[i] = turn;
    CALL(Neighbor_alltoall)(src, n, MPI_DOUBLE, dst, n, MPI_DOUBLE, ring);
    expect(dst[0] == turn && dst[n] == turn);
}

static void halo_messages(int n) {
    MPI_Request open[4];
    int left = (me + ranks - 1) % ranks, right = (me + 1) % ranks;
    for (int i = 0; i < 2 * n; i += 8) src[i] = turn;
    CALL(Irecv)(dst, n, MPI_DOUBLE, left, 0, WORLD, open);
    CALL(Irecv)(dst + n, n, MPI_DOUBLE, right, 1, WORLD, open + 1);
    CALL(Isend)(src, n, MPI_DOUBLE, right, 0, WORLD, open + 2);
    CALL(Isend)(src + n, n, MPI_DOUBLE, left, 1, WORLD, open + 3);
    CALL(Waitall)(4, open, MPI_STATUSES_IGNORE);
    expect(dst[0] == turn && dst[n] == turn);
}

#define HABIT(name, ...) {#name, name, {__VA_ARGS__}}
static const struct habit { const char *name; void (*call)(int); int doubles[3]; } habits[] = {
    HABIT(new_counts_allreduce, 512, 8192), HABIT(new_counts_bcast, 512, 8192),
    HABIT(new_counts_allgatherv, 64, 4096), HABIT(new_counts_alltoallv, 64, 4096),
    HABIT(new_buffers, 1), HABIT(many_teams, 1), HABIT(user_operator, 1, 8192), HABIT(minloc, 1),
    HABIT(fixed_root_bcast, 1, 512), HABIT(fixed_root_reduce, 1, 512),
    HABIT(strided_bcast, 64, 32768), HABIT(strided_alltoall, 64, 32768), HABIT(struct_allgather, 64, 32768),
    HABIT(sixteen_open, 1, 512), HABIT(short_lived_team, 1),
    HABIT(halo_neighbours, 64, 8192), HABIT(halo_messages, 64, 8192),
};

struct cell { const struct habit *habit; int n; };

static double sample(const void *work, int calls) {
    const struct cell *cell = work;
    PMPI_Barrier(WORLD);
    double begun = PMPI_Wtime();
    for (int i = 0; i < calls; i++) turn++, cell->habit->call(cell->n);
    return PMPI_Wtime() - begun;
}

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((double *)inout)[i] += ((double *)in)[i];
}

static void set_up(void) {
    src = calloc((long)MOST * ranks, sizeof(double));
    dst = calloc((long)MOST * ranks, sizeof(double));
    counts = calloc(4 * ranks, sizeof(int));
    displs = counts + ranks, back_counts = displs + ranks, back_displs = back_counts + ranks;
    MPI_Datatype runs;
    MPI_Type_vector(8, 8, 16, MPI_DOUBLE, &runs);
    MPI_Type_create_resized(runs, 0, 128 * sizeof(double), &column);
    MPI_Type_commit(&column);
    MPI_Type_create_struct(2, (int[]){3, 2}, (MPI_Aint[]){0, 24}, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &particle);
    MPI_Type_commit(&particle);
    MPI_Op_create(add, 1, &user_sum);
    for (int i = 0; i < TEAMS; i++) MPI_Comm_dup(WORLD, teams + i);
    MPI_Cart_create(WORLD, 1, &ranks, (int[]){1}, 0, &ring);
}

static int chosen(const char *name, int argc, char **argv) {
    for (int i = 2; i < argc; i++)
        if (!strncmp(argv[i], name, strlen(argv[i]))) return 1;
    return argc == 2 && strcmp(name, "halo_messages");
}

int main(int argc, char **argv) {
    start(argc, argv);
    set_up();
    for (const struct habit *habit = habits; habit < habits + sizeof habits / sizeof *habits; habit++)
        for (const int *n = habit->doubles; *n && chosen(habit->name, argc, argv); n++)
            time_cell(habit->name, *n * sizeof(double), sample, &(struct cell){habit, *n}, TEAMS, 3e-3);
    MPI_Finalize();
}
