/* allhands: collectives, messages and one-sided transport for HPC codes. Valid C99 and C++17; see also allhands.hpp.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 *     ah_team world;
 *     double mine = 1, total;
 *     if (ah_init(NULL, &world) || ah_allreduce(world, &mine, &total, 1, AH_F64, AH_SUM, NULL) || ah_finalize(&world))
 *         fprintf(stderr, "%s\n", ah_error_message());
 *
 * A function that returns int returns AH_OK or one of the AH_ERR_ codes. The names, numbers and layouts in this file
 * never change: structures grow at their end, and say how large they are.
 */
#ifndef ALLHANDS_H
#define ALLHANDS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

/* A call that fails after it has started poisons its team: later calls on the team return the same error. The call's
 * buffers are the caller's again, but its output is unspecified. */
enum {
    AH_OK = 0,
    AH_ERR_ARGUMENT = 1,    /* An argument is wrong. The call did not start, and the team can still be used. */
    AH_ERR_SETTING = 2,     /* A setting is misspelt, out of range or differs between ranks. */
    AH_ERR_UNAVAILABLE = 3, /* A library, device, provider or launcher is missing or cannot be used. */
    AH_ERR_SYSTEM = 4,      /* The system refused memory, descriptors or a call. */
    AH_ERR_MISMATCH = 5,    /* The ranks of a team made different calls. */
    AH_ERR_LOST = 6,        /* A rank died, gave up or cannot be reached. */
    AH_ERR_TIMEOUT = 7,     /* A call waited for longer than ALLHANDS_TIMEOUT. */
    AH_ERR_OPERATOR = 8,    /* A user's operator failed. */
    AH_ERR_INTERNAL = 9,    /* A fault in the library itself. End the program. */
    AH_ERR_DEADLOCK = 10    /* Ranks wait for each other's messages in a cycle. */
};

/* The message of this thread's last error, or "". It lasts until this thread's next error. */
const char *ah_error_message(void);

/* The world rank that this thread's last error blames, for being lost or for disagreeing, or -1. */
int ah_error_peer(void);

enum {
    AH_ERRORS_RETURN = 0, /* A function that fails returns its status. This is the default. */
    AH_ERRORS_ABORT = 1   /* It prints its message and calls ah_abort with its status, so no result needs checking. */
};

/* Sets what an error does, in all threads and jobs of this process. Call it before ah_init to cover that too. */
int ah_set_error_mode(int mode);

/* Flushes C's streams and ends every rank of the job at once, without running exit handlers. The job's exit status is
 * `status`, or 1 where that would look like success. Any thread may call it at any time. A job that was formed through
 * an allgather has no launcher to tell: there it ends this process, which the other ranks then find lost. */
#ifdef __GNUC__
__attribute__((__noreturn__))
#endif
void ah_abort(int status);

/* The library's version, such as "1.2.3". */
const char *ah_version(void);

/* ---- Handles ---- */

/* A handle is a token, not an address. One that is null, freed or of another kind gives AH_ERR_ARGUMENT. */

/* An ordered set of ranks, which all make the same calls on it in the same order, whatever their form. */
typedef struct ah_team_handle *ah_team;
/* A non-blocking or persistent call. */
typedef struct ah_request_handle *ah_request;
/* Memory that every rank of a team can read and write without the owner's taking part. */
typedef struct ah_window_handle *ah_window;
/* The registration of a buffer with the network. */
typedef struct ah_buffer_handle *ah_buffer;
/* Which elements of a buffer with gaps a collective uses. */
typedef struct ah_strides_handle *ah_strides;

/* ---- Starting and ending ---- */

enum {
    AH_THREADS_SINGLE = 0,   /* Only the thread that called ah_init calls; another gets an error. No lock is taken. */
    AH_THREADS_MULTIPLE = 1, /* Any threads call at once, each on teams of its own. */
    AH_THREADS_PROGRESS = 2  /* The same, and a thread of the library's advances calls while the program computes. */
};

