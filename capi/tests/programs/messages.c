/* Messages from C, on three or more ranks. */
#include "check.h"

enum { LONG = 100000, ASK = 1, ANSWER = 2 };

static ah_team world;
static int rank, size, next, previous, mine[LONG], theirs[LONG];

static void blocking(void) {
    ah_received what;
    int has_come;
    double values[3] = {rank, 0.5, 0}, room[8];
    OK(ah_send(world, values, 2, AH_F64, next, 1, NULL));
    OK(ah_send(world, NULL, 0, AH_F64, next, 2, NULL));
    OK(ah_probe(world, AH_ANY, 1, &what));
    EXPECT(what.rank == previous && what.tag == 1 && what.count == 2);
    OK(ah_receive(world, NULL, 0, AH_F64, previous, 2, NULL, NULL));
    OK(ah_receive(world, room, 8, AH_F64, previous, AH_ANY, &what, NULL));
    EXPECT(what.tag == 1 && what.count == 2 && room[0] == previous && room[1] == 0.5);
    OK(ah_try_probe(world, AH_ANY, 1, &what, &has_come));
    EXPECT(!has_come);

    for (int i = 0; i < LONG; i++) mine[i] = i + rank;
    OK(ah_exchange(world, mine, LONG, next, theirs, LONG, previous, AH_I32, 3, &what, NULL));
    EXPECT(what.count == LONG && theirs[0] == previous && theirs[LONG - 1] == LONG - 1 + previous);
    OK(ah_exchange(world, mine, 1, rank == size - 1 ? AH_NO_NEIGHBOR : next, theirs, 1,
                   rank ? previous : AH_NO_NEIGHBOR, AH_I32, 3, &what, NULL));
    EXPECT(what.rank == (rank ? previous : AH_NO_NEIGHBOR) && what.count == (rank > 0));
}

/* Waits for any until none is left, and returns how often each came up, a digit for each. */
static int wait_for_each(ah_request *requests, size_t count) {
    int seen = 0;
    for (size_t index;;) {
        OK(ah_wait_any(requests, count, &index));
        if (index == count) return seen;
        int digit = 1;
        while (index--) digit *= 10;
        seen += digit;
    }
}

static void requests(void) {
    ah_request all[5] = {NULL};
    ah_options later[4], often[2];
    ah_received what;
    ah_window window;
    int is_cancelled, value = 0, total;
    for (int i = 0; i < 4; i++) later[i] = (ah_options)AH_OPTIONS(AH_NONBLOCKING, &all[i]);
    OK(ah_window_create(world, sizeof value, &window));
    /* Some of these are over at once, and must be reported like the rest. */
    OK(ah_receive(world, theirs, LONG, AH_I32, previous, 4, &what, &later[0]));
    OK(ah_send(world, mine, 7, AH_I32, next, 4, &later[1]));
    OK(ah_allreduce(world, &rank, &total, 1, AH_I32, AH_MAX, &later[2]));
    OK(ah_get(window, next, 0, &value, sizeof value, &later[3]));
    EXPECT(wait_for_each(all, 5) == 1111 && what.count == 7 && total == size - 1 && !all[0] && !all[1]);
    OK(ah_window_free(&window));

    OK(ah_receive(world, theirs, 1, AH_I32, AH_ANY, 5, &what, &later[0]));
    OK(ah_cancel(all[0], &is_cancelled));
    OK(ah_wait(&all[0]));
    EXPECT(is_cancelled && what.rank == AH_NO_NEIGHBOR);
    OK(ah_cancel(NULL, &is_cancelled));
    EXPECT(!is_cancelled);

    /* Every other element goes into every third. */
    size_t count = 4, two = 2, three = 3;
    for (int i = 0; i < 2; i++) often[i] = (ah_options)AH_OPTIONS(AH_PERSISTENT, &all[i]);
    OK(ah_strides_create(&count, &two, 1, AH_I32, &often[0].input_strides));
    OK(ah_strides_create(&count, &three, 1, AH_I32, &often[1].output_strides));
    REFUSED("strides pick 4", ah_send(world, mine, 5, AH_I32, next, 6, &often[0]));
    OK(ah_send(world, mine, 4, AH_I32, next, 6, &often[0]));
    OK(ah_receive(world, theirs, 4, AH_I32, previous, 6, &what, &often[1]));
    OK(ah_strides_free(&often[0].input_strides));
    OK(ah_strides_free(&often[1].output_strides));
    for (mine[6] = 0; mine[6] < 3; mine[6]++) {
        theirs[8] = -1;
        OK(ah_start(all[1]));
        OK(ah_start(all[0]));
        EXPECT(wait_for_each(all, 2) == 11 && what.count == 4 && theirs[9] == mine[6] && theirs[8] == -1);
    }
    OK(ah_request_free(&all[0]));
    OK(ah_request_free(&all[1]));
}

