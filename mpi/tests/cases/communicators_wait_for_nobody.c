/* Communicators of the same ranks are told apart, whatever made them and in whatever order ranks first use them.
 * Neither their first calls nor the making of a persistent call wait where the host does not.
 */
#include "../check.h"

enum { MOST = 16 };

/* Each has the world's ranks in the world's order. */
static int make_all(MPI_Comm made[MOST]) {
    int count = 0;
    MPI_Comm some, between;
    MPI_Group group;
    MPI_Request request;
    MPI_Comm_group(WORLD, &group);
    MPI_Comm_dup(WORLD, &made[count++]);
    MPI_Comm_dup(made[0], &made[count++]);
    MPI_Comm_idup(made[1], &made[count++], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    /* It counts on the rank that gets nothing, too. */
    MPI_Comm_split(WORLD, me ? 0 : MPI_UNDEFINED, 0, &some);
    MPI_Comm_split(WORLD, 0, 0, &made[count++]);
    MPI_Comm_dup(made[3], &made[count++]);
    MPI_Comm_create(WORLD, group, &made[count++]);
    for (int twice = 0; twice < 2; twice++) MPI_Comm_create_group(WORLD, group, 7, &made[count++]);
    MPI_Cart_create(WORLD, 1, &ranks, &(int){0}, 0, &made[count++]);
    for (int twice = 0; twice < 2; twice++) {
        MPI_Intercomm_create(me ? some : MPI_COMM_SELF, 0, WORLD, me ? 0 : 1, 3, &between);
        MPI_Intercomm_merge(between, me != 0, &made[count++]);
        MPI_Comm_free(&between);
    }
    MPI_Group_free(&group);
    if (me) MPI_Comm_free(&some);
    return count;
}

static void first_calls_in_any_order(void) {
    MPI_Comm comms[MOST];
    MPI_Request requests[MOST];
    int count = make_all(comms), sums[MOST];
    for (int turn = 0; turn < count; turn++) {
        int i = me % 2 ? count - 1 - turn : turn;
        sums[i] = i;
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, comms[i], &requests[i]);
        MPI_Comm_free(&comms[i]);
    }
    MPI_Waitall(count, requests, (MPI_Status[MOST]){0});
    for (int i = 0; i < count; i++) CHECK(sums[i] == i * ranks);
}

/* The other ranks make their call only once rank 0 has left its own. */
static void await_first_rank(void) {
    if (me != 0) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void release_other_ranks(void) {
    for (int rank = 1; rank < ranks && me == 0; rank++) MPI_Send(NULL, 0, MPI_INT, rank, 0, WORLD);
}

static void eager_bcast(MPI_Comm comm) {
    int value = me ? 0 : 42;
    await_first_rank();
    MPI_Bcast(&value, 1, MPI_INT, 0, comm);
    release_other_ranks();
    CHECK(value == 42);
}

static void local_persistent_call(void) {
    int one = 1, sum = -1;
    MPI_Request request;
    await_first_rank();
    INIT(Allreduce)(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    release_other_ranks();
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == ranks);
    MPI_Request_free(&request);
}

/* Only rank 0 ever names this communicator in a collective. */
static void refused_first_call(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (me == 0) CHECK(MPI_Bcast(&me, 1, MPI_INT, ranks, comm) != MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

int main(void) {
    start_mpi();
    MPI_Comm comms[MOST];
    eager_bcast(WORLD);
    for (int i = make_all(comms) - 1; i >= 0; i--) eager_bcast(comms[i]);
    first_calls_in_any_order();
    local_persistent_call();
    refused_first_call();
    return MPI_Finalize();
}