/* Fills `all` with every rank's `bytes` bytes of `mine`, in rank order, and returns 0. It must not throw. */
typedef int (*ah_allgather_function)(const void *mine, void *all, size_t bytes, void *context);

typedef struct ah_init_options {
    size_t size;                     /* sizeof(ah_init_options). Zero is the default of every other member. */
    ah_allgather_function allgather; /* Forms the job in place of a launcher. Only ah_init calls it. */
    void *context;                   /* Passed to `allgather`. */
    int rank, ranks;                 /* With `allgather`: this rank, and how many there are. */
    int threads;                     /* AH_THREADS_... */
    int reserved;                    /* Zero. */
} ah_init_options;

#define AH_INIT_OPTIONS {sizeof(ah_init_options), NULL, NULL, 0, 0, AH_THREADS_SINGLE, 0}

/* Joins a job, and makes the team of all its ranks. `options` may be null. A launcher serves a process once, and with
 * no launcher the job has one rank. Any number of jobs can be formed through `allgather`. */
int ah_init(const ah_init_options *options, ah_team *world);

/* Waits for the job's unfinished calls and for the other ranks to end too, frees all the job's handles, and sets
 * `*world` to null. Returns the first failure that no call has returned. */
int ah_finalize(ah_team *world);

/* ---- Teams ---- */

/* This rank's number, and the number of ranks, in the team or in this rank's group of an inter-team. */
int ah_team_rank(ah_team team, int *rank);
int ah_team_size(ah_team team, int *size);
/* The number of ranks in an inter-team's other group, or 0 for an ordinary team. */
int ah_team_remote_size(ah_team team, int *size);
/* Sets what this rank's errors call the team. */
int ah_team_set_name(ah_team team, const char *name);

enum { AH_NO_COLOUR = -1 };
enum {
    AH_LEVEL_NODE = 1,    /* The ranks that share memory. */
    AH_LEVEL_PACKAGE = 2, /* Those of a node that share a socket and a NUMA domain. */
    AH_LEVEL_CACHE = 3    /* Those of a package that share an L3 cache. */
};

/* Each of these five is a collective call on `team`. A rank that is in no new team gets a null handle. */

/* The same ranks, with calls that are independent of those on `team`. */
int ah_team_duplicate(ah_team team, ah_team *made);
/* A team for each colour from 0 up, ordered by key and then by rank. AH_NO_COLOUR joins none. */
int ah_team_split(ah_team team, int64_t colour, int64_t key, ah_team *made);
/* The ranks that share an AH_LEVEL_ of the machine with this one, in their present order. */
int ah_team_split_by(ah_team team, int level, ah_team *made);
/* The listed ranks, in that order. Every rank gives the same list. */
int ah_team_subset(ah_team team, const int *ranks, size_t count, ah_team *made);
/* An inter-team of two disjoint groups. Every rank gives the same lists. On it, results come from the other group and
 * blocks belong to the other group's ranks. It has no scans, no reduce-scatter and no windows, does not work in
 * place, and cannot be split. */
int ah_team_inter(ah_team team, const int *first, size_t first_count, const int *second, size_t second_count,
                  ah_team *made);

/* Waits until all the team's ranks have freed it, and sets `*team` to null. The world ends with ah_finalize. */
int ah_team_free(ah_team *team);
/* The same without waiting. A mismatch that only freeing exposes is then returned by ah_finalize. */
int ah_team_release(ah_team *team);

/* ---- Going on after a failure ----
 *
 * Both calls block, and work on a team that has failed, however many more ranks die meanwhile. All survivors get the
 * same results. A rank that is cut off, or does not come within ALLHANDS_TIMEOUT, is counted out of the job: if it is
 * alive it gets an AH_ERR_LOST that names itself, and all its teams fail. */

/* Sets `*everywhere` to 1 if every rank of the team took part and had `succeeded`, and otherwise to 0. */
int ah_agree(ah_team team, int succeeded, int *everywhere);
/* Makes a team of the survivors, in their present order. `lost` has room for as many ranks as `team` has, and gets the
 * lost ones, ascending, as `team` numbers them. It and `lost_count` may be null. `team` fails if it has not yet, which
 * ends the calls that others wait in. Freeing it, or any team with a lost rank, then succeeds at once. */
