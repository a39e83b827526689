/* ranks=2 hosts=5|intel
 * The padding of a predefined pair is no part of its datatype, so no collective writes it.
 * says: passed on 0$
 */
#include "forms.h"

enum { LONG = 700, SENT = 0x11, KEPT = 0x77 };
enum { ALLREDUCE, REDUCE, SCAN, EXSCAN, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, ALLGATHER, CALLS };

static void call(enum form form, int which, const void *input, void *output, int count, MPI_Datatype type, MPI_Op op) {
    const int counts[] = {count, count};
    switch (which) {
    case ALLREDUCE: CALL(form, Allreduce, allreduce, input, output, count, type, op, WORLD); break;
    case REDUCE: CALL(form, Reduce, reduce, me || input != MPI_IN_PLACE ? input : output, output, count, type, op, 1, WORLD); break;
    case SCAN: CALL(form, Scan, scan, input, output, count, type, op, WORLD); break;
    case EXSCAN: CALL(form, Exscan, exscan, input, output, count, type, op, WORLD); break;
    case REDUCE_SCATTER_BLOCK: CALL(form, Reduce_scatter_block, reduce_scatter_block, input, output, count, type, op, WORLD); break;
    case REDUCE_SCATTER: CALL(form, Reduce_scatter, reduce_scatter, input, output, counts, type, op, WORLD); break;
    default: CALL(form, Allgather, allgather, input, count, type, output, count, type, WORLD);
    }
}

/* The rank whose pair `*from` ends up as pair `i` of this rank's output, or -1 if that pair is left alone. Pair `i` is
 * least on rank `i % 2`. */
static int origin(int which, int count, MPI_Op op, int i, int *from) {
    if (which == ALLGATHER) return *from = i % count, i / count;
    *from = which >= REDUCE_SCATTER_BLOCK ? me * count + i : i;
    if (i >= count || (me == 0 && (which == REDUCE || which == EXSCAN))) return -1;
    return which == EXSCAN || (which == SCAN && me == 0) ? 0 : (*from + (op == MPI_MAXLOC)) % 2;
}

#define VALUE(rank, i) ((i) + ((i) % 2 != (rank)))
#define TRY(Value, datatype)                                                                                  \
    do {                                                                                                      \
        static struct { Value value; int index; } input[2 * LONG], output[2 * LONG], before[2 * LONG];        \
        memset(input, SENT, sizeof input);                                                                    \
        memset(output, KEPT, sizeof output);                                                                  \
        for (int i = 0; i < 2 * count; i++) {                                                                 \
            input[i].value = VALUE(me, i), output[i].value = VALUE(me, which == ALLGATHER ? i % count : i);   \
            input[i].index = output[i].index = me;                                                            \
        }                                                                                                     \
        memcpy(before, output, sizeof output);                                                                \
        call(form, which, in_place ? MPI_IN_PLACE : (void *)input, output, count, datatype, op);              \
        for (int i = 0, from; i < 2 * count; i++) {                                                           \
            int rank = origin(which, count, op, i, &from);                                                    \
            if (rank < 0) continue;                                                                           \
            CHECK(output[i].value == VALUE(rank, from) && output[i].index == rank);                           \
            memcpy(&before[i].value, &output[i].value, sizeof(Value)), before[i].index = rank;                \
        }                                                                                                     \
        CHECK(!memcmp(before, output, sizeof output));                                                        \
    } while (0)

int main(void) {
    start_mpi();
    for (int round = 0; round < CALLS * FORMS * 4; round++) {
        int which = round % CALLS, in_place = round / CALLS % 2, count = round / CALLS / 2 % 2 ? LONG : 1;
        enum form form = round / CALLS / 4;
        MPI_Op op = round % 3 ? MPI_MINLOC : MPI_MAXLOC;
        snprintf(context, sizeof context, "Call %d in form %d of %d pairs, in place %d.", which, form, count, in_place);
        TRY(short, MPI_SHORT_INT);
        TRY(long, MPI_LONG_INT);
        TRY(double, MPI_DOUBLE_INT);
        TRY(long double, MPI_LONG_DOUBLE_INT);
    }
    return MPI_Finalize();
}
