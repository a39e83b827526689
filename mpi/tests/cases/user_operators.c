/* ranks=3
 * A user's operator sees its operands in its own rank's layout, whatever the other ranks' are, and only on the thread
 * that called. An operator's handle means the new function once the host has handed it out again.
 * says: ^allhands: passed on 2: a reduction with a user's operator was non-blocking or persistent
 * says: ^allhands: handled [0-9]+ collectives, passed on 2$
 */
#include "forms.h"

#include <unistd.h>

enum { RANKS = 3, MOST = 3000, WIDEST = 6, KEPT = 77777 };
enum { ALLREDUCE, IN_PLACE, REDUCE, SCAN, EXSCAN, REDUCE_SCATTER, REDUCE_SCATTER_IN_PLACE, CALLS };

/* An element is the map x -> ax + b. These are the places of a and b and the step to the next element, in ints. */
static const struct layout { int a, b, step; } layouts[] = {
    {0, 1, 2}, {1, 0, 2}, {0, 2, 4}, {1, 3, 4}, {-2, 3, WIDEST}, {1, 2, 2}, {0, 1, -3}, {0, RANKS * MOST, 1},
};
static struct layout mine;
static MPI_Datatype element;

struct map { unsigned a, b; };

static struct map get(const unsigned *array, int i) { return (struct map){array[i * mine.step + mine.a], array[i * mine.step + mine.b]}; }
static void put(unsigned *array, int i, struct map map) { array[i * mine.step + mine.a] = map.a, array[i * mine.step + mine.b] = map.b; }
static struct map after(struct map f, struct map g) { return (struct map){f.a * g.a, f.a * g.b + f.b}; }
static struct map term(int rank, int i) { return (struct map){2 * i + rank + 3, i + 100 * rank}; }

static void compose(void *left, void *right, int *count, MPI_Datatype *type) {
    CHECK(*type == element);
    for (int i = 0; i < *count; i++) put(right, i, after(get(left, i), get(right, i)));
}

static void reduce(int call, int count, MPI_Op op) {
    enum { MIDDLE = RANKS * MOST * WIDEST };
    static unsigned memory[3][2 * MIDDLE + WIDEST];
    unsigned *input = memory[0] + MIDDLE, *output = memory[1] + MIDDLE, *right = memory[2] + MIDDLE;
    bool scatters = call >= REDUCE_SCATTER, in_place = call == IN_PLACE || call == REDUCE_SCATTER_IN_PLACE;
    int total = scatters ? RANKS * count : count, reach = count < MOST && mine.b < MOST ? total * WIDEST : MIDDLE;
    for (int i = -reach; i < reach; i++) input[i] = -1, output[i] = right[i] = KEPT;
    for (int i = 0; i < total; i++) put(in_place ? output : input, i, term(me, i));
    for (int i = 0; i < total && in_place; i++) put(right, i, term(me, i));
    int terms = call == SCAN ? me + 1 : call == EXSCAN ? me : call == REDUCE && me != 1 ? 0 : RANKS;
    for (int i = 0, first = scatters ? me * count : 0; i < count && terms > 0; i++) {
        struct map result = term(0, first + i);
        for (int rank = 1; rank < terms; rank++) result = after(result, term(rank, first + i));
        put(right, i, result);
    }

    const void *from = in_place ? MPI_IN_PLACE : input;
    if (call == REDUCE) MPI_Reduce(from, output, count, element, op, 1, WORLD);
    else if (call == SCAN) MPI_Scan(from, output, count, element, op, WORLD);
    else if (call == EXSCAN) MPI_Exscan(from, output, count, element, op, WORLD);
    else if (scatters) MPI_Reduce_scatter(from, output, (int[]){count, count, count}, element, op, WORLD);
    else MPI_Allreduce(from, output, count, element, op, WORLD);
    CHECK(!memcmp(output - reach, right - reach, 2 * reach * sizeof *right));
}

static void differing_layouts(void) {
    MPI_Op op;
    MPI_Op_create(compose, 0, &op);
    for (int round = 0; round < LENGTH(layouts); round++) {
        MPI_Datatype fields;
        mine = layouts[(round + me) % LENGTH(layouts)];
        MPI_Type_create_indexed_block(2, 1, (int[]){mine.a, mine.b}, MPI_UNSIGNED, &fields);
        MPI_Type_create_resized(fields, 0, mine.step * (int)sizeof(int), &element);
        MPI_Type_commit(&element);
        for (int call = 0; call < CALLS; call++) {
            snprintf(context, sizeof context, "Round %d, call %d.", round, call);
            reduce(call, call == round ? MOST : 1 + round, op);
        }
        MPI_Type_free(&element);
        MPI_Type_free(&fields);
    }
    MPI_Op_free(&op);
}

static _Thread_local int modulus = 1000;

static void add(void *left, void *right, int *count, MPI_Datatype *type) { *(int *)right = (*(int *)left + *(int *)right) % modulus; }
static void multiply(void *left, void *right, int *count, MPI_Datatype *type) { *(int *)right *= *(int *)left; }

/* The operands arrive while rank 0 is outside MPI. */
static void callers_thread_and_reused_handles(void) {
    modulus = 7;
    for (enum form form = 0; form < FORMS; form++) {
        MPI_Op op;
        int five = 5, result;
        MPI_Op_create(add, 1, &op);
        usleep(me * 5000);
        int code = MAKE(form, Allreduce, allreduce, &five, &result, 1, MPI_INT, op, WORLD);
        usleep(30000);
        CHECK(complete(form, code) == MPI_SUCCESS && result == 15 % 7);
        MPI_Op_free(&op);
        MPI_Op_create(multiply, form % 2, &op);
        MPI_Allreduce(&five, &result, 1, MPI_INT, op, WORLD);
        CHECK(result == 125);
        MPI_Op_free(&op);
    }
}

int main(void) {
    start_mpi();
    differing_layouts();
    callers_thread_and_reused_handles();
    return MPI_Finalize();
}