int ah_team_shrink(ah_team team, ah_team *made, int *lost, int *lost_count);

/* ---- Types and operators ---- */

typedef int64_t ah_type;
enum {
    AH_I8 = 101, AH_I16 = 102, AH_I32 = 103, AH_I64 = 104,
    AH_U8 = 105, AH_U16 = 106, AH_U32 = 107, AH_U64 = 108,
    AH_F16 = 109, AH_BF16 = 110, AH_F32 = 111, AH_F64 = 112,
    AH_COMPLEX_F32 = 113, /* float _Complex */
    AH_COMPLEX_F64 = 114, /* double _Complex */
    /* For AH_MINLOC and AH_MAXLOC: a struct of a value and then an index, of the two types named. */
    AH_F32_I32 = 115, AH_F64_I32 = 116, AH_I16_I32 = 117, AH_I32_I32 = 118, AH_I64_I32 = 119,
    AH_F32_F32 = 120, AH_F64_F64 = 121
};
/* An element of any other type, such as AH_BYTES(sizeof(struct particle)). Only a user's operator reduces it. */
#define AH_BYTES(bytes) (-(ah_type)(bytes))

/* A built-in operator, or one from ah_op_create. */
typedef int64_t ah_op;
enum {
    AH_SUM = 201, AH_PRODUCT = 202, AH_MIN = 203, AH_MAX = 204,
    AH_BITAND = 205, AH_BITOR = 206, AH_BITXOR = 207,
    AH_AND = 208, AH_OR = 209, AH_XOR = 210,
    AH_MINLOC = 211, AH_MAXLOC = 212
};

/* Sets right[i] = left[i] op right[i] for `count` elements, and returns 0; anything else fails the call. It must be
 * associative and must not throw. It cannot call the library, and above the single level any thread may run it.
 * The elements may be copies in the library's memory, so do not count on an alignment above 16 bytes. */
typedef int (*ah_op_function)(const void *left, void *right, size_t count, void *context);

/* Makes an operator for any team, on elements of the size of `type`, up to 64 KiB. `left` comes from the lower ranks,
 * unless the operator `commutes` and the order is AH_ORDER_ANY. */
int ah_op_create(ah_op_function function, void *context, ah_type type, int commutes, ah_op *made);
/* Sets `*op` to 0. Unfinished and persistent calls go on using its function and context. */
int ah_op_free(ah_op *op);

/* ---- Buffers with gaps ----
 *
 * A collective that does not reduce takes strides for either buffer, in its options. It then behaves as if the buffer
 * held only those elements, side by side: its counts and displacements count them. It makes no copy of the buffer, and
 * does not touch the other elements. Ranks may differ in their strides. The one buffer of ah_bcast is an output.
 * The input and the output may interleave, but must share no element. */

/* Takes a count and a stride for each of `axes` axes, in elements of the size of `type`. The first element is the
 * buffer's first, and the last axis varies fastest, as in nested loops. The axes may come in any order of stride, but
 * each must step past all that those with smaller strides span. Any section or transpose of an array does. */
int ah_strides_create(const size_t *counts, const size_t *strides, size_t axes, ah_type type, ah_strides *made);
/* Sets `*strides` to null. Unfinished and persistent calls are not affected. */
int ah_strides_free(ah_strides *strides);

/* ---- Forms and modes ---- */

enum {
    AH_BLOCKING = 0,    /* Returns when the call is over. */
    AH_NONBLOCKING = 1, /* Waits for no other rank. The buffers are the library's until the request is over. */
    AH_PERSISTENT = 2   /* Only sets the call up, for ah_start. The buffers must exist until the request is freed. */
};
enum {
    AH_MODE_MINE = 0, /* MPI's meaning: a rank's buffers are touched only between its own entry and exit. */
    AH_MODE_NONE = 1, /* Permits less waiting. The buffers are still the caller's again when the call is over. */
    AH_MODE_ALL = 2   /* No data moves before every rank has entered; no rank leaves before all data has moved. */
};
enum {
    AH_ORDER_FIXED = 0, /* One summation tree, so the same bits whatever the algorithm, transport or placement. */
    AH_ORDER_ANY = 1    /* Floating-point results may depend on the algorithm. */
};

