/* Times each MPI collective in a loop that repeats one call, as pairs.h describes. Results are checked before and after.
 *
 * Usage: collbench PAIRS FIRST_BYTES MAX_BYTES [COLLECTIVE...]
 * The bytes are one rank's block, and each size is eight times the one before.
 *
 * Blocks up to SMALL run back to back, and rooted calls rotate their root so that each
 * call depends on the one before. Larger blocks are used as an application would use them:
 * rewritten before every call, and the result read within the timed region. */
#include "pairs.h"
#include <string.h>

enum { SMALL = 4096 };
enum { BARRIER, BCAST, REDUCE, ALLREDUCE, IALLREDUCE, GATHER, SCATTER, ALLGATHER,
       IALLGATHERV, ALLTOALL, REDUCE_SCATTER, COLLECTIVES };
static const char *names[] = {"barrier", "bcast", "reduce", "allreduce", "iallreduce", "gather",
    "scatter", "allgather", "iallgatherv", "alltoall", "reduce_scatter"};

static int *counts, *displs;
static double *src, *dst;

static double value(int rank, long i, int round) { return rank * 7 + i % 1021 + round % 13; }

static double sum(long i, int round) {
    double total = 0;
    for (int r = 0; r < ranks; r++) total += value(r, i, round);
    return total;
}

static void fill(int coll, int n, int round) {
    long len = coll == SCATTER || coll == ALLTOALL || coll == REDUCE_SCATTER ? (long)n * ranks : n;
    for (long i = 0; i < len; i++) src[i] = value(me, i, round);
}

static void call(int coll, int n, int root) {
    MPI_Request request;
    switch (coll) {
    case BARRIER: CALL(Barrier)(WORLD); break;
    case BCAST: CALL(Bcast)(me == root ? src : dst, n, MPI_DOUBLE, root, WORLD); break;
    case REDUCE: CALL(Reduce)(src, dst, n, MPI_DOUBLE, MPI_SUM, root, WORLD); break;
    case ALLREDUCE: CALL(Allreduce)(src, dst, n, MPI_DOUBLE, MPI_SUM, WORLD); break;
    case GATHER: CALL(Gather)(src, n, MPI_DOUBLE, dst, n, MPI_DOUBLE, root, WORLD); break;
    case SCATTER: CALL(Scatter)(src, n, MPI_DOUBLE, dst, n, MPI_DOUBLE, root, WORLD); break;
    case ALLGATHER: CALL(Allgather)(src, n, MPI_DOUBLE, dst, n, MPI_DOUBLE, WORLD); break;
    case ALLTOALL: CALL(Alltoall)(src, n, MPI_DOUBLE, dst, n, MPI_DOUBLE, WORLD); break;
    case REDUCE_SCATTER: CALL(Reduce_scatter_block)(src, dst, n, MPI_DOUBLE, MPI_SUM, WORLD); break;
    case IALLREDUCE:
        CALL(Iallreduce)(src, dst, n, MPI_DOUBLE, MPI_SUM, WORLD, &request);
        CALL(Wait)(&request, MPI_STATUS_IGNORE);
        break;
    case IALLGATHERV:
        CALL(Iallgatherv)(src, n, MPI_DOUBLE, dst, counts, displs, MPI_DOUBLE, WORLD, &request);
        CALL(Wait)(&request, MPI_STATUS_IGNORE);
        break;
    }
}

static long result_length(int coll, int n, int root) {
    switch (coll) {
    case BARRIER: return 0;
    case BCAST: return me == root ? 0 : n;
    case REDUCE: return me == root ? n : 0;
    case GATHER: return me == root ? (long)n * ranks : 0;
    case ALLGATHER: case IALLGATHERV: case ALLTOALL: return (long)n * ranks;
    default: return n;
    }
}

static double expected(int coll, int n, int root, long i, int round) {
    switch (coll) {
    case BCAST: return value(root, i, round);
    case SCATTER: return value(root, (long)me * n + i, round);
    case GATHER: case ALLGATHER: case IALLGATHERV: return value(i / n, i % n, round);
    case ALLTOALL: return value(i / n, (long)me * n + i % n, round);
    case REDUCE_SCATTER: return sum((long)me * n + i, round);
    default: return sum(i, round);
    }
}

static void verify(int coll, int n) {
    for (int root = 0; root < ranks; root++) {
        fill(coll, n, root + 1);
        memset(dst, 0xff, sizeof(double) * n * ranks);
        call(coll, n, root);
        for (long i = 0; i < result_length(coll, n, root); i++)
            if (dst[i] != expected(coll, n, root, i, root + 1)) {
                fprintf(stderr, "WRONG: %s, %d doubles, rank %d, element %ld\n", names[coll], n, me, i);
                MPI_Abort(WORLD, 1);
            }
    }
}

static void read_result(int coll, int n) {
    const volatile double *result = dst;
    for (long i = 0, length = result_length(coll, n, 0); i < length; i += 8) (void)result[i];
}

struct cell { int coll, n; };

static double sample(const void *work, int calls) {
    const struct cell *cell = work;
    int coll = cell->coll, n = cell->n;
    double spent = 0;
    if (n * sizeof(double) <= SMALL) {
        PMPI_Barrier(WORLD);
        double begun = PMPI_Wtime();
        for (int i = 0; i < calls; i++) { src[0] = i; call(coll, n, i % ranks); }
        return PMPI_Wtime() - begun;
    }
    for (int i = 0; i < calls; i++) {
        fill(coll, n, i);
        PMPI_Barrier(WORLD);
        double begun = PMPI_Wtime();
        call(coll, n, 0);
        read_result(coll, n);
        spent += PMPI_Wtime() - begun;
    }
    return spent;
}

static void measure(int coll, int n) {
    for (layered = 0; layered < 2; layered++) verify(coll, n);
    time_cell(names[coll], coll == BARRIER ? 0 : n * sizeof(double), sample, &(struct cell){coll, n}, 4, 1e-3);
    layered = 1;
    verify(coll, n);
}

static int chosen(int coll, int argc, char **argv) {
    for (int i = 4; i < argc; i++)
        if (!strcmp(argv[i], names[coll])) return 1;
    return argc <= 4;
}

int main(int argc, char **argv) {
    start(argc, argv);
    long first_bytes = argc > 3 ? atol(argv[2]) : 0, max_bytes = argc > 3 ? atol(argv[3]) : 0;
    if (first_bytes < 8 || first_bytes > max_bytes)
        fail("usage: collbench PAIRS FIRST_BYTES MAX_BYTES [COLLECTIVE...], with 8 <= FIRST_BYTES <= MAX_BYTES");
    src = malloc(max_bytes * ranks);
    dst = malloc(max_bytes * ranks);
    counts = malloc(sizeof(int) * ranks);
    displs = malloc(sizeof(int) * ranks);
    for (int coll = 0; coll < COLLECTIVES; coll++) {
        if (!chosen(coll, argc, argv)) continue;
        for (long bytes = first_bytes; bytes <= (coll == BARRIER ? first_bytes : max_bytes); bytes *= 8) {
            int n = bytes / sizeof(double);
            for (int r = 0; r < ranks; r++) { counts[r] = n; displs[r] = r * n; }
            measure(coll, n);
        }
    }
    MPI_Finalize();
}
