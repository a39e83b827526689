/* Prints the milliseconds that a preloaded layer spends in MPI_Init and in MPI_Finalize, on the slowest rank.
 *
 * The MPI's own start varies by more than the layer adds, so this program stands between the two and takes it out. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>

static double begun, in_init;
static int has_host_started;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void begin(void) {
    PMPI_Barrier(MPI_COMM_WORLD);
    begun = now();
}

static int report(MPI_Comm comm __attribute__((unused)), int key __attribute__((unused)),
                  void *value __attribute__((unused)), void *state __attribute__((unused))) {
    double spent[] = {in_init, now() - begun}, most[2];
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Reduce(spent, most, 2, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%.3f %.3f\n", most[0] * 1e3, most[1] * 1e3);
    return MPI_SUCCESS;
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, the oldest last: so this one follows the layer's end. */
static int host_started(int code) {
    int key;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, report, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    has_host_started = 1;
    begin();
    return code;
}

int PMPI_Init(int *argc, char ***argv) {
    in_init = now() - begun;
    __typeof__(PMPI_Init) *host = dlsym(RTLD_NEXT, "PMPI_Init");
    return host_started(host(argc, argv));
}

int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    in_init = now() - begun;
    __typeof__(PMPI_Init_thread) *host = dlsym(RTLD_NEXT, "PMPI_Init_thread");
    return host_started(host(argc, argv, required, provided));
}

int main(void) {
    begun = now();
    MPI_Init(NULL, NULL);
    if (!has_host_started) {
        fputs("init: no layer called this program's PMPI_Init\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    in_init += now() - begun;
    MPI_Barrier(MPI_COMM_WORLD);
    begin();
    MPI_Finalize();
}
