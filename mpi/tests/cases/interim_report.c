/* Run by interim_report.sh. After three barriers rank 0 waits in a bcast that rank 1 never makes, and the job ends as
 * the argument says. */
#include "../check.h"

#include <signal.h>
#include <unistd.h>

static void on_termination(int signal) {
    const char text[] = "the program's handler ran\n";
    _exit(write(STDERR_FILENO, text, sizeof text - 1) > 0 ? 3 : 4);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "handled")) signal(SIGTERM, on_termination);
    start_mpi();
    int first = getpid();
    PMPI_Bcast(&first, 1, MPI_INT, 0, WORLD);
    for (int i = 0; i < 3; i++) MPI_Barrier(WORLD);
    if (me == 0) MPI_Bcast(&first, 1, MPI_INT, 1, WORLD);
    sleep(1);
    if (!strcmp(argv[1], "abort")) MPI_Abort(WORLD, 5);
    kill(first, SIGTERM);
    pause();
}
