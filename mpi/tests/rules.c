/* MPI's rules beyond the results of single calls. Usage: rules SCENARIO, on three ranks or more. */
#include "check.h"

#include <pthread.h>

enum { LARGE = 1 << 19 };
static int large[LARGE];

static int rank_sum(void) { return ranks * (ranks - 1) / 2; }

static void check_sum(MPI_Comm comm, bool blocks) {
    int sum = -1;
    MPI_Request request = MPI_REQUEST_NULL;
    if (blocks) MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm);
    else MPI_Iallreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == rank_sum());
}

/* The vector code of some hosts saturates here. */
static void small_integers_wrap(void) {
    int8_t terms[1000], sums[1000];
    memset(terms, 100, sizeof terms);
    MPI_Allreduce(terms, sums, LENGTH(terms), MPI_INT8_T, MPI_SUM, WORLD);
    for (int i = 0; i < LENGTH(sums); i++) CHECK(sums[i] == (int8_t)(100 * ranks));
}

static void odd_buffers(void) {
    int all[16], value = me;
    all[me] = me;
    MPI_Allgather(&all[me], 1, MPI_INT, all, 1, MPI_INT, WORLD);
    for (int rank = 0; rank < ranks; rank++) CHECK(all[rank] == rank);

    int falling[16], ones[16];
    for (int rank = 0; rank < ranks; rank++) falling[rank] = -rank, ones[rank] = 1;
    MPI_Allgatherv(&me, 1, MPI_INT, &all[15], ones, falling, MPI_INT, WORLD);
    for (int rank = 0; rank < ranks; rank++) CHECK(all[15 - rank] == rank);

    MPI_Aint absolute;
    MPI_Datatype type;
    MPI_Get_address(&value, &absolute);
    MPI_Type_create_hindexed(1, ones, &absolute, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(MPI_BOTTOM, 1, type, 1, WORLD);
    CHECK(*(volatile int *)&value == 1);
    MPI_Type_free(&type);

    MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, WORLD);
    MPI_Gatherv(&me, 1, MPI_INT, me ? NULL : &all[15], me ? NULL : ones, me ? NULL : falling, MPI_INT, 0, WORLD);
}

/* Each call here looks like one before it, but means something else. */
static void near_repeats(void) {
    int counts[16], places[16], mine[2] = {me, me}, all[2][40];
    for (int round = 0; round < 8; round++) {
        /* Other numbers in the same arrays, and then the same numbers with another buffer. */
        int *into = all[round % 2], each = 1 + round / 4, shift = round / 2 % 2;
        for (int rank = 0; rank < ranks; rank++) counts[rank] = rank ? each : 1, places[rank] = 2 * rank + shift + 1;
        memset(all, -1, sizeof all);
        MPI_Allgatherv(mine, counts[me], MPI_INT, into, counts, places, MPI_INT, WORLD);
        CHECK(into[shift] == -1 && all[1 - round % 2][places[0]] == -1);
        for (int rank = 0; rank < ranks; rank++) CHECK(into[places[rank] + counts[rank] - 1] == rank);
    }
    for (int round = 0; round < 6; round++) {
        int term = me, sum = 10;
        const void *inputs[] = {&term, MPI_IN_PLACE, &sum};
        MPI_Allreduce(inputs[round % 3], &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == (round % 3 ? 10 * ranks : rank_sum()));

        for (int rank = 0; rank < ranks; rank++) all[round % 2][rank] = me ? -1 : round + rank;
        MPI_Scatter(all[round % 2], 1, MPI_INT, me || round < 2 ? &term : MPI_IN_PLACE, 1, MPI_INT, 0, WORLD);
        CHECK((me || round < 2 ? term : all[round % 2][0]) == round + me);
    }
    /* The host hands out the handle of a freed type again. */
    for (int length = 1; length <= 3; length++) {
        MPI_Datatype type;
        MPI_Type_contiguous(length, MPI_INT, &type);
        MPI_Type_commit(&type);
        int data[3] = {me, me, me};
        MPI_Bcast(data, 1, type, 1, WORLD);
        CHECK(data[length - 1] == 1);
        MPI_Type_free(&type);
    }
    /* Ever new counts, around one call that comes again and again. */
    for (int count = 2; count < 1200; count++) {
        large[count - 1] = me + count;
        MPI_Bcast(large, count, MPI_INT, 0, WORLD);
        CHECK(large[count - 1] == count);
        check_sum(WORLD, count % 2);
    }
}

