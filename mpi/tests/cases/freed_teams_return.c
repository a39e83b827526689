/* ranks=2 hosts=5 ALLHANDS_MAX_TEAMS=16
 * Freed communicators give back their channels, even while a call stays open on another one.
 * says: ^allhands: handled 201 collectives, passed on 0$
 */
#include "../check.h"

int main(void) {
    start_mpi();
    MPI_Comm parent;
    MPI_Request barrier;
    MPI_Comm_dup(WORLD, &parent);
    if (me == 0) MPI_Ibarrier(WORLD, &barrier);
    for (int round = 0; round < 200; round++) {
        MPI_Comm comm;
        int sum = 0;
        MPI_Comm_dup(parent, &comm);
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK(sum == round * ranks);
        MPI_Comm_free(&comm);
    }
    if (me != 0) MPI_Ibarrier(WORLD, &barrier);
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