/* The last argument of every collective, message, put and get. Null means a blocking call with the defaults. */
typedef struct ah_options {
    size_t size;               /* sizeof(ah_options). Zero is the default of every other member. */
    ah_request *request;       /* Where a call that is not blocking puts its handle; otherwise null. */
    int form;                  /* AH_BLOCKING, AH_NONBLOCKING or AH_PERSISTENT. */
    int entry_mode, exit_mode; /* AH_MODE_..., the same on all ranks. */
    int order;                 /* AH_ORDER_..., the same on all ranks. */
    ah_strides input_strides;  /* Null if the buffer has no gaps. */
    ah_strides output_strides;
} ah_options;

/* ah_options later = AH_OPTIONS(AH_NONBLOCKING, &request); */
#define AH_OPTIONS(form, request) \
    {sizeof(ah_options), (request), (form), AH_MODE_MINE, AH_MODE_MINE, AH_ORDER_FIXED, NULL, NULL}

/* A null request counts as over. Waiting for or testing any request advances them all. */

/* Waits until the call is over. A non-blocking call's handle is then freed and set to null, even if it failed. */
int ah_wait(ah_request *request);
/* Does as ah_wait if the call is over, and sets `*is_over` to 1 or 0. */
int ah_test(ah_request *request, int *is_over);
/* Does as ah_wait to the first of the requests to be over, whatever their kinds, and sets `*index` to its place, even
 * if it failed. It skips null requests, and persistent ones that have been waited for. If that is all, `*index` is
 * `count`. */
int ah_wait_any(ah_request *requests, size_t count, size_t *index);
/* Starts a persistent call that is not running. Ranks may start theirs in different orders. */
int ah_start(ah_request request);
/* Waits for the call if it is running, frees the handle and sets it to null. */
int ah_request_free(ah_request *request);

/* ---- Collectives ----
 *
 * `count` is the number of elements in the vector, or in each rank's block. `counts` and `displacements` have an entry
 * for each rank, in elements, and are copied; with null displacements the blocks follow each other. Arguments that
 * mean nothing on a rank are ignored there, and a buffer of no elements may be null. */

/* As the input: the output holds the input too. Where either has a block for each rank the output does, with this
 * rank's block in its own place. A reduce-scatter leaves its result at the start. Of the rooted calls only the root
 * may work in place, and a scatter's root may instead give this as its output, as in MPI. */
#define AH_IN_PLACE ((void *)1)

/* On an inter-team a root is a rank of the other group, or one of these. */
enum {
    AH_ROOT_HERE = -101,     /* This rank is the root. */
    AH_ROOT_BYSTANDER = -102 /* Another rank of this rank's own group is. */
};

/* Is over on no rank until every rank has entered it. */
int ah_barrier(ah_team team, const ah_options *options);

/* Copies the root's `data` over every other rank's. */
int ah_bcast(ah_team team, void *data, size_t count, ah_type type, int root, const ah_options *options);

/* Combine all ranks' inputs, element by element, into the root's output or into every rank's. */
int ah_reduce(ah_team team, const void *input, void *output, size_t count, ah_type type, ah_op op, int root,
              const ah_options *options);
int ah_allreduce(ah_team team, const void *input, void *output, size_t count, ah_type type, ah_op op,
                 const ah_options *options);

/* Put each rank's input in its block of the root's output. */
int ah_gather(ah_team team, const void *input, void *output, size_t count, ah_type type, int root,
              const ah_options *options);
int ah_gatherv(ah_team team, const void *input, size_t count, void *output, const size_t *counts,
               const size_t *displacements, ah_type type, int root, const ah_options *options);

/* Give each rank its block of the root's input. */
int ah_scatter(ah_team team, const void *input, void *output, size_t count, ah_type type, int root,
               const ah_options *options);