/* Completes two requests of the layer's and two of the host's, among null and inactive ones, by each call in turn. */
static void mixed_requests(void) {
    enum { COUNT = 7, ACTIVE = 4, TAG = 5 };
    int sum, most, received, before = (me + ranks - 1) % ranks;
    MPI_Request requests[COUNT] = {MPI_REQUEST_NULL};
    INIT(Allreduce)(&me, &most, 1, MPI_INT, MPI_MAX, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Send_init(&me, 1, MPI_INT, (me + 1) % ranks, TAG, WORLD, &requests[2]);
    INIT(Barrier)(WORLD, MPI_INFO_NULL, &requests[5]);
    MPI_Recv_init(&sum, 1, MPI_INT, 0, TAG + 1, WORLD, &requests[6]);
    for (int way = 0; way < 9; way++) {
        MPI_Status statuses[COUNT], status;
        int done = 0, indices[COUNT], count = 0, flag = 0;
        sum = most = received = -1;
        MPI_Startall(2, &requests[1]);
        MPI_Iallreduce(&me, &sum, 1, MPI_INT, MPI_SUM, WORLD, &requests[3]);
        MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, TAG, WORLD, &requests[4]);
        for (; done < ACTIVE; done += count, sched_yield()) {
            indices[0] = done + 1, count = 1;
            switch (way) {
            case 0: MPI_Wait(&requests[done + 1], statuses); break;
            case 1: MPI_Test(&requests[done + 1], &count, statuses); break;
            case 2: MPI_Waitany(COUNT, requests, indices, statuses); break;
            case 3: MPI_Testany(COUNT, requests, indices, &count, statuses); break;
            case 4: MPI_Waitsome(COUNT, requests, &count, indices, statuses); break;
            case 5: MPI_Testsome(COUNT, requests, &count, indices, statuses); break;
            case 6: MPI_Waitall(COUNT, requests, statuses), flag = 1; break;
            case 7: MPI_Testall(COUNT, requests, &flag, statuses), count = 0; break;
            default:
                MPI_Request_get_status(requests[done + 1], &count, MPI_STATUS_IGNORE);
                if (count && done + 1 == 3) CHECK(sum == rank_sum() && requests[3] != MPI_REQUEST_NULL);
                if (count) MPI_Wait(&requests[done + 1], statuses);
            }
            CHECK(count >= 0);
            for (int i = 0; i < count && !flag; i++) {
                CHECK(indices[i] >= 1 && indices[i] <= ACTIVE);
                if (indices[i] == 4) status = statuses[i];
            }
            if (flag) count = ACTIVE, status = statuses[4];
        }
        CHECK(done == ACTIVE && sum == rank_sum() && most == ranks - 1 && received == before);
        CHECK(status.MPI_SOURCE == before && status.MPI_TAG == TAG);
        CHECK(requests[1] != MPI_REQUEST_NULL && requests[3] == MPI_REQUEST_NULL && requests[4] == MPI_REQUEST_NULL);
        MPI_Waitany(COUNT, requests, indices, MPI_STATUS_IGNORE);
        MPI_Waitsome(COUNT, requests, &count, &indices[1], statuses);
        CHECK(indices[0] == MPI_UNDEFINED && count == MPI_UNDEFINED);
    }
    for (int i = 0; i < COUNT; i++)
        if (requests[i] != MPI_REQUEST_NULL) MPI_Request_free(&requests[i]);
}

