/* Whether a collective goes to the layer or to the host: ALLHANDS_PASS and ALLHANDS_COMPARE, in ../src/routing. */
#ifndef ALLHANDS_MPI_ROUTING_H
#define ALLHANDS_MPI_ROUTING_H

#include "core.h"

#pragma GCC visibility push(hidden)

/* These mirror Form in ../src/operation.rs and Route in ../src/entry/routing.rs. */
enum form { FORM_BLOCKING, FORM_NON_BLOCKING, FORM_PERSISTENT };
struct route { bool to_host, is_timed; };

/* Whether either variable is set. */
extern atomic_bool core_is_routing;
struct route core_route(const struct arguments *arguments, enum form form);
/* Ends a call that is timed. */
void core_returned(const struct arguments *arguments, bool succeeded);

/* The monotonic clock, in nanoseconds. */
int64_t host_now(void);
/* What to add to this rank's clock to get that of rank 0. This and the next two are collective over the world. */
int64_t host_clock_offset(void);
/* An alltoall of one count, and an alltoallv of blocks of bytes that lie end to end. */
void host_exchange_counts(const int *sent, int *received);
void host_exchange(const void *sent, const int *sent_counts, void *received, const int *received_counts);

#pragma GCC visibility pop

#define IS_ROUTING() __builtin_expect(atomic_load_explicit(&core_is_routing, memory_order_relaxed), false)

/* Makes a blocking call and sets `code`. ON_HOST is a statement that does the same on the host. */
#define RUN(code, arguments, ON_HOST)                                       \
    if (IS_ROUTING()) {                                                     \
        struct route route = core_route(arguments, FORM_BLOCKING);          \
        if (route.to_host || (code = core_run(arguments)) == PASS) ON_HOST; \
        if (route.is_timed) core_returned(arguments, code == MPI_SUCCESS);  \
    } else if ((code = core_run(arguments)) == PASS) ON_HOST

/* As core_begin or core_persist, whichever fits the form. */
static inline int defer(const struct arguments *arguments, enum form form, handle *token) {
    if (IS_ROUTING() && core_route(arguments, form).to_host) return PASS;
    return form == FORM_PERSISTENT ? core_persist(arguments, token) : core_begin(arguments, token);
}

#endif
