/* The C entry points of the collectives, generated from the table. */
#include "routing.h"

#include "collectives.h"

/* The type of each kind of parameter. COUNT_TYPE and DISPLACEMENT_TYPE widen for the large-count forms. */
#define C_INPUT const void *
#define C_OUTPUT void *
#define C_COUNT COUNT_TYPE
#define C_COUNTS const COUNT_TYPE *
#define C_DISPLACEMENTS const DISPLACEMENT_TYPE *
#define C_ADDRESSES const MPI_Aint *
#define C_TYPE MPI_Datatype
#define C_TYPES const MPI_Datatype *
#define C_OP MPI_Op
#define C_RANK int

#define DECLARE(kind, name) C_##kind name,
#define FORWARD(kind, name) name,
/* Reading a parameter back from its record spares the call that is served from saving it in a register. */
#define RECALL(kind, name) (C_##kind)arguments.name,
#define RECORD(kind, name) arguments.name = (__typeof__(arguments.name))name;

/* The core reads only the arrays that the collective has. Clearing the others would cost time. */
#define RECORD_ALL(code, PARAMETERS)                    \
    struct arguments arguments;                         \
    arguments.send = arguments.receive = NULL;          \
    arguments.send_count = arguments.receive_count = 0; \
    arguments.send_type = arguments.receive_type = 0;   \
    arguments.op = arguments.root = 0;                  \
    arguments.comm = (handle)comm;                      \
    arguments.collective = code;                        \
    arguments.is_large = sizeof(COUNT_TYPE) > sizeof(int); \
    arguments.is_fortran = false;                       \
    PARAMETERS(RECORD)

#define BLOCKING(name, code, PARAMETERS)                                         \
    int MPI_##name(PARAMETERS(DECLARE) MPI_Comm comm) {                          \
        RECORD_ALL(code, PARAMETERS)                                             \
        int result;                                                              \
        RUN(result, &arguments, result = PMPI_##name(PARAMETERS(RECALL) (MPI_Comm)arguments.comm)); \
        return result;                                                           \
    }

#define DEFERRED(name, host_name, form, code, PARAMETERS, MORE)                               \
    int name(PARAMETERS(DECLARE) MPI_Comm comm, MORE(DECLARE) MPI_Request *request) {         \
        RECORD_ALL(code, PARAMETERS)                                                          \
        handle token = (handle)MPI_REQUEST_NULL;                                              \
        int result = request ? defer(&arguments, form, &token) : PASS;                        \
        if (result == PASS)                                                                   \
            return host_name(PARAMETERS(RECALL) (MPI_Comm)arguments.comm, MORE(FORWARD) request); \
        *request = (MPI_Request)token;                                                        \
        return result;                                                                        \
    }

#define C_INFO MPI_Info
#define WITH_INFO(P) P(INFO, info)
#define NON_BLOCKING(name, code, PARAMETERS) \
    DEFERRED(MPI_##name, PMPI_##name, FORM_NON_BLOCKING, code, PARAMETERS, NO_PARAMETERS)
#ifdef PERSISTENT
#define STANDING(name, code, PARAMETERS) \
    DEFERRED(PERSISTENT(name), HOST_PERSISTENT(name), FORM_PERSISTENT, code, PARAMETERS, WITH_INFO)
#else
#define STANDING(name, code, PARAMETERS)
#endif

#define COUNT_TYPE int
#define DISPLACEMENT_TYPE int
#define FORMS(Name, name, code, PARAMETERS) \
    BLOCKING(Name, code, PARAMETERS) NON_BLOCKING(I##name, code, PARAMETERS) STANDING(Name##_init, code, PARAMETERS)
COLLECTIVE_WITHOUT_DATA(FORMS)
COLLECTIVES_WITH_DATA(FORMS)

#if MPI_VERSION >= 4
_Static_assert(sizeof(MPI_Count) == sizeof(int64_t) && sizeof(MPI_Aint) == sizeof(int64_t), "the core reads int64_t");
#undef COUNT_TYPE
#undef DISPLACEMENT_TYPE
#define COUNT_TYPE MPI_Count
#define DISPLACEMENT_TYPE MPI_Aint
#define LARGE_FORMS(Name, name, code, PARAMETERS) \
    BLOCKING(Name##_c, code, PARAMETERS) NON_BLOCKING(I##name##_c, code, PARAMETERS) STANDING(Name##_init_c, code, PARAMETERS)
COLLECTIVES_WITH_DATA(LARGE_FORMS)
#endif