/* Rank 0 sits in a call of the host's that the others join only after its collective has completed. */
static void progress_inside_the_host(void) {
    MPI_Win window;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &window);
    for (int way = 0; way < 3; way++) {
        MPI_Request request;
        MPI_Comm comm;
        for (int i = 0; i < LARGE; i++) large[i] = me + i;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Iallreduce(MPI_IN_PLACE, large, LARGE, MPI_INT, MPI_SUM, comm, &request);
        MPI_Comm_free(&comm);
        if (me > 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (way == 0) MPI_Comm_split(WORLD, 0, 0, &comm), MPI_Comm_free(&comm);
        if (way == 1) MPI_Win_fence(0, window);
        if (way == 2 && me == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        if (way == 2 && me == 1) MPI_Ssend(NULL, 0, MPI_INT, 0, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < LARGE; i++) CHECK(large[i] == rank_sum() + ranks * i);
    }
    MPI_Win_free(&window);
}

/* Rank 1 joins a collective only after a send that needs rank 0's host to advance. */
static void progress_of_the_host(void) {
    for (int polls = 0; polls < 2; polls++) {
        MPI_Request message = MPI_REQUEST_NULL, barrier;
        if (me == 0) MPI_Irecv(large, LARGE, MPI_INT, 1, 0, WORLD, &message);
        MPI_Barrier(WORLD);
        if (me == 1) MPI_Ssend(large, LARGE, MPI_INT, 0, 0, WORLD);
        if (polls) MPI_Ibarrier(WORLD, &barrier);
        else MPI_Barrier(WORLD);
        for (int is_over = !polls; !is_over; sched_yield()) MPI_Test(&barrier, &is_over, MPI_STATUS_IGNORE);
        MPI_Wait(&message, MPI_STATUS_IGNORE);
    }
}

static void persistent_calls_start_in_any_order(void) {
    int results[2];
    MPI_Request requests[2];
    INIT(Allreduce)(&me, &results[0], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    INIT(Allreduce)(&me, &results[1], 1, MPI_INT, MPI_MAX, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Start(&requests[me % 2]);
    MPI_Start(&requests[1 - me % 2]);
    MPI_Waitall(2, requests, (MPI_Status[2]){0});
    CHECK(results[0] == rank_sum() && results[1] == ranks - 1);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static int sum_at_the_end(MPI_Comm comm, int key, void *value, void *state) {
    check_sum(WORLD, true);
    return MPI_SUCCESS;
}

static void served(void) {
    small_integers_wrap();
    odd_buffers();
    near_repeats();
    mixed_requests();
    progress_inside_the_host();
    progress_of_the_host();
    persistent_calls_start_in_any_order();
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_at_the_end, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void *sum_often(void *comm) {
    for (int i = 0; i < 300; i++) check_sum(*(MPI_Comm *)comm, i % 2);
    return NULL;
}

static void threads(void) {
    MPI_Comm comms[3];
    pthread_t workers[LENGTH(comms)];
    for (int i = 0; i < LENGTH(comms); i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < LENGTH(comms); i++) CHECK(!pthread_create(&workers[i], NULL, sum_often, &comms[i]));
    for (int i = 0; i < LENGTH(comms); i++) pthread_join(workers[i], NULL);
    progress_inside_the_host();
}

static int raised;
static void note_error(MPI_Comm *comm, int *code, ...) { raised = *code; }

static void errors(void) {
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Status status;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, "ocean");
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    CHECK(MPI_Bcast(large, 1, MPI_INT, ranks, comm) == MPI_ERR_ROOT && raised == MPI_ERR_ROOT);
    CHECK(MPI_Bcast(large, -1, MPI_INT, 0, comm) == MPI_ERR_COUNT && raised == MPI_ERR_COUNT);
    CHECK(MPI_Bcast(large, 1, MPI_DATATYPE_NULL, 0, comm) == MPI_ERR_TYPE && raised == MPI_ERR_TYPE);
    CHECK(MPI_Allreduce(large, NULL, 1, MPI_INT, MPI_SUM, comm) == MPI_ERR_BUFFER && raised == MPI_ERR_BUFFER);
    check_sum(comm, true);
    /* The mistake may show at the start or in the wait. */
    int code = MPI_Iallreduce(MPI_IN_PLACE, large, 4, MPI_INT, me == 1 ? MPI_MAX : MPI_SUM, comm, &request);
    if (code == MPI_SUCCESS) CHECK(MPI_Waitall(1, &request, &status) == MPI_ERR_IN_STATUS && (code = status.MPI_ERROR));
    CHECK(code != MPI_SUCCESS && raised == code && request == MPI_REQUEST_NULL);
    MPI_Comm_free(&comm);
    check_sum(WORLD, true);
}

/* Run with ALLHANDS_MAX_TEAMS=16. Rank 0 runs out of channels before the others do. */
static void crowd(void) {
    MPI_Comm alone[3], comms[10];
    MPI_Request request;
    for (int i = 0; i < LENGTH(alone) && me == 0; i++) MPI_Comm_dup(MPI_COMM_SELF, &alone[i]), MPI_Barrier(alone[i]);
    for (int i = 0; i < LENGTH(comms); i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        check_sum(comms[i], false);
        check_sum(comms[i], true);
    }
    INIT(Barrier)(WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    for (int i = 0; i < LENGTH(comms); i++) MPI_Comm_free(&comms[i]);
}

/* Run with ALLHANDS_MAX_TEAMS=16: freed channels come back. */
static void turnover(void) {
    for (int i = 0; i < 24; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        check_sum(comm, true);
        check_sum(comm, false);
        MPI_Comm_free(&comm);
    }
}

static void neighbours(void) {
    MPI_Comm ring;
    int seen[2];
    MPI_Cart_create(WORLD, 1, &ranks, &(int){1}, 0, &ring);
    MPI_Neighbor_allgather(&me, 1, MPI_INT, seen, 1, MPI_INT, ring);
    CHECK(seen[0] == (me + ranks - 1) % ranks && seen[1] == (me + 1) % ranks);
    check_sum(ring, true);
}

static void spawn(char *program) {
    MPI_Comm other, merged;
    MPI_Comm_get_parent(&other);
    bool is_child = other != MPI_COMM_NULL;
    if (!is_child) MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, is_child, &merged);
    int size, count = 1;
    MPI_Comm_size(merged, &size);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, merged);
    CHECK(count == size && size > ranks);
    check_sum(WORLD, true);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv) {
    const char *name = argc == 2 ? argv[1] : "";
    int wanted = strcmp(name, "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, level;
    MPI_Init_thread(&argc, &argv, wanted, &level);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
    CHECK(level >= wanted && ranks <= 16);
    if (!strcmp(name, "served")) served();
    else if (!strcmp(name, "threads")) threads();
    else if (!strcmp(name, "errors")) errors();
    else if (!strcmp(name, "crowd")) crowd();
    else if (!strcmp(name, "turnover")) turnover();
    else if (!strcmp(name, "neighbours")) neighbours();
    else if (!strcmp(name, "spawn")) spawn(argv[0]);
    else CHECK(!"the scenario is known");
    return MPI_Finalize();
}
