/* ranks=4 hosts=5
 * MPI forbids receive blocks that overlap, but hosts run such calls. A byte that several blocks share gets one of their
 * values, and the ranks whose blocks do not overlap get the right result.
 * says: passed on 0$
 */
#include "forms.h"

enum { RANKS = 4, LONG = 20000 };

static int sent[LONG], received[2 * RANKS * LONG];

static int value(int rank, int i) { return RANKS * i + rank; }

/* Each block starts `step` ints after the one before. */
static void verify(int count, int step) {
    for (int at = 0; at < (RANKS - 1) * step + count; at++) {
        int rank = received[at] % RANKS, i = at - rank * step;
        CHECK(received[at] >= 0 && i >= 0 && i < count && received[at] == value(rank, i));
    }
    CHECK(received[(RANKS - 1) * step + count] == -1);
    memset(received, -1, sizeof received);
}

int main(void) {
    start_mpi();
    memset(received, -1, sizeof received);
    for (int i = 0; i < LONG; i++) sent[i] = value(me, i);
    for (int round = 0; round < 2 * FORMS; round++) {
        enum form form = round % FORMS;
        int count = round < FORMS ? 4 : LONG, step = me == 0 ? 0 : me == 1 ? count / 2 : count;
        int counts[RANKS], places[RANKS], bytes[RANKS], zeros[RANKS] = {0};
        MPI_Datatype ints[RANKS], block, squeezed;
        for (int rank = 0; rank < RANKS; rank++)
            counts[rank] = count, places[rank] = rank * step, bytes[rank] = places[rank] * sizeof(int), ints[rank] = MPI_INT;
        MPI_Type_contiguous(count, MPI_INT, &block);
        MPI_Type_create_resized(block, 0, step * sizeof(int), &squeezed);
        MPI_Type_commit(&squeezed);
        snprintf(context, sizeof context, "Form %d with %d ints.", form, count);

        CALL(form, Allgatherv, allgatherv, sent, count, MPI_INT, received, counts, places, MPI_INT, WORLD);
        verify(count, step);
        CALL(form, Allgather, allgather, sent, count, MPI_INT, received, 1, squeezed, WORLD);
        verify(count, step);
        CALL(form, Alltoallv, alltoallv, sent, counts, zeros, MPI_INT, received, counts, places, MPI_INT, WORLD);
        verify(count, step);
        CALL(form, Alltoallw, alltoallw, sent, counts, zeros, ints, received, counts, bytes, ints, WORLD);
        verify(count, step);
        CALL(form, Gatherv, gatherv, sent, count, MPI_INT, received, counts, places, MPI_INT, 1, WORLD);
        if (me == 1) verify(count, step);
        MPI_Type_free(&squeezed);
        MPI_Type_free(&block);
    }
    return MPI_Finalize();
}
