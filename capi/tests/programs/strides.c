/* Buffers with gaps: a distributed transpose in every form, and what is refused. */
#include "check.h"

static ah_team world;
static int rank, ranks;

/* Each rank has `rows` rows of a square matrix, and each row ends in one element of padding. */
static void transpose(size_t rows, int form) {
    size_t side = rows * ranks, width = side + 1;
    double *from = malloc(rows * width * sizeof *from), *into = malloc(rows * width * sizeof *into);
    for (size_t i = 0; i < rows * width; i++) from[i] = (rank * rows + i / width) * width + i % width, into[i] = -1;

    ah_request request = NULL;
    ah_options options = AH_OPTIONS(form, form == AH_BLOCKING ? NULL : &request);
    size_t counts[] = {ranks, rows, rows};
    OK(ah_strides_create(counts, (size_t[]){rows, width, 1}, 3, AH_F64, &options.input_strides));
    OK(ah_strides_create(counts, (size_t[]){rows, 1, width}, 3, AH_F64, &options.output_strides));
    OK(ah_alltoall(world, from, into, rows * rows, AH_F64, &options));
    OK(ah_strides_free(&options.input_strides));
    OK(ah_strides_free(&options.output_strides));
    if (form == AH_PERSISTENT) OK(ah_start(request));
    OK(ah_request_free(&request));
    for (size_t i = 0; i < rows * width; i++)
        EXPECT(into[i] == (i % width == side ? -1.0 : i % width * width + rank * rows + i / width));
    free(from);
    free(into);
}

/* A root that gives AH_IN_PLACE as its output keeps the input's strides. */
static void scatter_in_place(void) {
    int32_t *all = calloc(2 * ranks, sizeof *all), mine = -1;
    for (int other = 0; other < ranks; other++) all[2 * other] = 10 + other;
    ah_options options = AH_OPTIONS(AH_BLOCKING, NULL);
    OK(ah_strides_create((size_t[]){ranks}, (size_t[]){2}, 1, AH_I32, &options.input_strides));
    OK(ah_scatter(world, rank ? NULL : all, rank ? &mine : AH_IN_PLACE, 1, AH_I32, 0, &options));
    EXPECT(mine == (rank ? 10 + rank : -1));
    OK(ah_strides_free(&options.input_strides));
    free(all);
}

static void refusals(void) {
    int32_t data[8] = {0}, sum[8];
    size_t four[] = {4, 4}, two[] = {2, 2};
    ah_strides strides, stale;
    ah_window window;
    ah_options options = AH_OPTIONS(AH_BLOCKING, NULL);
    REFUSED("overlaps", ah_strides_create(four, two, 2, AH_I32, &strides));
    REFUSED("more than memory", ah_strides_create(four, (size_t[]){(size_t)-1}, 1, AH_I32, &strides));
    REFUSED("more than memory", ah_strides_create(four, (size_t[]){(size_t)1 << 50}, 1, AH_I32, &strides));
    REFUSED("`counts` is null", ah_strides_create(NULL, two, 1, AH_I32, &strides));
    OK(ah_strides_create(four, two, 1, AH_I32, &strides));

    options.input_strides = strides;
    REFUSED("as the output's", ah_bcast(world, data, 4, AH_I32, 0, &options));
    REFUSED("without reducing", ah_allreduce(world, data, sum, 4, AH_I32, AH_SUM, &options));
    options.input_strides = NULL, options.output_strides = stale = strides;
    REFUSED("is null", ah_bcast(world, NULL, 4, AH_I32, 0, &options));
    REFUSED("too short", ah_bcast(world, data, 5, AH_I32, 0, &options));
    REFUSED("made for elements of 4 bytes", ah_bcast(world, data, 4, AH_I16, 0, &options));
    OK(ah_window_create(world, sizeof data, &window));
    REFUSED("the strides for the window pick 16", ah_put(window, 0, 0, data, 4, &options));
    OK(ah_window_free(&window));
    OK(ah_strides_free(&strides));
    EXPECT(!strides);
    REFUSED("has been freed", ah_bcast(world, data, 4, AH_I32, 0, &options));
    REFUSED("has been freed", ah_strides_free(&stale));

    /* A program compiled before the options had strides: what follows its structure is not read. */
    options.size = offsetof(ah_options, input_strides);
    data[1] = rank + 1;
    OK(ah_bcast(world, data, 4, AH_I32, 0, &options));
    EXPECT(data[1] == 1);
}

int main(void) {
    OK(ah_init(NULL, &world));
    OK(ah_team_rank(world, &rank));
    OK(ah_team_size(world, &ranks));
    for (int form = AH_BLOCKING; form <= AH_PERSISTENT; form++) transpose(2, form), transpose(150, form);
    scatter_in_place();
    refusals();
    OK(ah_finalize(&world));
    puts("passed");
}