int ah_scatterv(ah_team team, const void *input, const size_t *counts, const size_t *displacements, void *output,
                size_t count, ah_type type, int root, const ah_options *options);

/* Put each rank's input in its block of every rank's output. */
int ah_allgather(ah_team team, const void *input, void *output, size_t count, ah_type type, const ah_options *options);
int ah_allgatherv(ah_team team, const void *input, size_t count, void *output, const size_t *counts,
                  const size_t *displacements, ah_type type, const ah_options *options);

/* Send block j of rank i's input to be block i of rank j's output. In place, the input's blocks are ignored. */
int ah_alltoall(ah_team team, const void *input, void *output, size_t count, ah_type type, const ah_options *options);
int ah_alltoallv(ah_team team, const void *input, const size_t *input_counts, const size_t *input_displacements,
                 void *output, const size_t *output_counts, const size_t *output_displacements, ah_type type,
                 const ah_options *options);

/* Combine all ranks' inputs, element by element, and give each rank its block of the result. */
int ah_reduce_scatter_block(ah_team team, const void *input, void *output, size_t count, ah_type type, ah_op op,
                            const ah_options *options);
int ah_reduce_scatter(ah_team team, const void *input, void *output, const size_t *counts, ah_type type, ah_op op,
                      const ah_options *options);

/* Give each rank the combination of the inputs up to its own: with it, or without it. ah_exscan leaves rank 0's
 * output untouched. */
int ah_scan(ah_team team, const void *input, void *output, size_t count, ah_type type, ah_op op,
            const ah_options *options);
int ah_exscan(ah_team team, const void *input, void *output, size_t count, ah_type type, ah_op op,
              const ah_options *options);

/* The sum of all ranks' terms, or of their products left[i] * right[i], rounded only once. Its bits do not depend on
 * how the terms are spread over the ranks, nor on how many ranks there are. Both block, and `count` is this rank's. */
int ah_exact_sum(ah_team team, const double *terms, size_t count, double *total);
int ah_exact_dot(ah_team team, const double *left, const double *right, size_t count, double *total);

/* ---- Neighbourhood collectives ----
 *
 * A grid or a graph is a team of the same ranks in the same order, on which each rank has sources and destinations.
 * Block i of an output comes from source i, and block j of an alltoall's input goes to destination j. `counts` and
 * `displacements` have an entry for each of those. The two ends of an edge must agree on its bytes. These calls do not
 * work in place. A duplicate keeps the neighbours. */

/* A neighbour that is missing. Its block of the input is not read, and its block of the output is left as it is. */
enum { AH_NO_NEIGHBOR = -2 };

/* Both are collective calls on `team`. */

/* Every rank gives the same size for each axis, and whether it is periodic. The sizes multiply to the team's, and the
 * last axis varies fastest. For each axis in turn, a rank's sources and destinations are the rank below it and the one
 * above. What it sends to the one below arrives there from above. */
int ah_team_grid(ah_team team, const int *sizes, const int *periodic, size_t axes, ah_team *made);
/* Each rank lists its own edges. It may list itself, and any rank several times: such edges pair up in the order of the
 * two lists. If the two ends of an edge disagree, every rank gets an AH_ERR_MISMATCH that names it. */
int ah_team_graph(ah_team team, const int *sources, size_t source_count, const int *destinations,
                  size_t destination_count, ah_team *made);

/* How many sources and destinations this rank has, and who they are. Either list may be null. */
int ah_team_degrees(ah_team team, size_t *source_count, size_t *destination_count);
int ah_team_neighbors(ah_team team, int *sources, int *destinations);
/* This rank's place along each axis of a grid. */
int ah_team_coordinates(ah_team team, int *coordinates);

/* Send this rank's input to each of its destinations. */
int ah_neighbor_allgather(ah_team team, const void *input, void *output, size_t count, ah_type type,
                          const ah_options *options);
int ah_neighbor_allgatherv(ah_team team, const void *input, size_t count, void *output, const size_t *counts,
                           const size_t *displacements, ah_type type, const ah_options *options);

