/* ranks=2 hosts=5
 * A long buffer with gaps is packed piece by piece, so a call needs no memory of the data's size. Each call here moves
 * the left and right halves of a matrix, whose rows reach into each other.
 * says: passed on 0$
 */
#include "forms.h"

#include <sys/resource.h>

enum { ROWS = 2048, HALF = 2048, ROW = 2 * HALF, HALF_KIB = ROWS * HALF / 1024 * sizeof(int) };

static int input[ROWS][ROW], output[ROWS][ROW];

static int value(int rank, int row, int column) { return (row * ROW + column) * 2 + rank; }

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Half `h` of the output must be half `halves[h]` of rank `h`'s input, or untouched if that is -1. */
static void verify(const int halves[2]) {
    for (int row = 0; row < ROWS; row++)
        for (int half = 0; half < 2; half++)
            for (int i = 0; i < HALF; i += 89)
                CHECK(output[row][half * HALF + i] == (halves[half] < 0 ? -1 : value(half, row, halves[half] * HALF + i)));
    memset(output, -1, sizeof output);
}

int main(void) {
    start_mpi();
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < ROW; column++) input[row][column] = value(me, row, column);
    memset(output, -1, sizeof output);
    MPI_Datatype rows, half, parts[2];
    MPI_Type_vector(ROWS, HALF, ROW, MPI_INT, &rows);
    MPI_Type_create_resized(rows, 0, HALF * sizeof(int), &half);
    MPI_Type_commit(&half);
    for (int i = 0; i < 2; i++) {
        MPI_Type_create_subarray(2, (int[]){ROWS, ROW}, (int[]){ROWS, HALF}, (int[]){0, i * HALF}, MPI_ORDER_C, MPI_INT, &parts[i]);
        MPI_Type_commit(&parts[i]);
    }
    const int ones[] = {1, 1}, places[] = {0, 1}, backwards[] = {0, -1}, zeros[] = {0, 0};

    long before = peak_kib();
    CALL(BLOCKING, Bcast, bcast, me ? output : input, 1, half, 0, WORLD);
    verify((int[]){me ? 0 : -1, -1});
    CALL(NON_BLOCKING, Alltoall, alltoall, input, 1, half, output, 1, half, WORLD);
    verify((int[]){me, me});
    CALL(PERSISTENT, Allgatherv, allgatherv, input, 1, half, output, ones, places, half, WORLD);
    verify(zeros);
    CALL(BLOCKING, Alltoallv, alltoallv, input[0] + HALF, ones, backwards, half, output, ones, places, half, WORLD);
    verify((int[]){1 - me, 1 - me});
    CALL(NON_BLOCKING, Alltoallw, alltoallw, input, ones, zeros, parts, output, ones, zeros, parts, WORLD);
    verify((int[]){me, me});
    snprintf(context, sizeof context, "The peak grew by %ld KiB.", peak_kib() - before);
    CHECK(peak_kib() - before < HALF_KIB);

    /* An input that the output overwrites does need one. It is the half that the other rank's data goes to. */
    for (int row = 0; row < ROWS; row++) memcpy(output[row] + (1 - me) * HALF, input[row], HALF * sizeof(int));
    MPI_Allgatherv(output[0] + (1 - me) * HALF, 1, half, output, ones, places, half, WORLD);
    verify(zeros);
    MPI_Type_free(&rows), MPI_Type_free(&half), MPI_Type_free(&parts[0]), MPI_Type_free(&parts[1]);
    return MPI_Finalize();
}
