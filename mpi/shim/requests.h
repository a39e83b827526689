/* What the waits and tests share, for one request (requests.c), for arrays (arrays.c) and in messages.c. */
#ifndef ALLHANDS_MPI_REQUESTS_H
#define ALLHANDS_MPI_REQUESTS_H

#include "core.h"

#include <sched.h>

/* For the rest of an entry point that mostly jumps to the host, and should not save registers first. */
#define OUT_OF_LINE __attribute__((noinline)) static

/* The fruitless tests of a wait after which it lets other processes run. */
enum { TESTS_PER_YIELD = 32 };

static inline void relax(unsigned *tests) {
    if (++*tests % TESTS_PER_YIELD == 0) sched_yield();
}

static inline void advance(void) {
    if (is_busy()) core_advance();
}

/* The layer's request behind a handle, or null. */
static inline struct request *find(MPI_Request request) {
    return has_tokens() && request != MPI_REQUEST_NULL ? core_find((handle)request) : NULL;
}

static inline void set_empty(MPI_Status *status) {
    if (status != MPI_STATUS_IGNORE) PMPI_Wait(&(MPI_Request){MPI_REQUEST_NULL}, status);
}

/* Waits for one of the layer's requests, whose handle is in `request`. */
static inline int complete(struct request *ours, MPI_Request *request, MPI_Status *status, bool frees) {
    /* An error handler may throw, so the handle is put right first. */
    if (frees || !core_is_persistent(ours)) *request = MPI_REQUEST_NULL;
    set_empty(status);
    return core_complete(ours, frees);
}

#endif
