/* Run by pass_list.sh. Calls of known sizes, in which the ranks differ in all that MPI lets them. */
#include "../check.h"

enum { LONG = 256 };

static int segments(void) {
    char line[512];
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) found += strstr(line, "memfd:allhands") || strstr(line, "shm/allhands");
    fclose(maps);
    return found;
}

int main(void) {
    start_mpi();
    static int sent[2 * LONG], received[2 * LONG];
    MPI_Datatype whole;
    MPI_Request request;
    MPI_Comm between;
    MPI_Type_contiguous(LONG, MPI_INT, &whole);
    MPI_Type_commit(&whole);
    for (int i = 0; i < 2 * LONG; i++) sent[i] = received[i] = me + 1;

    /* Five calls of 1 KiB. */
    MPI_Bcast(received, me ? LONG : 1, me ? MPI_INT : whole, 0, WORLD);
    CHECK(received[LONG - 1] == 1);
    if (me == 0) MPI_Gather(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, received, 1, whole, 0, WORLD);
    else MPI_Gather(sent, LONG, MPI_INT, NULL, -1, MPI_DATATYPE_NULL, 0, WORLD);
    CHECK(me || received[LONG] == 2);
    if (me == 0) MPI_Iscatter(sent, LONG, MPI_INT, MPI_IN_PLACE, 0, MPI_INT, 0, WORLD, &request);
    else MPI_Iscatter(NULL, 0, MPI_INT, received, 1, whole, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allgatherv(sent, me ? 2 * LONG - 1 : 1, MPI_INT, received, (int[]){1, 2 * LONG - 1}, (int[]){0, 1}, MPI_INT, WORLD);
    CHECK(received[0] == 1 && received[2 * LONG - 1] == 2);
    INIT(Allreduce)(sent, received, LONG, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    CHECK(received[LONG - 1] == 3);

    /* One that is just shorter, and two whose size the ranks need not know. */
    MPI_Bcast(received, LONG - 1, MPI_INT, 0, WORLD);
    MPI_Gatherv(sent, me ? LONG : 1, MPI_INT, received, (int[]){1, LONG}, (int[]){0, 1}, MPI_INT, 0, WORLD);
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - me, 0, &between);
    MPI_Bcast(sent, LONG, MPI_INT, me ? 0 : MPI_ROOT, between);
    CHECK(sent[LONG - 1] == 1);

    MPI_Comm_free(&between);
    MPI_Type_free(&whole);
    if (me == 0) fprintf(stderr, "segments: %d\n", segments());
    return MPI_Finalize();
}
