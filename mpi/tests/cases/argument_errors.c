/* ranks=2
 * A mistake in one rank's arguments gets the class that MPI names and a message that names the call. The call never
 * happened, so the communicator stays in step.
 * says: ^allhands: MPI_Allreduce: the send buffer is null
 * says: ^allhands: MPI_Iallgather: MPI_IN_PLACE is not allowed as this rank's receive buffer
 * says: ^allhands: MPI_Alltoallw_init: a count is -1
 * says: ^allhands: MPI_Gather: this rank sends itself 4 bytes but expects 8
 * says: ALLHANDS_PASS=gather leaves it to your MPI
 * says: passed on 0$
 */
#include "forms.h"

#define REFUSED(error_class, ...) CHECK(class_of(CALL(form, __VA_ARGS__, WORLD)) == error_class)

static void make_mistakes(enum form form) {
    int in[4] = {0}, out[4];
    const int ones[] = {1, 1}, places[] = {0, 1}, bytes[] = {0, 4}, negative[] = {1, -1};
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT};
    MPI_Datatype spaced, uncommitted;
    MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);

    REFUSED(MPI_ERR_BUFFER, Allreduce, allreduce, NULL, out, 1, MPI_INT, MPI_SUM);
    REFUSED(MPI_ERR_BUFFER, Allreduce, allreduce, in, NULL, 1, MPI_INT, MPI_SUM);
    REFUSED(MPI_ERR_BUFFER, Allreduce, allreduce, in, NULL, 1, MPI_DOUBLE_INT, MPI_MINLOC);
    REFUSED(MPI_ERR_BUFFER, Allgather, allgather, NULL, 1, MPI_INT, out, 1, MPI_INT);
    REFUSED(MPI_ERR_BUFFER, Bcast, bcast, NULL, 1, spaced, 0);
    REFUSED(MPI_ERR_BUFFER, Alltoallv, alltoallv, NULL, ones, places, MPI_INT, out, ones, places, MPI_INT);
    REFUSED(MPI_ERR_BUFFER, Alltoallw, alltoallw, in, ones, bytes, ints, NULL, ones, bytes, ints);

    REFUSED(MPI_ERR_BUFFER, Allreduce, allreduce, in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM);
    REFUSED(MPI_ERR_BUFFER, Scan, scan, MPI_IN_PLACE, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM);
    REFUSED(MPI_ERR_BUFFER, Reduce, reduce, MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, 0);
    REFUSED(MPI_ERR_BUFFER, Bcast, bcast, MPI_IN_PLACE, 1, MPI_INT, 0);
    REFUSED(MPI_ERR_BUFFER, Allgather, allgather, in, 1, MPI_INT, MPI_IN_PLACE, 1, MPI_INT);
    REFUSED(MPI_ERR_BUFFER, Allgatherv, allgatherv, in, 1, MPI_INT, MPI_IN_PLACE, ones, places, MPI_INT);
    REFUSED(MPI_ERR_BUFFER, Scatter, scatter, MPI_IN_PLACE, 1, MPI_INT, out, 1, MPI_INT, 1);

    REFUSED(MPI_ERR_COUNT, Bcast, bcast, out, -1, MPI_BYTE, 0);
    REFUSED(MPI_ERR_COUNT, Allreduce, allreduce, in, out, -1, MPI_INT, MPI_SUM);
    REFUSED(MPI_ERR_COUNT, Reduce_scatter, reduce_scatter, in, out, negative, MPI_CHAR, MPI_SUM);
    REFUSED(MPI_ERR_COUNT, Alltoallv, alltoallv, in, negative, places, MPI_BYTE, out, negative, places, MPI_BYTE);
    REFUSED(MPI_ERR_COUNT, Alltoallw, alltoallw, in, negative, bytes, ints, out, ones, bytes, ints);
    REFUSED(MPI_ERR_COUNT, Gather, gather, in, 1, MPI_INT, out, 2, MPI_INT, 1);
    REFUSED(MPI_ERR_TRUNCATE, Gather, gather, in, 2, MPI_INT, out, 1, MPI_INT, 1);

    REFUSED(MPI_ERR_ROOT, Bcast, bcast, out, 1, MPI_INT, 2);
    REFUSED(MPI_ERR_ROOT, Reduce, reduce, in, out, 1, MPI_INT, MPI_SUM, MPI_ROOT);
    REFUSED(MPI_ERR_TYPE, Bcast, bcast, out, 1, MPI_DATATYPE_NULL, 0);
    REFUSED(MPI_ERR_TYPE, Bcast, bcast, out, 1, uncommitted, 0);
    REFUSED(MPI_ERR_ARG, Gatherv, gatherv, in, 1, MPI_INT, out, NULL, places, MPI_INT, 1);
    MPI_Type_free(&spaced);
    MPI_Type_free(&uncommitted);
}

int main(void) {
    start_mpi();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (enum form form = 0; form < FORMS; form++) {
        snprintf(context, sizeof context, "Form %d.", form);
        if (me == 1) make_mistakes(form);
        int sum;
        CHECK(CALL(form, Allreduce, allreduce, &me, &sum, 1, MPI_INT, MPI_SUM, WORLD) == MPI_SUCCESS && sum == 1);
    }
    return MPI_Finalize();
}
