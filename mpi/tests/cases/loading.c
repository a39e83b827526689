/* A plain program, and with -DTOOL a profiling tool, for loading.sh. */
#include "../check.h"

#ifdef TOOL
static int waits;

int MPI_Init(int *argc, char ***argv) {
    waits = 100;
    return PMPI_Init(argc, argv);
}

/* It does not wrap MPI_Iallreduce, so this gets one of the layer's requests. */
int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    waits++;
    return PMPI_Wait(request, status);
}

int MPI_Finalize(void) {
    fprintf(stderr, "the tool counted to %d\n", waits);
    return PMPI_Finalize();
}
#else
int main(int argc, char **argv) {
    (getenv("PAST_THE_LAYER") ? PMPI_Init : MPI_Init)(&argc, &argv);
    MPI_Comm comm;
    MPI_Request request;
    int one = 1, sum = 0;
    MPI_Comm_size(WORLD, &ranks);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == ranks);
    /* A child inherits the layer, and gets no MPI with it. */
    CHECK(getenv("WITHOUT_CHILD") || system("LD_BIND_NOW=1 LD_LIBRARY_PATH= grep -c 'libmpi' /proc/self/maps | grep -qx 0") == 0);
    return MPI_Finalize();
}
#endif
