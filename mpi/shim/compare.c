/* What ALLHANDS_COMPARE needs of the host: a clock that all ranks share, and an exchange at the end. */
#include "routing.h"

#include <stdlib.h>
#include <time.h>

/* The round trips between rank 0 and another node, of which the quickest sets that node's clock. */
enum { ROUND_TRIPS = 32 };

int64_t host_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Cristian's method: rank 0 read its clock about half way through a round trip. */
static int64_t ask_first_rank(MPI_Comm leaders) {
    int64_t offset = 0, quickest = INT64_MAX;
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        int64_t theirs, asked = host_now();
        PMPI_Sendrecv(NULL, 0, MPI_BYTE, 0, 0, &theirs, 1, MPI_INT64_T, 0, 0, leaders, MPI_STATUS_IGNORE);
        int64_t took = host_now() - asked;
        if (took < quickest) quickest = took, offset = theirs - (asked + took / 2);
    }
    return offset;
}

static void answer_other_nodes(MPI_Comm leaders) {
    for (int leader = 1; leader < host_groups((handle)leaders).size; leader++)
        for (int trip = 0; trip < ROUND_TRIPS; trip++) {
            PMPI_Recv(NULL, 0, MPI_BYTE, leader, 0, leaders, MPI_STATUS_IGNORE);
            PMPI_Send(&(int64_t){host_now()}, 1, MPI_INT64_T, leader, 0, leaders);
        }
}

int64_t host_clock_offset(void) {
    MPI_Comm node, leaders;
    int64_t offset = 0;
    PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    PMPI_Comm_split(MPI_COMM_WORLD, host_groups((handle)node).rank == 0 ? 0 : MPI_UNDEFINED, 0, &leaders);
    if (leaders != MPI_COMM_NULL) {
        if (host_groups((handle)leaders).rank == 0) answer_other_nodes(leaders);
        else offset = ask_first_rank(leaders);
        PMPI_Comm_free(&leaders);
    }
    PMPI_Bcast(&offset, 1, MPI_INT64_T, 0, node);
    PMPI_Comm_free(&node);
    return offset;
}

void host_exchange_counts(const int *sent, int *received) {
    PMPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD);
}

void host_exchange(const void *sent, const int *sent_counts, void *received, const int *received_counts) {
    int ranks = host_groups((handle)MPI_COMM_WORLD).size;
    int *sent_starts = calloc(2 * ranks, sizeof(int)), *received_starts = sent_starts + ranks;
    if (!sent_starts) PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
    for (int rank = 1; rank < ranks; rank++) {
        sent_starts[rank] = sent_starts[rank - 1] + sent_counts[rank - 1];
        received_starts[rank] = received_starts[rank - 1] + received_counts[rank - 1];
    }
    PMPI_Alltoallv(sent, sent_counts, sent_starts, MPI_BYTE, received, received_counts, received_starts, MPI_BYTE,
                   MPI_COMM_WORLD);
    free(sent_starts);
}
