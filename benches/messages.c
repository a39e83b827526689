/* Times ah_send and ah_receive beside the MPI's own messages, as pairs.h describes. Every result is checked.
 *
 * Usage: messages PAIRS FIRST_BYTES MAX_BYTES
 *
 * pingpong is one way of a round trip between neighbouring ranks. In halo, every rank of a ring posts a receive from
 * each side, sends to each side, and waits for all four. A sender writes each cache line of its block before it sends,
 * and a receiver reads each, as a program would. */
#include "pairs.h"
#include <allhands.h>

enum { LINE = 8 };

static ah_team world;
static double *src, *dst, turn;

static int allgather(const void *mine, void *all, size_t bytes, void *context) {
    (void)context;
    return PMPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, WORLD);
}

static void write_lines(int n) {
    for (int i = 0; i < n; i += LINE) src[i] = turn;
}

static void read_lines(int n) {
    int is_wrong = 0;
    for (int i = 0; i < n; i += LINE) is_wrong |= dst[i] != turn;
    if (is_wrong) fail("a message was wrong");
}

static double pingpong(const void *work, int calls) {
    int n = *(const int *)work, peer = me ^ 1, ways = calls + calls % 2;
    PMPI_Barrier(WORLD);
    double begun = PMPI_Wtime();
    for (int way = 0; way < ways; way++) {
        turn++;
        if (peer >= ranks) continue;
        if (way % 2 == me % 2) {
            write_lines(n);
            layered ? ah_send(world, src, n, AH_F64, peer, 0, NULL) : PMPI_Send(src, n, MPI_DOUBLE, peer, 0, WORLD);
        } else {
            layered ? ah_receive(world, dst, n, AH_F64, peer, 0, NULL, NULL)
                    : PMPI_Recv(dst, n, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
            read_lines(n);
        }
    }
    return (PMPI_Wtime() - begun) * calls / ways;
}

static double halo(const void *work, int calls) {
    int n = *(const int *)work, pitch = (n + LINE - 1) / LINE * LINE, sides[] = {(me + ranks - 1) % ranks, (me + 1) % ranks};
    ah_request ours[4];
    ah_options later[4];
    MPI_Request theirs[4];
    for (int i = 0; i < 4; i++) later[i] = (ah_options)AH_OPTIONS(AH_NONBLOCKING, ours + i);
    PMPI_Barrier(WORLD);
    double begun = PMPI_Wtime();
    for (int call = 0; call < calls; call++) {
        turn++;
        write_lines(2 * pitch);
        for (int i = 0; i < 2; i++)
            layered ? ah_receive(world, dst + i * pitch, n, AH_F64, sides[i], i, NULL, later + i)
                    : PMPI_Irecv(dst + i * pitch, n, MPI_DOUBLE, sides[i], i, WORLD, theirs + i);
        for (int i = 0; i < 2; i++)
            layered ? ah_send(world, src + i * pitch, n, AH_F64, sides[1 - i], i, later + 2 + i)
                    : PMPI_Isend(src + i * pitch, n, MPI_DOUBLE, sides[1 - i], i, WORLD, theirs + 2 + i);
        if (layered)
            for (int i = 0; i < 4; i++) ah_wait(ours + i);
        else
            PMPI_Waitall(4, theirs, MPI_STATUSES_IGNORE);
        read_lines(2 * pitch);
    }
    return PMPI_Wtime() - begun;
}

int main(int argc, char **argv) {
    start(argc, argv);
    long first = argc == 4 ? atol(argv[2]) : 0, most = argc == 4 ? atol(argv[3]) : 0;
    if (first < 8 || most < first || most > 1 << 28) fail("usage: messages PAIRS FIRST_BYTES MAX_BYTES, from 8 to 256 MiB");
    ah_init_options options = AH_INIT_OPTIONS;
    options.allgather = allgather;
    options.rank = me;
    options.ranks = ranks;
    ah_set_error_mode(AH_ERRORS_ABORT);
    ah_init(&options, &world);
    src = calloc(2 * (most + 8 * LINE), 1), dst = calloc(2 * (most + 8 * LINE), 1);
    if (!src || !dst) fail("out of memory");
    for (int is_halo = 0; is_halo < 2; is_halo++)
        for (long bytes = first; bytes <= most; bytes *= 8) {
            int n = bytes / 8;
            time_cell(is_halo ? "halo" : "pingpong", bytes, is_halo ? halo : pingpong, &n, 64, 2e-3);
        }
    ah_finalize(&world);
    return MPI_Finalize();
}
