/* Grids and graphs, on any number of ranks. */
#include "check.h"

static ah_team world;
static int rank, ranks;

/* A line that is not periodic, times a periodic axis of one rank. */
static void grid(void) {
    ah_team made, copy;
    ah_request request;
    size_t in, out;
    int sources[4], coordinates[2], below = rank ? rank - 1 : AH_NO_NEIGHBOR;
    int above = rank + 1 < ranks ? rank + 1 : AH_NO_NEIGHBOR;
    OK(ah_team_grid(world, (int[]){ranks, 1}, (int[]){0, 1}, 2, &made));
    OK(ah_team_duplicate(made, &copy)), OK(ah_team_free(&made));
    OK(ah_team_degrees(copy, &in, &out)), OK(ah_team_neighbors(copy, sources, NULL));
    OK(ah_team_coordinates(copy, coordinates));
    EXPECT(in == 4 && out == 4 && coordinates[0] == rank && coordinates[1] == 0);
    EXPECT(!memcmp(sources, (int[]){below, above, rank, rank}, sizeof sources));

    for (int form = AH_BLOCKING; form <= AH_PERSISTENT; form++) {
        ah_options options = AH_OPTIONS(form, form == AH_BLOCKING ? NULL : &request);
        int sent[4] = {10 * rank, 10 * rank + 1, 10 * rank + 2, 10 * rank + 3}, got[4] = {-7, -7, -7, -7};
        OK(ah_neighbor_alltoall(copy, sent, got, 1, AH_I32, &options));
        if (form == AH_PERSISTENT) OK(ah_start(request));
        if (form != AH_BLOCKING) OK(ah_request_free(&request));
        EXPECT(got[0] == (below < 0 ? -7 : 10 * below + 1) && got[1] == (above < 0 ? -7 : 10 * above));
        EXPECT(got[2] == sent[3] && got[3] == sent[2]);
    }

    /* The block of a missing neighbour may lie anywhere. */
    int got[4] = {-7, -7, -7, -7};
    size_t places[4] = {below < 0 ? 2 : 0, above < 0 ? 1000 : 1, 2, 3};
    OK(ah_neighbor_allgatherv(copy, &rank, 1, got, (size_t[]){1, 1, 1, 1}, places, AH_I32, NULL));
    EXPECT(got[0] == (below < 0 ? -7 : below) && got[1] == (above < 0 ? -7 : above) && got[2] == rank);
    REFUSED("in place", ah_neighbor_allgather(copy, AH_IN_PLACE, got, 1, AH_I32, NULL));
    OK(ah_team_free(&copy));
}

/* Every rank sends the first two blocks, of one word and of two. */
static void star(void) {
    ah_team made;
    int sources[32], sent[3] = {rank, 100 + rank, 200 + rank}, got[48], count = rank ? 0 : 2 * ranks;
    size_t counts[32];
    for (int block = 0; block < count; block++) sources[block] = block % ranks, counts[block] = 1 + block / ranks;
    OK(ah_team_graph(world, rank ? NULL : sources, count, (int[]){0, AH_NO_NEIGHBOR, 0}, 3, &made));
    OK(ah_neighbor_alltoallv(made, sent, (size_t[]){1, 0, 2}, NULL, rank ? NULL : got, rank ? NULL : counts, NULL, AH_I32,
                             NULL));
    for (int from = 0; from < count / 2; from++) EXPECT(got[from] == from && got[ranks + 2 * from + 1] == 200 + from);
    OK(ah_neighbor_allgather(made, &rank, rank ? NULL : got, 1, AH_I32, NULL));
    EXPECT(!memcmp(got, sources, count * sizeof *got));
    REFUSED("no grid", ah_team_coordinates(made, got));
    OK(ah_team_free(&made));
}

static void refusals(void) {
    ah_team made;
    size_t in, out;
    REFUSED("no neighbours", ah_neighbor_alltoall(world, &rank, &in, 1, AH_I32, NULL));
    REFUSED("no neighbours", ah_team_degrees(world, &in, &out));
    REFUSED("do not multiply", ah_team_grid(world, (int[]){ranks, 2}, (int[]){0, 0}, 2, &made));
    REFUSED("negative", ah_team_grid(world, (int[]){-ranks, -1}, (int[]){0, 0}, 2, &made));
    REFUSED("`periodic` is null", ah_team_grid(world, &ranks, NULL, 1, &made));
    REFUSED("among the sources", ah_team_graph(world, &ranks, 1, NULL, 0, &made));
    REFUSED("may have", ah_team_graph(world, &rank, (size_t)-1, NULL, 0, &made));
    FAILS(AH_ERR_MISMATCH, "to rank 0 is listed once", ah_team_graph(world, NULL, 0, (int[]){0}, 1, &made));
    EXPECT(!made);
}

int main(void) {
    OK(ah_init(NULL, &world)), OK(ah_team_rank(world, &rank)), OK(ah_team_size(world, &ranks));
    EXPECT(ranks <= 16);
    refusals(), grid(), star();
    OK(ah_finalize(&world));
    return puts("passed") < 0;
}
