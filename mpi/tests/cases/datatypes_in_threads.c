/* ranks=2 hosts=5
 * Threads may share a datatype from its first use on, while they make and free others and operators too. Each thread's
 * operator runs on that thread, although any of them may advance its call.
 * says: passed on 0$
 */
#include "../check.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 60 };

static MPI_Comm comms[THREADS];
static MPI_Datatype shared;
static _Thread_local int stride;

/* An element is two ints, `stride` apart. */
static void add(void *left, void *right, int *count, MPI_Datatype *type) {
    CHECK(stride > 0 && *count == 1);
    for (int i = 0; i <= stride; i += stride) ((int *)right)[i] += ((int *)left)[i];
}

static void *work(void *comm) {
    for (int round = 0; round < ROUNDS; round++) {
        int data[8] = {me, me, me}, sums[8] = {0};
        MPI_Bcast(data, 1, shared, 1, *(MPI_Comm *)comm);
        CHECK(data[0] == 1 && data[1] == me && data[2] == 1);

        MPI_Datatype type;
        MPI_Op op;
        stride = 1 + (round + me + ((MPI_Comm *)comm - comms)) % 7;
        MPI_Type_vector(2, 1, stride, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Op_create(add, 1, &op);
        data[stride] = round;
        MPI_Allreduce(data, sums, 1, type, op, *(MPI_Comm *)comm);
        for (int i = 0; i < LENGTH(sums); i++) CHECK(sums[i] == (i == 0 ? 2 : i == stride ? 2 * round : 0));
        MPI_Op_free(&op);
        MPI_Type_free(&type);
    }
    return NULL;
}

int main(void) {
    int level;
    pthread_t threads[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &me);
    CHECK(level == MPI_THREAD_MULTIPLE);
    MPI_Type_vector(2, 1, 2, MPI_INT, &shared);
    MPI_Type_commit(&shared);
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, work, &comms[i]));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Type_free(&shared);
    return MPI_Finalize();
}
