/* Rank 1 ends the job in the way that the argument names, while the others wait for it. No result is looked at. */
#include "check.h"

static ah_team world;

/* An abort must skip this, which would wait for the others. */
static void at_exit(void) {
    puts("an exit handler ran");
    ah_finalize(&world);
}

int main(int argc, char **argv) {
    int rank, data[2] = {0};
    EXPECT(argc == 2);
    REFUSED("AH_ERRORS_", ah_set_error_mode(7));
    OK(ah_set_error_mode(AH_ERRORS_ABORT));
    OK(ah_set_error_mode(AH_ERRORS_RETURN));
    REFUSED("null", ah_barrier(NULL, NULL));
    OK(ah_set_error_mode(AH_ERRORS_ABORT));
    ah_init(NULL, &world);
    atexit(at_exit);
    ah_team_rank(world, &rank);
    if (rank == 1) {
        printf("last words\n");
        if (!strcmp(argv[1], "root")) ah_bcast(world, data, 1, AH_I32, 9, NULL);
        else if (!strcmp(argv[1], "handle")) ah_barrier(NULL, NULL);
        else if (strcmp(argv[1], "mismatch")) ah_abort(atoi(argv[1]));
    }
    ah_allreduce(world, AH_IN_PLACE, data, rank == 1 ? 2 : 1, AH_I32, AH_SUM, NULL);
    puts("the job went on");
    return 0;
}
