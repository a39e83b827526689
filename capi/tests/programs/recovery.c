/* Rank 1 is killed. The others agree, shrink, go on, and end with no error. */
#include "check.h"

#include <signal.h>

int main(void) {
    ah_team world, copy, team, again;
    int rank, everywhere, lost[4] = {-1, -1, -1, -1}, lost_count, size;
    int32_t one = 1, total;
    OK(ah_init(NULL, &world));
    OK(ah_team_rank(world, &rank));
    OK(ah_team_duplicate(world, &copy));
    REFUSED("`everywhere` is null", ah_agree(world, 1, NULL));
    REFUSED("`made` is null", ah_team_shrink(world, NULL, NULL, NULL));
    OK(ah_agree(world, rank != 2, &everywhere));
    EXPECT(everywhere == 0);
    OK(ah_agree(world, 7, &everywhere));
    EXPECT(everywhere == 1);
    if (rank == 1) raise(SIGKILL);

    FAILS(AH_ERR_LOST, "world rank 1", ah_barrier(world, NULL));
    OK(ah_agree(world, 1, &everywhere));
    EXPECT(everywhere == 0);
    OK(ah_team_shrink(world, &team, lost, &lost_count));
    EXPECT(lost_count == 1 && lost[0] == 1 && lost[1] == -1);
    OK(ah_team_shrink(team, &again, NULL, NULL));
    OK(ah_team_free(&team));
    OK(ah_team_free(&copy));
    OK(ah_team_size(again, &size));
    OK(ah_allreduce(again, &one, &total, 1, AH_I32, AH_SUM, NULL));
    EXPECT(size == 3 && total == 3);
    OK(ah_finalize(&world));
    puts("passed");
    return 0;
}
