/* The Fortran entry points that would otherwise reach the host past the C ones.
 *
 * All of Open MPI's bindings call PMPI_ directly. MPICH's call MPI_, except for the routines of mpi_f08 that take no
 * buffer, and MPI_OP_CREATE. The standard ABI has no Fortran library of its own.
 *
 * In mpif.h, mpi and mpi_f08 alike, every argument is passed by address and a handle is one integer. So one function
 * serves all three; only mpi_f08 may leave the error code out. */
#define _GNU_SOURCE
#include "routing.h"

#include "collectives.h"

#ifndef MPI_ABI_VERSION

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(sizeof(MPI_Fint) == sizeof(int), "arrays of counts are read as int");

typedef void routine(void);

/* The host's routine of the same name. Its library may have been opened privately, or dropped by the linker. */
static routine *next_routine(_Atomic(routine *) *known, const char *name) {
    static const char *const libraries[] = {
#ifdef OPEN_MPI
        "libmpi_mpifh.so.40", "libmpi_usempif08.so.40",
#else
        "libmpifort.so.12", "libmpichfort.so.12",
#endif
    };
    if (*known) return *known;
    void *found = dlsym(RTLD_NEXT, name);
    for (size_t i = 0; !found && i < sizeof libraries / sizeof *libraries; i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY);
        if (library) found = dlsym(library, name);
    }
    if (!found) {
        fprintf(stderr, "allhands: the host MPI has no %s; build the layer with the program's own mpicc\n", name);
        abort();
    }
    return *known = (routine *)found;
}

#define CALL_HOST(...)                                                                \
    do {                                                                              \
        static _Atomic(routine *) known;                                              \
        ((own_type *)next_routine(&known, __func__))(__VA_ARGS__);                    \
    } while (0)

/* Defines a routine whose body sees `code`, which it sets to the result, and may CALL_HOST with `&code` last. */
#define DEFINE(symbol, parameters, ...)     \
    void symbol parameters {                \
        typedef void own_type parameters __attribute__((unused)); \
        MPI_Fint code;                      \
        __VA_ARGS__                         \
        if (error) *error = code;           \
    }
#define IN_BOTH(name, ...) DEFINE(name##_, __VA_ARGS__) DEFINE(name##_f08_, __VA_ARGS__)
#ifdef OPEN_MPI
#define ROUTINE_NAMED(name, ...) IN_BOTH(name, __VA_ARGS__)
#else
#define ROUTINE_NAMED(name, ...) DEFINE(name##_f08_, __VA_ARGS__)
#endif
#define ROUTINE(name, ...) ROUTINE_NAMED(name, __VA_ARGS__)

/* ---- Collectives ---- */

#ifdef OPEN_MPI
extern int mpi_fortran_in_place_ __attribute__((weak)), mpi_fortran_bottom_ __attribute__((weak));

static void *buffer_f2c(void *buffer) {
    return buffer == &mpi_fortran_in_place_ ? MPI_IN_PLACE : buffer == &mpi_fortran_bottom_ ? MPI_BOTTOM : buffer;
}
#endif

#define FROM_INPUT(name) buffer_f2c(name)
#define FROM_OUTPUT(name) buffer_f2c(name)
#define FROM_COUNT(name) *name
#define FROM_RANK(name) *name
#define FROM_COUNTS(name) name
#define FROM_DISPLACEMENTS(name) name
#define FROM_ADDRESSES(name) name
#define FROM_TYPES(name) name
#define FROM_TYPE(name) (handle)PMPI_Type_f2c(*name)
#define FROM_OP(name) (handle)PMPI_Op_f2c(*name)

#define DECLARE(kind, name) MPI_Fint *name,
#define FORWARD(kind, name) name,
#define RECORD(kind, name) .name = FROM_##kind(name),
#define ARGUMENTS(number, PARAMETERS) \
    &(struct arguments){PARAMETERS(RECORD).comm = (handle)PMPI_Comm_f2c(*comm), .collective = number, .is_fortran = true}

#define BLOCKING(name, number, PARAMETERS)                                \
    ROUTINE(name, (PARAMETERS(DECLARE) MPI_Fint *comm, MPI_Fint *error),  \
            const struct arguments *arguments = ARGUMENTS(number, PARAMETERS); \
            RUN(code, arguments, CALL_HOST(PARAMETERS(FORWARD) comm, &code));)

