/* Times one piece of work through MPI_ (a preloaded layer, if there is one) and through PMPI_ (the MPI itself).
 *
 * The two take turns within one process, because a virtual machine's cores move, and with them the cost of passing a
 * cache line, by a factor of five or more from one second to the next. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define CALL(name) (layered ? MPI_##name : PMPI_##name)
enum { MAX_PAIRS = 1001, MAX_CALLS = 4000 };

static int layered, me, ranks, pairs;

/* This rank's seconds for `calls` calls. */
typedef double Sample(const void *work, int calls);

static void fail(const char *message) {
    fprintf(stderr, "rank %d: %s\n", me, message);
    MPI_Abort(WORLD, 1);
}

/* The first argument is the number of pairs of samples for each cell. */
static void start(int argc, char **argv) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
    pairs = argc > 1 ? atoi(argv[1]) : 0;
    if (pairs < 1 || pairs > MAX_PAIRS) fail("the first argument is the number of pairs of samples, from 1 to 1001");
}

static int ascending(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double median(double *values) {
    qsort(values, pairs, sizeof *values, ascending);
    return values[pairs / 2];
}

/* The seconds of one call, on the slowest rank. */
static double per_call(Sample *sample, const void *work, int calls) {
    double seconds = sample(work, calls);
    PMPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds / calls;
}

/* Prints "name,bytes,layer's microseconds,MPI's microseconds,speed-up". Each side first warms up with `warming` calls,
 * and a sample then has as many calls as fit in `budget` seconds. */
static void time_cell(const char *name, long bytes, Sample *sample, const void *work, int warming, double budget) {
    double seconds[2][MAX_PAIRS], speedups[MAX_PAIRS];
    int calls[2];
    for (layered = 0; layered < 2; layered++) {
        per_call(sample, work, warming);
        double fit = budget / per_call(sample, work, 4);
        calls[layered] = fit < 2 ? 2 : fit > MAX_CALLS ? MAX_CALLS : fit;
    }
    for (int pair = 0; pair < pairs; pair++) {
        for (int turn = 0; turn < 2; turn++) {
            layered = (pair + turn) % 2;
            seconds[layered][pair] = per_call(sample, work, calls[layered]);
        }
        speedups[pair] = seconds[0][pair] / seconds[1][pair];
    }
    if (me == 0)
        printf("%s,%ld,%.3f,%.3f,%.3f\n", name, bytes, median(seconds[1]) * 1e6, median(seconds[0]) * 1e6, median(speedups));
}