/* Send each destination a block of its own. */
int ah_neighbor_alltoall(ah_team team, const void *input, void *output, size_t count, ah_type type,
                         const ah_options *options);
int ah_neighbor_alltoallv(ah_team team, const void *input, const size_t *input_counts,
                          const size_t *input_displacements, void *output, const size_t *output_counts,
                          const size_t *output_displacements, ah_type type, const ah_options *options);

/* ---- Messages ----
 *
 * A message goes from one rank to another, of the other group on an inter-team, with a tag from 0 up. Messages of one
 * pair and tag keep their order. It may be shorter than the buffer that receives it. One that is longer, or of another
 * type, is an AH_ERR_MISMATCH; of types that are not built in, only the sizes are compared.
 *
 * The options give the form, and strides for the data that is sent (the input) and received (the output). With
 * AH_NO_NEIGHBOR as its rank, a send or a receive does nothing. */

/* As the rank or the tag of a receive or a probe. */
enum { AH_ANY = -103 };

/* What has arrived. If nothing has, because the receive was cancelled or from nobody, `rank` is AH_NO_NEIGHBOR. */
typedef struct ah_received {
    int rank, tag;
    size_t count; /* In elements. */
} ah_received;

/* Is over when `data` is free again. That may be only once the message is being received. */
int ah_send(ah_team team, const void *data, size_t count, ah_type type, int to, int tag, const ah_options *options);
/* `received` may be null. It is filled by the wait or test that finds the call over, and must exist until then. */
int ah_receive(ah_team team, void *data, size_t count, ah_type type, int from, int tag, ah_received *received,
               const ah_options *options);
/* A send and a receive that advance together, so that ranks which all call it cannot block each other. */
int ah_exchange(ah_team team, const void *input, size_t input_count, int to, void *output, size_t output_count,
                int from, ah_type type, int tag, ah_received *received, const ah_options *options);

/* Describe the message that such a receive would get, and leave it there. The second does not wait for one. */
int ah_probe(ah_team team, int from, int tag, ah_received *next);
int ah_try_probe(ah_team team, int from, int tag, ah_received *next, int *has_come);

/* Withdraws a receive that no message has matched, and sets `*is_cancelled`, which may be null, to 1 or 0. Any other
 * call goes on. Either way, the request must still be waited for. */
int ah_cancel(ah_request request, int *is_cancelled);

/* Elements for a rank, or from one. */
typedef struct ah_parcel {
    const void *data;
    size_t count;
    int rank;
} ah_parcel;

/* A collective call, in which each rank sends any parcels to any ranks, and need not know who sends to it. `*arrived`
 * is set to a list of `*arrivals` parcels in rank order, or to null if there are none. Their elements follow each other
 * from an address that is a multiple of 64. They are the caller's to change, and one free(*arrived) frees them with the
 * list. */
int ah_sparse_exchange(ah_team team, const ah_parcel *parcels, size_t count, ah_type type, ah_parcel **arrived,
                       size_t *arrivals);

/* Runs for each active message, and returns 0. Anything else fails the sender's next ah_flush_active, and is an
 * AH_ERR_OPERATOR in this rank's next ah_poll or flush. `data` is aligned to 16 bytes, and lasts until it returns. It
 * must not throw, and of the library's functions it can call only ah_reply and ah_abort. */
typedef int (*ah_handler_function)(int from, const void *data, size_t count, void *context);

/* Sets this rank's handler with a number from 0 to 65535, for elements of `type`. It runs on this thread, inside any
 * call that waits or tests, and in ah_poll. Unless `release` is null, it is called on `context` once the handler can
 * run no more, which is at once if this call fails. */
int ah_set_handler(ah_team team, int number, ah_type type, ah_handler_function function, void *context,
                   void (*release)(void *context));
/* Has a rank run one of its handlers on these elements. It returns when `data` is free again. */
int ah_send_active(ah_team team, const void *data, size_t count, ah_type type, int to, int number);
/* Inside a handler: does the same to the rank whose message it has. The handler of a reply cannot reply. */
int ah_reply(const void *data, size_t count, ah_type type, int number);
/* Waits until all the active messages that this rank has sent on the team, and their replies, have run. */
int ah_flush_active(ah_team team);
/* Runs the handlers of what has arrived, and waits for nothing. */
int ah_poll(ah_team team);