/* Each rank sends a long parcel to the first, and as many elements as its number to the second. */
static void sparse(void) {
    ah_parcel parcels[] = {{mine, (size_t)rank, 1}, {mine, LONG, 0}, {mine, 1, AH_NO_NEIGHBOR}}, *arrived;
    size_t arrivals;
    OK(ah_sparse_exchange(world, parcels, 3, AH_I32, &arrived, &arrivals));
    EXPECT(rank < 2 ? arrivals == (size_t)size : !arrivals && !arrived);
    const int *data = arrivals ? arrived->data : NULL;
    for (size_t i = 0; i < arrivals; data += arrived[i++].count) {
        EXPECT(arrived[i].rank == (int)i && arrived[i].count == (rank ? i : LONG) && arrived[i].data == data);
        EXPECT(!arrived[i].count || data[0] == (int)i);
    }
    free(arrived);
}

static int ask(int from, const void *data, size_t count, void *context) {
    double answer = ((const int *)data)[count - 1] + from;
    (void)context;
    REFUSED("cannot call", ah_barrier(world, NULL));
    return ah_reply(&answer, 1, AH_F64, ANSWER);
}

static int add(int from, const void *data, size_t count, void *total) {
    *(double *)total += *(const double *)data;
    return from != next || count != 1;
}

static int releases;
static void release(void *context) { releases += context != NULL; }

static void active(void) {
    ah_team team;
    double total = 0;
    OK(ah_team_duplicate(world, &team));
    OK(ah_set_handler(team, ASK, AH_I32, ask, NULL, NULL));
    OK(ah_set_handler(team, ANSWER, AH_F64, add, &total, release));
    REFUSED("number", ah_set_handler(team, -1, AH_F64, add, &total, release));
    REFUSED("only a handler", ah_reply(&total, 1, AH_F64, ANSWER));
    OK(ah_send_active(team, mine, 2, AH_I32, next, ASK));
    OK(ah_send_active(team, mine, LONG, AH_I32, next, ASK));
    OK(ah_poll(team));
    OK(ah_flush_active(team));
    EXPECT(total == LONG + 4 * rank && releases == 1);
    OK(ah_team_free(&team));
    EXPECT(releases == 2);
}

static void mistakes(void) {
    REFUSED("not a rank", ah_receive(world, theirs, 1, AH_I32, -1, 0, NULL, NULL));
    REFUSED("not a tag", ah_send(world, mine, 1, AH_I32, next, -1, NULL));
    REFUSED("only a receive", ah_send(world, mine, 1, AH_I32, AH_ANY, 0, NULL));
    REFUSED("null", ah_send(world, NULL, 1, AH_I32, next, 0, NULL));
    REFUSED("AH_IN_PLACE", ah_exchange(world, AH_IN_PLACE, 1, next, mine, 1, previous, AH_I32, 0, NULL, NULL));
    REFUSED("negative", ah_send(world, mine, (size_t)-1, AH_I32, next, 0, NULL));

    OK(ah_send(world, mine, 3, AH_I32, next, 7, NULL));
    OK(ah_send(world, mine, 1, AH_I32, next, 8, NULL));
    FAILS(AH_ERR_MISMATCH, "3 x i32", ah_receive(world, theirs, 2, AH_I32, previous, 7, NULL, NULL));
    FAILS(AH_ERR_MISMATCH, "f32", ah_receive(world, theirs, 1, AH_F32, previous, 8, NULL, NULL));
    FAILS(AH_ERR_DEADLOCK, "rank", ah_receive(world, theirs, 1, AH_I32, previous, 9, NULL, NULL));
}

int main(void) {
    OK(ah_init(NULL, &world));
    OK(ah_team_rank(world, &rank));
    OK(ah_team_size(world, &size));
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    blocking();
    requests();
    sparse();
    active();
    mistakes();
    OK(ah_finalize(&world));
    puts("passed");
    return 0;
}
