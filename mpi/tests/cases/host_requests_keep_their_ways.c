/* ranks=2
 * Beside an unfinished collective, the host's messages and requests complete and fail as they do without the layer. */
#include "../check.h"

enum { FILE_BYTES = 1 << 20, WAYS = 4 };

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

/* The world's handler is fatal, so an error that is raised there ends the job. */
static void errors_stay_on_their_communicator(void) {
    MPI_Comm lenient;
    MPI_Request barrier;
    int message[4] = {0};
    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    if (me == 0) {
        MPI_Ibarrier(WORLD, &barrier);
        CHECK(class_of(MPI_Recv(message, 2, MPI_INT, 1, 0, lenient, MPI_STATUS_IGNORE)) == MPI_ERR_TRUNCATE);
        /* No message with this tag ever comes. */
        CHECK(class_of(MPI_Recv(message, -1, MPI_INT, 1, 9, lenient, MPI_STATUS_IGNORE)) == MPI_ERR_COUNT);
        int code = MPI_Sendrecv(&me, 1, MPI_INT, 1, 1, message, 1, MPI_INT, ranks, 9, lenient, MPI_STATUS_IGNORE);
        CHECK(class_of(code) == MPI_ERR_RANK);
        code = MPI_Sendrecv(NULL, 0, MPI_INT, 1, 1, message, 2, MPI_INT, 1, 0, lenient, MPI_STATUS_IGNORE);
        CHECK(class_of(code) == MPI_ERR_TRUNCATE);
        MPI_Send(NULL, 0, MPI_INT, 1, 2, lenient);
    } else {
        for (int twice = 0; twice < 2; twice++) MPI_Send(message, 4, MPI_INT, 0, 0, lenient);
        /* The message of the call that was refused would be too long for this. */
        for (int tag = 1; tag <= 2; tag++) CHECK(MPI_Recv(NULL, 0, MPI_INT, 0, tag, lenient, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        MPI_Ibarrier(WORLD, &barrier);
    }
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    MPI_Comm_free(&lenient);
}

/* Rank 0's barrier stays unfinished while it waits for a truncated message, a whole one and a null request. */
static void statuses_are_in_place(void) {
    MPI_Request barrier, requests[3] = {MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    int message[4] = {0}, whole[4];
    const MPI_Comm handlers[] = {WORLD, MPI_COMM_SELF};
    for (int i = 0; i < LENGTH(handlers); i++) MPI_Comm_set_errhandler(handlers[i], MPI_ERRORS_RETURN);
    if (me == 0) {
        MPI_Ibarrier(WORLD, &barrier);
        MPI_Irecv(message, 2, MPI_INT, 1, 2, WORLD, &requests[1]);
        MPI_Irecv(whole, 4, MPI_INT, 1, MPI_ANY_TAG, WORLD, &requests[2]);
        CHECK(class_of(MPI_Waitall(3, requests, statuses)) == MPI_ERR_IN_STATUS);
        CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[0].MPI_TAG == MPI_ANY_TAG);
        CHECK(class_of(statuses[1].MPI_ERROR) == MPI_ERR_TRUNCATE);
        CHECK(statuses[2].MPI_ERROR == MPI_SUCCESS && statuses[2].MPI_TAG == 1 && requests[2] == MPI_REQUEST_NULL);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    } else {
        for (int tag = 1; tag <= 2; tag++) MPI_Send(message, 4, MPI_INT, 0, tag, WORLD);
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Ibarrier(WORLD, &barrier);
    }
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    for (int i = 0; i < LENGTH(handlers); i++) MPI_Comm_set_errhandler(handlers[i], MPI_ERRORS_ARE_FATAL);
}

static void add(void *left, void *right, int *count, MPI_Datatype *type) { *(int *)right += *(int *)left; }

/* The layer leaves a persistent call with a user's operator to the host. */
static void persistent_collective_of_the_host(void) {
    MPI_Op op;
    MPI_Request barrier, sum_request;
    MPI_Comm other;
    int one = 1, sum = 0;
    MPI_Comm_dup(WORLD, &other);
    MPI_Op_create(add, 1, &op);
    INIT(Allreduce)(&one, &sum, 1, MPI_INT, op, other, MPI_INFO_NULL, &sum_request);
    if (me == 0) MPI_Ibarrier(WORLD, &barrier);
    MPI_Start(&sum_request);
    if (me == 0) MPI_Waitall(1, &sum_request, (MPI_Status[1]){0});
    else MPI_Wait(&sum_request, MPI_STATUS_IGNORE);
    CHECK(sum == ranks);
    MPI_Barrier(other);
    if (me != 0) MPI_Ibarrier(WORLD, &barrier);
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    MPI_Request_free(&sum_request);
    MPI_Op_free(&op);
    MPI_Comm_free(&other);
}

static void complete_both(int way, MPI_Request requests[2]) {
    MPI_Status statuses[2];
    int is_over, indices[2];
    while (requests[0] != MPI_REQUEST_NULL || requests[1] != MPI_REQUEST_NULL) {
        if (way == 0) MPI_Testall(2, requests, &is_over, statuses);
        if (way == 1) MPI_Testany(2, requests, indices, &is_over, statuses);
        if (way == 2) MPI_Testsome(2, requests, &is_over, indices, statuses);
        if (way == 3) MPI_Waitall(2, requests, statuses);
        sched_yield();
    }
}

static void file_requests_complete(void) {
    static char written[FILE_BYTES], read_back[FILE_BYTES];
    char path[4096];
    MPI_File file;
    snprintf(path, sizeof path, "%s/requests.%d", getenv("TMPDIR"), me);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(MPI_File_open(MPI_COMM_SELF, path, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    for (int way = 0; way < WAYS; way++) {
        int sum = -1;
        MPI_Request requests[2];
        memset(written, way + 1, FILE_BYTES);
        MPI_Iallreduce(&way, &sum, 1, MPI_INT, MPI_SUM, WORLD, &requests[1]);
        MPI_File_iwrite_at(file, 0, written, FILE_BYTES, MPI_CHAR, &requests[0]);
        complete_both(way, requests);
        MPI_File_read_at(file, 0, read_back, FILE_BYTES, MPI_CHAR, MPI_STATUS_IGNORE);
        CHECK(sum == way * ranks && memcmp(written, read_back, FILE_BYTES) == 0);
    }
    MPI_File_close(&file);
}

/* Rank 0's collectives never wait, and it makes no other call until a synchronous send has reached it. */
static void host_moves_between_quick_calls(void) {
    static volatile int received;
    MPI_Request request;
    if (me == 0) MPI_Irecv((int *)&received, 1, MPI_INT, 1, 0, WORLD, &request);
    MPI_Barrier(WORLD);
    if (me == 1) MPI_Ssend(&me, 1, MPI_INT, 0, 0, WORLD);
    while (me == 0 && !received) MPI_Barrier(MPI_COMM_SELF);
    if (me == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(void) {
    start_mpi();
    errors_stay_on_their_communicator();
    statuses_are_in_place();
    persistent_collective_of_the_host();
    file_requests_complete();
    host_moves_between_quick_calls();
    return MPI_Finalize();
}
