/* Windows and registered buffers, around a ring of ranks. */
#include "check.h"

enum { WORDS = 1 << 16, BYTES = 8 * WORDS };

static ah_team world;
static int rank, ranks;

static void refusals(ah_window window, uint64_t *data) {
    ah_request request;
    ah_options persistent = AH_OPTIONS(AH_PERSISTENT, &request), ordered = AH_OPTIONS(AH_BLOCKING, NULL);
    ah_buffer buffer;
    ah_window other;
    ordered.order = AH_ORDER_ANY;
    REFUSED("more than memory", ah_window_create(world, (size_t)-8, &other));
    REFUSED("window is null", ah_flush_all(other));
    REFUSED("another kind", ah_flush_all((ah_window)world));
    REFUSED("do not fit", ah_put(window, 0, BYTES - 7, data, 8, NULL));
    REFUSED("do not fit", ah_get(window, 0, 8, data, (size_t)-8, NULL));
    REFUSED("not a rank", ah_flush(window, -1));
    REFUSED("no rank", ah_window_part(window, ranks, NULL, NULL));
    REFUSED("`data` is null", ah_get(window, 0, 0, NULL, 8, NULL));
    REFUSED("persistent", ah_put(window, 0, 0, data, 8, &persistent));
    REFUSED("no order", ah_put(window, 0, 0, data, 8, &ordered));
    REFUSED("multiple of 8", ah_swap(window, 0, 4, 0, NULL));
    REFUSED("overlaps", ah_buffer_register(world, data + 1, 8, &buffer));
    REFUSED("`start` is null", ah_buffer_register(world, NULL, 8, &buffer));
    REFUSED("more than memory", ah_buffer_register(world, data, (size_t)-1, &buffer));
}

static void atomics(void) {
    ah_window window;
    uint64_t old, tickets;
    OK(ah_window_create(world, rank ? 0 : 16, &window));
    OK(ah_fetch_add(window, 0, 8, 1, &old));
    OK(ah_allreduce(world, &old, &tickets, 1, AH_U64, AH_SUM, NULL));
    EXPECT(tickets == (uint64_t)(ranks * (ranks - 1) / 2));
    if (rank == ranks - 1) {
        OK(ah_compare_swap(window, 0, 8, 99, 5, NULL));
        OK(ah_compare_swap(window, 0, 8, ranks, 7, &old));
        EXPECT(old == (uint64_t)ranks);
        OK(ah_swap(window, 0, 8, 3, &old));
        EXPECT(old == 7);
    }
    /* The window is left for ah_finalize to flush and free. */
    OK(ah_put(window, 0, 0, &old, rank == ranks - 1 ? 8 : 0, NULL));
}

/* Every rank writes its column of the first rank's matrix from every other word, and reads it back. */
static void columns(void) {
    enum { ROWS = 100 };
    ah_window window;
    ah_strides sparse, column;
    ah_options options = AH_OPTIONS(AH_BLOCKING, NULL);
    int mine[2 * ROWS], back[ROWS], from, has_come, senders = 0;
    void *part;
    for (int row = 0; row < ROWS; row++) mine[2 * row] = row * ranks + rank, mine[2 * row + 1] = -1;
    OK(ah_window_create(world, rank ? 0 : ROWS * ranks * sizeof(int), &window));
    OK(ah_strides_create((size_t[]){ROWS}, (size_t[]){2}, 1, AH_I32, &sparse));
    OK(ah_strides_create((size_t[]){ROWS}, (size_t[]){ranks}, 1, AH_I32, &column));
    options.input_strides = sparse, options.output_strides = column;
    REFUSED("do not fit", ah_put(window, 0, ranks * sizeof(int), mine, sizeof back, &options));
    OK(ah_put_signal(window, 0, rank * sizeof(int), mine, sizeof back, &options));
    options.input_strides = column, options.output_strides = NULL;
    OK(ah_get(window, 0, rank * sizeof(int), back, sizeof back, &options));
    for (int row = 0; row < ROWS; row++) EXPECT(back[row] == mine[2 * row]);
    if (rank == 0) {
        for (int turn = 0; turn < ranks; turn++) OK(ah_wait_any_signal(window, &from)), senders |= 1 << from;
        OK(ah_test_any_signal(window, &from, &has_come)), OK(ah_window_part(window, 0, &part, NULL));
        EXPECT(senders == (1 << ranks) - 1 && !has_come);
        for (int word = 0; word < ROWS * ranks; word++) EXPECT(((int *)part)[word] == word);
    }
    OK(ah_strides_free(&sparse)), OK(ah_strides_free(&column)), OK(ah_window_free(&window));
}

int main(void) {
    OK(ah_init(NULL, &world)), OK(ah_team_rank(world, &rank)), OK(ah_team_size(world, &ranks));
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks, has_come = 0;
    static uint64_t fetched[WORDS];
    ah_window window;
    ah_buffer allocated, registered;
    ah_request request;
    ah_options later = AH_OPTIONS(AH_NONBLOCKING, &request);
    void *memory, *part, *far;
    size_t bytes;
    OK(ah_buffer_allocate(world, BYTES, &memory, &allocated));
    OK(ah_buffer_register(world, fetched, BYTES, &registered));
    OK(ah_window_create(world, BYTES + 8 * rank, &window));
    OK(ah_window_part(window, rank, &part, NULL)), OK(ah_window_part(window, next, &far, &bytes));
    EXPECT(bytes == (size_t)(BYTES + 8 * next) && !far == !!getenv("ALLHANDS_NODES"));
    uint64_t *data = memory, *own = part;
    refusals(window, data);

    for (int word = 0; word < WORDS; word++) data[word] += word + rank;
    OK(ah_put_signal(window, next, 0, data, BYTES, &later));
    OK(ah_wait_signal(window, previous)), OK(ah_wait(&request));
    for (int word = 0; word < WORDS; word++) EXPECT(own[word] == (uint64_t)(word + previous));
    OK(ah_get(window, next, 0, fetched, BYTES, &later));
    while (request) OK(ah_test(&request, &has_come));
    EXPECT(!memcmp(fetched, data, BYTES));

    OK(ah_test_signal(window, previous, &has_come));
    EXPECT(!has_come);
    OK(ah_barrier(world, NULL));
    OK(ah_put(window, next, 8, &data[9], 8, NULL)), OK(ah_flush(window, next));
    OK(ah_put_signal(window, next, 0, NULL, 0, NULL));
    while (!has_come) OK(ah_test_signal(window, previous, &has_come));
    EXPECT(own[1] == (uint64_t)(9 + previous));

    ah_window stale = window;
    OK(ah_flush_all(window)), OK(ah_window_free(&window));
    REFUSED("freed", ah_flush_all(stale));
    OK(ah_buffer_free(&registered));
    REFUSED("buffer is null", ah_buffer_free(&registered));
    columns();
    atomics();
    OK(ah_finalize(&world));
    REFUSED("freed", ah_buffer_free(&allocated));
    return puts("passed") < 0;
}
