/* ranks=3
 * A communicator has its own ranks, whichever one had its handle before and however that one was freed.
 * says: ^allhands: handled [1-9]
 * says: passed on [0-9]+: the communicator was being freed
 */
#include "../check.h"

typedef int destructor(MPI_Comm *);

static void check_size(MPI_Comm comm) {
    int size, count = 1;
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
    CHECK(count == size);
}

static int on_delete(MPI_Comm comm, int key, void *value, void *state) {
    check_size(comm);
    return MPI_SUCCESS;
}

static MPI_Comm copy_of(MPI_Comm comm, int way) {
    MPI_Comm copy;
    MPI_Request request = MPI_REQUEST_NULL;
    if (way == 0) MPI_Comm_dup(comm, &copy);
    if (way == 1) MPI_Comm_idup(comm, &copy, &request);
    if (way == 2) PMPI_Comm_dup(comm, &copy);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return copy;
}

int main(void) {
    start_mpi();
    int inherited, late;
    MPI_Comm alone, everyone = copy_of(WORLD, 0);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, on_delete, &inherited, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &late, NULL);
    MPI_Comm_split(WORLD, me, 0, &alone);
    MPI_Comm_set_attr(alone, inherited, NULL);

    destructor *const destructors[] = {MPI_Comm_free, PMPI_Comm_free};
    for (int round = 0; round < 2 * 2 * 2 * 3; round++) {
        sprintf(context, "round %d", round);
        MPI_Comm first = copy_of(alone, round % 2);
        MPI_Comm_set_attr(first, late, NULL);
        if (round / 2 % 2) check_size(first);
        destructors[round / 4 % 2](&first);
        MPI_Comm second = copy_of(WORLD, round / 8);
        check_size(second);
        MPI_Comm_free(&second);
    }

    /* The callback's attribute is older than the layer's on rank 0, and newer on the others. */
    if (me == 0) MPI_Comm_set_attr(everyone, inherited, NULL);
    MPI_Comm uneven = copy_of(everyone, 0);
    if (me != 0) MPI_Comm_set_attr(uneven, late, NULL);
    check_size(uneven);
    MPI_Comm_free(&uneven);
    if (me != 0) MPI_Comm_set_attr(everyone, late, NULL);
    MPI_Comm_free(&everyone);
    MPI_Comm_free(&alone);
    return MPI_Finalize();
}
