/* What the C half of the Fortran module shares: buffers read from array descriptors, and failures. */
#ifndef ALLHANDS_DESCRIPTORS_H
#define ALLHANDS_DESCRIPTORS_H

#include <ISO_Fortran_binding.h>
#include <allhands.h>
#include <stdbool.h>

/* Not a status of the library's: the module has refused the call itself, and holds the message. */
enum { REFUSED = -1 };

/* A Fortran scalar or array, as consecutive elements. */
struct buffer {
    const CFI_cdesc_t *array;
    void *start; /* A copy, where the array is strided. */
    size_t count;
    bool is_copy;
};

/* The module's ah_options. */
struct options {
    int form, entry_mode, exit_mode, order;
};

/* Either argument may be absent. A call that has a request does not block, and the request starts as null. */
ah_options ah_fortran_options(const struct options *given, ah_request *request);

int ah_fortran_refuse(const char *format, ...);

/* Hands a status to the caller's `stat`. Without one, a failure ends the program. */
void ah_fortran_report(int status, int *stat);

ah_type ah_fortran_type(const CFI_cdesc_t *array);

/* `array` is null if the argument is absent. A strided one is copied if the call `may_copy`, and otherwise refused. */
int ah_fortran_open(const char *name, const CFI_cdesc_t *array, bool may_copy, struct buffer *buffer);

/* Frees a copy, after copying it back if it `is_written`. */
void ah_fortran_close(struct buffer *buffer, bool is_written);

#endif
