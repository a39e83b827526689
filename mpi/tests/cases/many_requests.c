/* ranks=2 hosts=5
 * Thousands of requests may be open at once, and be completed in any order and by any call.
 * says: ^allhands: handled 20000 collectives, passed on 0$
 */
#include "../check.h"

enum { COUNT = 5000, WAYS = 4 };

static int sums[COUNT], indices[COUNT];
static MPI_Request requests[COUNT];
static MPI_Status statuses[COUNT];

int main(void) {
    start_mpi();
    for (int way = 0; way < WAYS; way++) {
        bool is_persistent = way % 2;
        for (int i = 0; i < COUNT; i++) {
            sums[i] = i + way;
            if (is_persistent) INIT(Allreduce)(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[i]);
            else MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
        }
        if (is_persistent) MPI_Startall(COUNT, requests);
        for (int i = 0; i < COUNT && way < 2; i++) MPI_Wait(&requests[me ? i : COUNT - 1 - i], MPI_STATUS_IGNORE);
        for (int done = 0; way == 2 && done != MPI_UNDEFINED;) MPI_Waitsome(COUNT, requests, &done, indices, statuses);
        for (int is_over = 0; way == 3 && !is_over; sched_yield()) MPI_Testall(COUNT, requests, &is_over, statuses);
        for (int i = 0; i < COUNT; i++) {
            CHECK(sums[i] == (i + way) * ranks);
            if (is_persistent) MPI_Request_free(&requests[i]);
        }
    }
    return MPI_Finalize();
}
