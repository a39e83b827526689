/* ranks=2 hosts=5 fails
 * A rank that waits in MPI_Finalize is not reported as having ended.
 * says: rank 1.* finalized without making
 * never says: ^allhands: .*has ended
 */
#include "../check.h"

int main(void) {
    start_mpi();
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    if (me == 0) MPI_Barrier(comm);
    return MPI_Finalize();
}
