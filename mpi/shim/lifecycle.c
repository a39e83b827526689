/* The start and the end of the layer. */
#include "core.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The ranks leave PMPI_Init together, so one that takes this long to answer will never do so. */
enum { QUICK_TESTS = 256, NAP_MICROSECONDS = 1000, NAPS = 8000, NAPS_PER_RANK = 10 };
/* Every MPI allows it, and few programs will use it. */
enum { GREETING_TAG = 32749 };
/* The lowest rank that finds a fault reports it, and has ended the job before the turn of the next. */
enum { TURN_SECONDS = 3, TURNS = 3 };

static bool has_started;
/* The process that loaded the layer, as against its forks. */
static pid_t process;
/* A request that never completes. */
static handle idle_request;

int launcher_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (getenv(names[i])) return atoi(getenv(names[i]));
    return 0;
}

void end_job(int rank, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    sleep(TURN_SECONDS * (rank < TURNS ? rank : TURNS));
    fprintf(stderr, "allhands: %s\n", cause);
    fflush(NULL);
    _exit(1);
}

/* This counts naps and reads no clock, so the time for which a debugger stops the job does not count. */
static bool completes_in_time(MPI_Request *request, int ranks) {
    int is_over = 0;
    for (long naps = -QUICK_TESTS; naps < NAPS + (long)NAPS_PER_RANK * ranks; naps++) {
        PMPI_Test(request, &is_over, MPI_STATUS_IGNORE);
        if (is_over) return true;
        if (naps < 0) sched_yield();
        else usleep(NAP_MICROSECONDS);
    }
    return false;
}

/* A rank without the layer is running the program by now, whose collectives would match any of ours. So this is a
 * dissemination barrier of empty messages. */
static void require_layer_on_all_ranks(void) {
    struct groups world = host_groups((handle)MPI_COMM_WORLD);
    for (long distance = 1; distance < world.size; distance *= 2) {
        int target = (world.rank + distance) % world.size, source = (world.rank + world.size - distance) % world.size;
        MPI_Request sent, received;
        PMPI_Irecv(NULL, 0, MPI_BYTE, source, GREETING_TAG, MPI_COMM_WORLD, &received);
        PMPI_Isend(NULL, 0, MPI_BYTE, target, GREETING_TAG, MPI_COMM_WORLD, &sent);
        if (!completes_in_time(&received, world.size) || !completes_in_time(&sent, world.size))
            end_job(world.rank, "rank %d has liballhands_mpi.so, but some rank has not joined it in MPI_Init; preload it "
                                "on every rank or on none", world.rank);
    }
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, the oldest last. So this runs after the libraries that
 * clean up in the same way, which may still call collectives. */
static int on_finalize(MPI_Comm comm, int key, void *value, void *state) {
    core_finish((handle)MPI_COMM_WORLD);
    host_free_token(idle_request);
    return MPI_SUCCESS;
}

void start_layer(void) {
    if (has_started) return;
    has_started = true;
    bind_host();
    require_layer_on_all_ranks();
    int finalize_key, level;
    prepare_communicators();
    host_new_token(&idle_request);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &finalize_key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, finalize_key, NULL);
    PMPI_Query_thread(&level);
    struct constants constants = {
        (handle)MPI_COMM_WORLD, (handle)MPI_COMM_SELF, (handle)MPI_COMM_NULL, MPI_IN_PLACE, MPI_ROOT, MPI_PROC_NULL,
    };
    core_start(&constants, level == MPI_THREAD_MULTIPLE);
    define_datatypes();
}

void before_init(void) {
    bind_host();
    core_prepare();
}

int MPI_Abort(MPI_Comm comm, int status) {
    core_abort();
    return PMPI_Abort(comm, status);
}

int MPI_Init(int *argc, char ***argv) {
    before_init();
    int code = PMPI_Init(argc, argv);
    if (code == MPI_SUCCESS) start_layer();
    return code;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    before_init();
    int code = PMPI_Init_thread(argc, argv, required, provided);
    if (code == MPI_SUCCESS) start_layer();
    return code;
}

#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
/* The layer serves nothing here, but needs the host to pass calls on to. */
int MPI_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session) {
    bind_host();
    return PMPI_Session_init(info, handler, session);
}
#endif

/* It is null in a process that has no MPI. */
#pragma weak PMPI_Initialized

__attribute__((constructor)) static void on_load(void) { process = getpid(); }

__attribute__((destructor)) static void on_unload(void) {
    int has_host_started = 0;
    if (!has_started && PMPI_Initialized && getpid() == process) PMPI_Initialized(&has_host_started);
    if (has_host_started && launcher_rank() == 0)
        fputs("allhands: the layer served nothing, because the program or a profiling tool started MPI past its MPI_Init\n",
              stderr);
}

/* A probe would do under some hosts, but others then advance only the transport of its communicator. */
void host_poke(void) { PMPI_Request_get_status((MPI_Request)idle_request, &(int){0}, MPI_STATUS_IGNORE); }

int host_allgather(const void *mine, int bytes, void *all) {
    return PMPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD);
}
