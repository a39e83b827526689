/* Makes one collective call in any of its three forms. */
#include "../check.h"

enum form { BLOCKING, NON_BLOCKING, PERSISTENT, FORMS };

static MPI_Request request_of_form;

/* Completes a call that was made with the result `code`. Returns the first error. */
static inline int complete(enum form form, int code) {
    if (form == BLOCKING || code != MPI_SUCCESS) return code;
    if (form == PERSISTENT) code = MPI_Start(&request_of_form);
    if (code == MPI_SUCCESS) code = MPI_Wait(&request_of_form, MPI_STATUS_IGNORE);
    if (form == PERSISTENT) MPI_Request_free(&request_of_form);
    return code;
}

#define MAKE(form, Name, name, ...)                                       \
    (form == BLOCKING       ? MPI_##Name(__VA_ARGS__)                     \
     : form == NON_BLOCKING ? MPI_I##name(__VA_ARGS__, &request_of_form) \
                            : INIT(Name)(__VA_ARGS__, MPI_INFO_NULL, &request_of_form))
#define CALL(form, ...) complete(form, MAKE(form, __VA_ARGS__))

static inline int class_of(int code) {
    int error_class;
    MPI_Error_class(code, &error_class);
    return error_class;
}