/* ---- Windows ----
 *
 * Each rank owns one part of a window. Offsets and lengths count bytes. A range outside the target's part is an
 * AH_ERR_ARGUMENT, which changes nothing; a mismatch or a timeout poisons the window, but not the team that made it.
 * One thread at a time uses a window.
 *
 * When a rank is lost, the window keeps working among the living. What waits for that rank gives AH_ERR_LOST, and from
 * then on so does every transfer or flush that names it. The signals that it had sent can still be taken.
 *
 * Towards one rank, a signal, a get and an atomic each follow all the puts that this rank started before them. Two puts
 * to one place need a flush between them. A get that races with a put yields a mix of old and new bytes. */

/* A collective call, in which this rank gives a zeroed, page-aligned part of any length. */
int ah_window_create(ah_team team, size_t bytes, ah_window *made);
/* The length of a rank's part, and its address if the rank is on this node, else null. Either result may be null. */
int ah_window_part(ah_window window, int rank, void **start, size_t *bytes);
/* Flushes, waits until every rank has freed the window, and sets `*window` to null. */
int ah_window_free(ah_window *window);
/* The same without waiting for the other ranks. A failure of the flush is printed. */
int ah_window_release(ah_window *window);

/* A put is over when `data` is free again, though it may still be on its way. A get is over when `data` is filled.
 * The options may ask for AH_NONBLOCKING and give strides, and nothing else. A put's input is `data` and its output is
 * the part from `offset` on; for a get it is the other way round. Strides must pick exactly `bytes` bytes, and `data`
 * must then share no element with what is used of the part. */
int ah_put(ah_window window, int rank, size_t offset, const void *data, size_t bytes, const ah_options *options);
int ah_get(ah_window window, int rank, size_t offset, void *data, size_t bytes, const ah_options *options);
/* A put, which may be empty, and then a signal to the rank. */
int ah_put_signal(ah_window window, int rank, size_t offset, const void *data, size_t bytes, const ah_options *options);

/* Take the next signal from a rank. All that the rank put here up to that signal is then visible. */
int ah_wait_signal(ah_window window, int from);
int ah_test_signal(ah_window window, int from, int *has_come);
/* The same for a signal from any rank, which `*from` is set to. Ranks that have all signalled take turns. */
int ah_wait_any_signal(ah_window window, int *from);
int ah_test_any_signal(ah_window window, int *from, int *has_come);

/* Wait until all that this rank has started towards one rank, or towards any, is over and visible there. */
int ah_flush(ah_window window, int rank);
int ah_flush_all(ah_window window);

/* On the word at an offset that is a multiple of 8. They are atomic against each other, but not against puts, gets or
 * direct access. `old` gets the word's old value, and may be null. */
int ah_fetch_add(ah_window window, int rank, size_t offset, uint64_t value, uint64_t *old);
int ah_swap(ah_window window, int rank, size_t offset, uint64_t value, uint64_t *old);
int ah_compare_swap(ah_window window, int rank, size_t offset, uint64_t expected, uint64_t value, uint64_t *old);

/* ---- Registered buffers ----
 *
 * The network reads and writes any range of these in place, in the calls of any team or window of the job, where it
 * would copy other memory through bounce buffers. No other rank takes part in making one. On an RDMA network it is
 * locked memory, and costly to make: make it once. */

/* Allocates zeroed, page-aligned memory, which lasts until its handle is freed or the job ends. */
int ah_buffer_allocate(ah_team team, size_t bytes, void **start, ah_buffer *made);
/* Registers the caller's writable memory, which must outlast the handle and overlap no other registered buffer. */
int ah_buffer_register(ah_team team, void *start, size_t bytes, ah_buffer *made);
/* Sets `*buffer` to null. No unfinished or persistent call may be using the memory. */
int ah_buffer_free(ah_buffer *buffer);

#ifdef __cplusplus
}
#endif

#endif
