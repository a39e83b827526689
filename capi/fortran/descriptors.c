#include "descriptors.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Empty if this thread's last failure was the library's. */
static _Thread_local char refusal[256];

/* The module keeps its own mode, because only Fortran can flush its units before an abort. */
static _Atomic bool errors_abort;
void ah_fortran_abort(const int *status);

int ah_fortran_refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal, sizeof refusal, format, arguments);
    va_end(arguments);
    return REFUSED;
}

const char *ah_fortran_error_message(void) { return refusal[0] ? refusal : ah_error_message(); }

int ah_fortran_error_peer(void) { return refusal[0] ? -1 : ah_error_peer(); }

void ah_fortran_report(int status, int *stat) {
    if (status > AH_OK) refusal[0] = '\0';
    if (status == REFUSED) status = AH_ERR_ARGUMENT;
    if (stat) *stat = status;
    if (status == AH_OK || (stat && !errors_abort)) return;
    fprintf(stderr, "allhands: %s\n", ah_fortran_error_message());
    if (errors_abort) ah_fortran_abort(&status);
    exit(EXIT_FAILURE);
}

void ah_fortran_set_error_mode(const int *mode, int *stat) {
    bool is_known = *mode == AH_ERRORS_RETURN || *mode == AH_ERRORS_ABORT;
    if (is_known) errors_abort = *mode == AH_ERRORS_ABORT;
    ah_fortran_report(is_known ? AH_OK : ah_fortran_refuse("%d is not an AH_ERRORS_ mode", *mode), stat);
}

ah_options ah_fortran_options(const struct options *given, ah_request *request) {
    ah_options options = AH_OPTIONS(given ? given->form : AH_BLOCKING, request);
    if (given) {
        options.entry_mode = given->entry_mode;
        options.exit_mode = given->exit_mode;
        options.order = given->order;
    }
    if (request) *request = NULL;
    if (request && options.form == AH_BLOCKING) options.form = AH_NONBLOCKING;
    return options;
}

ah_type ah_fortran_type(const CFI_cdesc_t *array) {
    CFI_type_t type = array->type;
    bool is_integer = type == CFI_type_int8_t || type == CFI_type_int16_t || type == CFI_type_int32_t ||
                      type == CFI_type_int64_t || type == CFI_type_signed_char || type == CFI_type_short ||
                      type == CFI_type_int || type == CFI_type_long || type == CFI_type_long_long;
    /* The standard gives a code to only one kind of logical. */
#ifdef CFI_type_Logical
    bool is_logical = (type & CFI_type_mask) == CFI_type_Logical;
#else
    bool is_logical = type == CFI_type_Bool;
#endif
    size_t bytes = array->elem_len;
    if (type == CFI_type_double) return AH_F64;
    if (type == CFI_type_float) return AH_F32;
    if (type == CFI_type_double_Complex) return AH_COMPLEX_F64;
    if (type == CFI_type_float_Complex) return AH_COMPLEX_F32;
    if (is_integer) return bytes == 1 ? AH_I8 : bytes == 2 ? AH_I16 : bytes == 4 ? AH_I32 : AH_I64;
    if (is_logical && bytes <= 8) return bytes == 1 ? AH_U8 : bytes == 2 ? AH_U16 : bytes == 4 ? AH_U32 : AH_U64;
    return AH_BYTES(bytes ? bytes : 1);
}

static void copy(const struct buffer *buffer, bool is_back) {
    const CFI_cdesc_t *array = buffer->array;
    CFI_index_t index[CFI_MAX_RANK] = {0};
    char *strided = array->base_addr, *packed = buffer->start;
    for (size_t element = 0; element < buffer->count; element++, packed += array->elem_len) {
        memcpy(is_back ? strided : packed, is_back ? packed : strided, array->elem_len);
        for (int axis = 0; axis < array->rank; axis++) {
            if (++index[axis] < array->dim[axis].extent) {
                strided += array->dim[axis].sm;
                break;
            }
            strided -= (array->dim[axis].extent - 1) * array->dim[axis].sm;
            index[axis] = 0;
        }
    }
}

int ah_fortran_open(const char *name, const CFI_cdesc_t *array, bool may_copy, struct buffer *buffer) {
    *buffer = (struct buffer){.array = array};
    if (!array) return ah_fortran_refuse("`%s` is absent, but this rank needs it", name);
    size_t count = array->elem_len > 0;
    bool is_strided = false;
    for (int axis = 0; axis < array->rank; axis++) {
        const CFI_dim_t *dim = &array->dim[axis];
        /* gfortran describes the empty a(5:3) in the same way. */
        if (dim->extent == -1 && axis + 1 == array->rank)
            return ah_fortran_refuse("`%s` has an assumed size, or an upper bound two below its lower one; pass a "
                                     "section such as a(1:n), with n at least 0", name);
        is_strided |= dim->extent > 1 && dim->sm != (CFI_index_t)(count * array->elem_len);
        count *= dim->extent > 0 ? (size_t)dim->extent : 0;
    }
    if (count && !array->base_addr) return ah_fortran_refuse("`%s` is not allocated", name);
    buffer->start = array->base_addr;
    buffer->count = count;
    if (!is_strided || !count) return AH_OK;
    if (!may_copy) return ah_fortran_refuse("`%s` is strided, but must be contiguous for this call", name);
    buffer->start = malloc(count * array->elem_len);
    if (!buffer->start) return ah_fortran_refuse("`%s` is strided, and there is no memory to copy it", name);
    buffer->is_copy = true;
    copy(buffer, false);
    return AH_OK;
}

void ah_fortran_close(struct buffer *buffer, bool is_written) {
    if (!buffer->is_copy) return;
    if (is_written) copy(buffer, true);
    free(buffer->start);
}
