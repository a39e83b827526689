/* The boundary between the shim, which knows the host's mpi.h, and the core in ../src, which does not. */
#ifndef ALLHANDS_MPI_CORE_H
#define ALLHANDS_MPI_CORE_H

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* A C handle of the host's, whether that is a pointer or an integer. */
typedef uintptr_t handle;

/* The first sixteen are in the order of the engine's Collective. */
enum collective {
    BARRIER, BCAST, REDUCE, ALLREDUCE, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV,
    REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, SCAN, EXSCAN, ALLTOALLW,
    NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV, NEIGHBOR_ALLTOALL, NEIGHBOR_ALLTOALLV, NEIGHBOR_ALLTOALLW
};

/* Arguments in ../src/arguments.rs. */
struct arguments {
    const void *send;
    int64_t send_count;
    const void *send_counts, *send_displacements;
    handle send_type;
    const void *send_types;
    const void *receive;
    int64_t receive_count;
    const void *receive_counts, *receive_displacements;
    handle receive_type;
    const void *receive_types;
    handle op, comm;
    int root;
    uint8_t collective;
    bool is_large, is_fortran;
};

/* These mirror ../src/host.rs, and Function in ../src/operator.rs. */
struct constants { handle world, alone, null_communicator; void *in_place; int root, no_process; };
struct groups { int rank, size, remote_size; };
enum convention { IN_C, IN_C_LARGE, IN_FORTRAN };
struct function { uintptr_t address; enum convention convention; bool commutes; };
enum class { BAD_ARGUMENT, BAD_BUFFER, BAD_COUNT, BAD_DATATYPE, BAD_ROOT, BAD_REQUEST, TRUNCATED, NOT_SAME, NO_MEMORY, OTHER_ERROR };

/* ---- The core ---- */

/* The three forms of a collective. Each returns an MPI code, which it has raised, or PASS: call the host instead. */
enum { PASS = -1 };
int core_run(const struct arguments *arguments);
int core_begin(const struct arguments *arguments, handle *token);
int core_persist(const struct arguments *arguments, handle *token);

struct request;
enum phase { INACTIVE, RUNNING, OVER };
extern atomic_bool core_is_busy;
extern atomic_size_t core_tokens_in_use;
/* The request behind a token, or null for any other handle. */
struct request *core_find(handle request);
bool core_is_persistent(const struct request *request);
int core_restart(struct request *request);
/* The first does not advance the call, and the second does so once. */
enum phase core_phase(struct request *request);
enum phase core_test(struct request *request);
/* Waits, and leaves the request inactive or, if it is not persistent or the caller frees it, gone. */
int core_complete(struct request *request, bool frees);
/* Advances the unfinished calls, and says whether anything moved. */
bool core_advance(void);

/* Registers the process for membarrier, which takes the kernel some 10 ms once there is a second thread. */
void core_prepare(void);

void core_start(const struct constants *constants, bool is_threaded);
void core_finish(handle world);
/* Prints the report so far, if one is wanted. */
void core_abort(void);
/* A null function forgets the operator. */
void core_define_function(handle op, const struct function *function);

/* Origin in ../src/registry.rs. */
enum origin { REGROUPED, DUPLICATE, UNFINISHED_DUPLICATE, LISTED_GRAPH };
/* Takes what a constructor made, even if that is null. The call was collective over the parent, unless that is null. */
void core_record(handle comm, handle parent, enum origin origin);
void core_forget(handle comm);

/* ---- The host, as the core sees it ---- */

/* Lets the host advance its own messages. */
void host_poke(void);
/* Over the world. */
int host_allgather(const void *mine, int bytes, void *all);
/* Replaces each value by its maximum over all ranks, those of both groups of an intercommunicator. */
int host_maximum(handle comm, uint64_t values[2]);
/* Replaces each value by its wrapping sum over an intracommunicator. */
int host_sum(handle comm, uint64_t values[2]);
struct groups host_groups(handle comm);
/* Topology in ../src/topology.rs. A grid gives its number of axes as both lengths. */
struct topology { enum { NO_TOPOLOGY, GRID, GRAPH } kind; int lengths[2]; };
struct topology host_topology(handle comm);
/* Fills in a grid's sizes and periods, or a graph's sources and destinations. `spare` has room for both lengths. */
void host_topology_lists(handle comm, int *first, int *second, int *spare);
/* False if a process is not in the world. */
bool host_world_ranks(handle comm, bool is_remote, int *ranks);
/* Returns the length, with no terminator. */
size_t host_name(handle comm, char *name, size_t bytes);
/* Has core_forget called when the communicator is freed. */
void host_watch(handle comm);
/* Calls the communicator's error handler, and returns the code. */
int host_raise(handle comm, enum class class);
bool host_new_token(handle *token);
void host_free_token(handle token);

/* ---- Within the shim ---- */

/* Binds the layer to the program's MPI, or ends the job if that is another one. Repeating it does nothing. */
void bind_host(void);
/* The rank that the launcher gave this process, or zero. */
int launcher_rank(void);
/* Prints the cause, once for the job, and exits. */
_Noreturn void end_job(int rank, const char *format, ...) __attribute__((format(printf, 2, 3)));
void before_init(void);
/* Starts the layer once the host has started. Repeating it does nothing. */
void start_layer(void);
void prepare_communicators(void);
/* Forgets a communicator that the host is about to free. */
void before_free(MPI_Comm comm);
void define_datatypes(void);

static inline bool is_busy(void) { return atomic_load_explicit(&core_is_busy, memory_order_relaxed); }
static inline bool has_tokens(void) { return atomic_load_explicit(&core_tokens_in_use, memory_order_relaxed) != 0; }

#pragma GCC visibility pop

#endif
