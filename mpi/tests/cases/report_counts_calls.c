/* ranks=2 ALLHANDS_PASS=MPI_Neighbor_allgather
 * The report counts each start of a persistent call, and says why a call was passed on.
 * says: ^allhands: handled 3 collectives, passed on 1$
 * says: ^allhands: passed on 1: ALLHANDS_PASS
 */
#include "../check.h"

int main(void) {
    start_mpi();
    MPI_Comm ring;
    MPI_Request request;
    int neighbours[2];
    MPI_Cart_create(WORLD, 1, &ranks, &(int){1}, 0, &ring);
    MPI_Barrier(ring);
    INIT(Barrier)(ring, MPI_INFO_NULL, &request);
    for (int run = 0; run < 2; run++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    MPI_Neighbor_allgather(&me, 1, MPI_INT, neighbours, 1, MPI_INT, ring);
    CHECK(neighbours[0] == 1 - me);
    MPI_Comm_free(&ring);
    return MPI_Finalize();
}