#define DEFERRED(name, form, number, PARAMETERS, MORE)                                                     \
    ROUTINE(name, (PARAMETERS(DECLARE) MPI_Fint *comm, MORE(DECLARE) MPI_Fint *request, MPI_Fint *error),  \
            handle token = (handle)MPI_REQUEST_NULL;                                                       \
            code = defer(ARGUMENTS(number, PARAMETERS), form, &token);                                     \
            if (code == PASS) CALL_HOST(PARAMETERS(FORWARD) comm, MORE(FORWARD) request, &code);           \
            else *request = PMPI_Request_c2f((MPI_Request)token);)

#define WITH_INFO(P) P(INFO, info)
#ifdef PERSISTENT
#define STANDING(name, ...) DEFERRED(FORTRAN_PERSISTENT(name), FORM_PERSISTENT, __VA_ARGS__, WITH_INFO)
#else
#define STANDING(name, ...)
#endif
#define FORMS(Name, name, number, PARAMETERS)                              \
    BLOCKING(mpi_##name, number, PARAMETERS)                               \
    DEFERRED(mpi_i##name, FORM_NON_BLOCKING, number, PARAMETERS, NO_PARAMETERS) \
    STANDING(name##_init, number, PARAMETERS)

COLLECTIVE_WITHOUT_DATA(FORMS)
#ifdef OPEN_MPI
COLLECTIVES_WITH_DATA(FORMS)
#endif

/* ---- Start-up, communicators and operators ---- */

ROUTINE(mpi_init, (MPI_Fint *error), before_init(); CALL_HOST(&code); if (code == MPI_SUCCESS) start_layer();)
ROUTINE(mpi_init_thread, (MPI_Fint *required, MPI_Fint *provided, MPI_Fint *error),
        before_init(); CALL_HOST(required, provided, &code); if (code == MPI_SUCCESS) start_layer();)
ROUTINE(mpi_abort, (MPI_Fint *comm, MPI_Fint *status, MPI_Fint *error), code = MPI_Abort(PMPI_Comm_f2c(*comm), *status);)

/* The arguments between a constructor's first and its result are only handed on. */
#define BETWEEN_0(P)
#define BETWEEN_1(P) P(ANY, a)
#define BETWEEN_2(P) BETWEEN_1(P) P(ANY, b)
#define BETWEEN_3(P) BETWEEN_2(P) P(ANY, c)
#define BETWEEN_4(P) BETWEEN_3(P) P(ANY, d)
#define BETWEEN_7(P) BETWEEN_4(P) P(ANY, e) P(ANY, f) P(ANY, g)
#define BETWEEN_8(P) BETWEEN_7(P) P(ANY, h)
#define CONSTRUCTOR(name, parent, origin, BETWEEN)                                     \
    ROUTINE(name, (MPI_Fint *comm, BETWEEN(DECLARE) MPI_Fint *made, MPI_Fint *error),  \
            CALL_HOST(comm, BETWEEN(FORWARD) made, &code);                             \
            if (code == MPI_SUCCESS) core_record((handle)PMPI_Comm_f2c(*made), (handle)parent, origin);)
#define COPY(name, BETWEEN) CONSTRUCTOR(name, PMPI_Comm_f2c(*comm), DUPLICATE, BETWEEN)
#define CHILD(name, BETWEEN) CONSTRUCTOR(name, PMPI_Comm_f2c(*comm), REGROUPED, BETWEEN)
#define GRAPH_OF_LISTS(name, BETWEEN) CONSTRUCTOR(name, PMPI_Comm_f2c(*comm), LISTED_GRAPH, BETWEEN)
#define ROOT(name, BETWEEN) CONSTRUCTOR(name, MPI_COMM_NULL, REGROUPED, BETWEEN)

COPY(mpi_comm_dup, BETWEEN_0)
COPY(mpi_comm_dup_with_info, BETWEEN_1)
CHILD(mpi_comm_create, BETWEEN_1)
ROOT(mpi_comm_create_group, BETWEEN_2)
CHILD(mpi_comm_split, BETWEEN_2)
CHILD(mpi_comm_split_type, BETWEEN_3)
ROOT(mpi_intercomm_create, BETWEEN_4)
CHILD(mpi_intercomm_merge, BETWEEN_1)
CHILD(mpi_cart_create, BETWEEN_4)
CHILD(mpi_cart_sub, BETWEEN_1)
GRAPH_OF_LISTS(mpi_graph_create, BETWEEN_4)
CHILD(mpi_dist_graph_create, BETWEEN_7)
GRAPH_OF_LISTS(mpi_dist_graph_create_adjacent, BETWEEN_8)

#define BEGIN_COPY(call)                     \
    MPI_Comm copy = MPI_COMM_NULL;           \
    MPI_Request started = MPI_REQUEST_NULL;  \
    code = call;                             \
    *made = PMPI_Comm_c2f(copy);             \
    *request = PMPI_Request_c2f(started);

ROUTINE(mpi_comm_idup, (MPI_Fint *comm, MPI_Fint *made, MPI_Fint *request, MPI_Fint *error),
        BEGIN_COPY(MPI_Comm_idup(PMPI_Comm_f2c(*comm), &copy, &started)))
#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
ROUTINE(mpi_comm_idup_with_info, (MPI_Fint *comm, MPI_Fint *info, MPI_Fint *made, MPI_Fint *request, MPI_Fint *error),
        BEGIN_COPY(MPI_Comm_idup_with_info(PMPI_Comm_f2c(*comm), PMPI_Info_f2c(*info), &copy, &started)))
#endif

ROUTINE(mpi_comm_free, (MPI_Fint *comm, MPI_Fint *error), before_free(PMPI_Comm_f2c(*comm)); CALL_HOST(comm, &code);)

IN_BOTH(mpi_op_create, (routine *function, MPI_Fint *commutes, MPI_Fint *op, MPI_Fint *error),
        CALL_HOST(function, commutes, op, &code);
        if (code == MPI_SUCCESS)
            core_define_function((handle)PMPI_Op_f2c(*op), &(struct function){(uintptr_t)function, IN_FORTRAN, *commutes});)
ROUTINE(mpi_op_free, (MPI_Fint *op, MPI_Fint *error),
        core_define_function((handle)PMPI_Op_f2c(*op), NULL); CALL_HOST(op, &code);)

/* ---- Requests: convert, call the C entry point, convert back ---- */

#ifdef OPEN_MPI
#define IS_IGNORED(status) ((status) == MPI_F_STATUS_IGNORE || (status) == MPI_F_STATUSES_IGNORE)
#else
#define IS_IGNORED(status) ((void *)(status) == MPI_F08_STATUS_IGNORE || (void *)(status) == MPI_F08_STATUSES_IGNORE)
#endif

enum { STATUS_WORDS = sizeof(MPI_Status) / sizeof(MPI_Fint), SMALL_BATCH = 8 };

/* Fortran's requests and statuses, with C's beside them. */
struct batch {
    int count;
    MPI_Fint *fortran_requests, *fortran_statuses;
    MPI_Request *requests, few_requests[SMALL_BATCH];
    MPI_Status *statuses, few_statuses[SMALL_BATCH];
};

static void open_batch(struct batch *batch, int count, MPI_Fint *requests, MPI_Fint *statuses) {
    batch->count = count;
    batch->fortran_requests = requests;
    batch->fortran_statuses = IS_IGNORED(statuses) ? NULL : statuses;
    batch->requests = count > SMALL_BATCH ? malloc(count * sizeof(MPI_Request)) : batch->few_requests;
    batch->statuses = count > SMALL_BATCH ? malloc(count * sizeof(MPI_Status)) : batch->few_statuses;
    if (!batch->requests || !batch->statuses) PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
    for (int i = 0; i < count; i++) batch->requests[i] = PMPI_Request_f2c(requests[i]);
}

static void close_batch(struct batch *batch, int statuses) {
    for (int i = 0; i < batch->count; i++) {
        /* MPI_REQUEST_GET_STATUS may be given a constant, which lies in read-only memory. */
        MPI_Fint request = PMPI_Request_c2f(batch->requests[i]);
        if (batch->fortran_requests[i] != request) batch->fortran_requests[i] = request;
    }
    for (int i = 0; i < statuses && batch->fortran_statuses; i++)
        PMPI_Status_c2f(&batch->statuses[i], batch->fortran_statuses + i * STATUS_WORDS);
    if (batch->count <= SMALL_BATCH) return;
    free(batch->requests);
    free(batch->statuses);
}

/* Makes the indices that a call returned count from one, and returns their number. */
static int renumber(int count, MPI_Fint indices[]) {
    for (int i = 0; i < count; i++) indices[i] += indices[i] != MPI_UNDEFINED;
    return count;
}

#define UNWRAP(...) __VA_ARGS__
/* `call` is the C form, on `batch`, and `filled` says how many statuses it set. */
#define ON_REQUESTS(name, parameters, arguments, count, statuses, call, filled)  \
    ROUTINE(name, (UNWRAP parameters, MPI_Fint *error),                          \
            if (has_tokens() || is_busy()) {                                     \
                struct batch batch;                                              \
                open_batch(&batch, count, requests, statuses);                   \
                code = call;                                                     \
                close_batch(&batch, filled);                                     \
            } else CALL_HOST(UNWRAP arguments, &code);)

typedef MPI_Fint *word;
ON_REQUESTS(mpi_start, (word requests), (requests), 1, NULL, MPI_Start(batch.requests), 0)
ON_REQUESTS(mpi_startall, (word count, word requests), (count, requests), *count, NULL,
            MPI_Startall(*count, batch.requests), 0)
ON_REQUESTS(mpi_request_free, (word requests), (requests), 1, NULL, MPI_Request_free(batch.requests), 0)
ON_REQUESTS(mpi_wait, (word requests, word status), (requests, status), 1, status,
            MPI_Wait(batch.requests, batch.statuses), 1)
ON_REQUESTS(mpi_test, (word requests, word flag, word status), (requests, flag, status), 1, status,
            MPI_Test(batch.requests, flag, batch.statuses), *flag != 0)
ON_REQUESTS(mpi_request_get_status, (word requests, word flag, word status), (requests, flag, status), 1, status,
            MPI_Request_get_status(*batch.requests, flag, batch.statuses), *flag != 0)
ON_REQUESTS(mpi_waitall, (word count, word requests, word status), (count, requests, status), *count, status,
            MPI_Waitall(*count, batch.requests, batch.statuses), *count)
ON_REQUESTS(mpi_testall, (word count, word requests, word flag, word status), (count, requests, flag, status), *count,
            status, MPI_Testall(*count, batch.requests, flag, batch.statuses), *flag ? *count : 0)
ON_REQUESTS(mpi_waitany, (word count, word requests, word index, word status), (count, requests, index, status), *count,
            status, MPI_Waitany(*count, batch.requests, index, batch.statuses), renumber(1, index))
ON_REQUESTS(mpi_testany, (word count, word requests, word index, word flag, word status),
            (count, requests, index, flag, status), *count, status,
            MPI_Testany(*count, batch.requests, index, flag, batch.statuses), renumber(*flag != 0, index))
ON_REQUESTS(mpi_waitsome, (word count, word requests, word done, word indices, word status),
            (count, requests, done, indices, status), *count, status,
            MPI_Waitsome(*count, batch.requests, done, indices, batch.statuses), renumber(*done, indices))
ON_REQUESTS(mpi_testsome, (word count, word requests, word done, word indices, word status),
            (count, requests, done, indices, status), *count, status,
            MPI_Testsome(*count, batch.requests, done, indices, batch.statuses), renumber(*done, indices))
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
ON_REQUESTS(mpi_request_get_status_all, (word count, word requests, word flag, word status),
            (count, requests, flag, status), *count, status,
            MPI_Request_get_status_all(*count, batch.requests, flag, batch.statuses), *flag ? *count : 0)
ON_REQUESTS(mpi_request_get_status_any, (word count, word requests, word index, word flag, word status),
            (count, requests, index, flag, status), *count, status,
            MPI_Request_get_status_any(*count, batch.requests, index, flag, batch.statuses), renumber(*flag != 0, index))
ON_REQUESTS(mpi_request_get_status_some, (word count, word requests, word done, word indices, word status),
            (count, requests, done, indices, status), *count, status,
            MPI_Request_get_status_some(*count, batch.requests, done, indices, batch.statuses), renumber(*done, indices))
#endif

#endif
