/* ranks=2 ALLHANDS_COMPARE=1 ALLHANDS_PASS=scan
 * The layer and the host take turns on each kind and size of blocking call, and the results stay right. Rank 1 is
 * 20 ms late for every barrier, which counts for neither side. A call that one rank gets wrong keeps its turn.
 * says: ^allhands: compared 363 calls
 * says: ^allhands: barrier +0 +20 +[0-9]{1,4}\.[0-9]+ +[0-9]{1,4}\.[0-9]+ +[^( ]
 * says: ^allhands: allreduce +4 +300 +[0-9.]+ +[0-9.]+ +[^( ]
 * says: ^allhands: bcast +4KiB +3 .*too few calls
 * says: ^allhands: gatherv +4KiB +40 +[0-9.]+ +[0-9.]+ +[^( ]
 * says: ^allhands: not compared: 1 calls
 * says: ^allhands: the compared calls took [0-9.]+% of the job's
 * says: ALLHANDS_PASS=.*scan
 * says: ^allhands: passed on 18[12]: it was the host's turn
 */
#include "../check.h"

#include <unistd.h>

enum { LONG = 1024 };

int main(void) {
    start_mpi();
    static int sent[LONG], received[LONG + 1];
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 20; round++) {
        if (me == 1) usleep(20000);
        MPI_Barrier(WORLD);
    }
    for (int round = 0, sum; round < 300; round++) {
        if (me == 1 && round < 4) CHECK(MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_OP_NULL, WORLD) != MPI_SUCCESS);
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == 2 * round);
    }
    for (int round = 0; round < 40; round++) {
        sent[LONG - 1] = round;
        MPI_Gatherv(sent, me ? LONG : 1, MPI_INT, received, (int[]){1, LONG}, (int[]){0, 1}, MPI_INT, 0, WORLD);
        CHECK(me || received[LONG] == round);
    }
    for (int round = 0; round < 3; round++) MPI_Bcast(sent, LONG, MPI_INT, 0, WORLD);
    MPI_Scan(sent, received, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
