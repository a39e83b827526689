/* The module's windows and registered buffers, whose offsets and lengths count elements. */
#include "descriptors.h"

typedef const CFI_cdesc_t *array;

/* The module's ah_window. */
struct window {
    ah_window handle;
    ah_type type;
    size_t element_bytes;
};

/* Converts a number of elements, which may be an integer of either common kind. */
static int to_bytes(const char *name, array given, size_t element_bytes, size_t *bytes) {
    ah_type type = ah_fortran_type(given);
    if (given->rank || (type != AH_I32 && type != AH_I64))
        return ah_fortran_refuse("`%s` must be an integer of 4 or 8 bytes", name);
    int64_t count = type == AH_I32 ? *(const int32_t *)given->base_addr : *(const int64_t *)given->base_addr;
    if (count < 0 || (element_bytes && (size_t)count > SIZE_MAX / element_bytes))
        return ah_fortran_refuse("`%s` is %lld, which is negative or too large", name, (long long)count);
    *bytes = (size_t)count * element_bytes;
    return AH_OK;
}

/* Gives an offset in bytes. A null window is left for the library to refuse. */
static int locate(const struct window *window, ah_type type, array offset, size_t *bytes) {
    if (window->handle && type != window->type)
        return ah_fortran_refuse("the data differs in type or kind from the window's `mold`");
    return to_bytes("offset", offset, window->element_bytes, bytes);
}

void ah_fortran_window_create(const ah_team *team, array count, array mold, struct window *made, int *stat) {
    *made = (struct window){NULL, ah_fortran_type(mold), mold->elem_len};
    size_t bytes = 0;
    int status = to_bytes("count", count, mold->elem_len, &bytes);
    ah_fortran_report(status ? status : ah_window_create(*team, bytes, &made->handle), stat);
}

void ah_fortran_window_part(const struct window *window, const int *rank, void **start, int64_t *count, int *stat) {
    size_t bytes = 0;
    ah_fortran_report(ah_window_part(window->handle, *rank, start, &bytes), stat);
    if (count) *count = bytes ? (int64_t)(bytes / window->element_bytes) : 0;
}

void ah_fortran_window_free(struct window *window, int *stat) {
    ah_fortran_report(ah_window_free(&window->handle), stat);
}

/* Strides for the elements of `data` in Fortran's order, which lie `steps` elements apart along each dimension. */
static int make_strides(array data, const size_t *steps, ah_strides *made) {
    size_t counts[CFI_MAX_RANK], strides[CFI_MAX_RANK];
    for (int axis = 0; axis < data->rank; axis++) {
        counts[data->rank - 1 - axis] = data->dim[axis].extent > 0 ? (size_t)data->dim[axis].extent : 0;
        strides[data->rank - 1 - axis] = steps[axis];
    }
    return ah_strides_create(counts, strides, (size_t)data->rank, ah_fortran_type(data), made);
}

static int remote_strides(array data, array given, ah_strides *made) {
    size_t steps[CFI_MAX_RANK];
    ah_type type = ah_fortran_type(given);
    if ((type != AH_I32 && type != AH_I64) || given->dim[0].extent != data->rank)
        return ah_fortran_refuse("`strides` must hold an integer of 4 or 8 bytes for each of %d dimensions", data->rank);
    for (int axis = 0; axis < data->rank; axis++) {
        const void *entry = (const char *)given->base_addr + axis * given->dim[0].sm;
        int64_t step = type == AH_I32 ? *(const int32_t *)entry : *(const int64_t *)entry;
        if (step < 0) return ah_fortran_refuse("`strides` is negative for dimension %d", axis + 1);
        steps[axis] = (size_t)step;
    }
    return make_strides(data, steps, made);
}

/* A section with gaps is used where it lies, unless it runs backwards or takes one component of a derived type. */
static int open_section(array data, bool may_copy, struct buffer *buffer, ah_strides *made) {
    size_t steps[CFI_MAX_RANK], count = 1;
    bool is_regular = data->base_addr && data->elem_len, has_gaps = false;
    for (int axis = 0; axis < data->rank && is_regular; axis++) {
        const CFI_dim_t *dim = &data->dim[axis];
        is_regular = dim->extent > 0 && dim->sm > 0 && (size_t)dim->sm % data->elem_len == 0;
        steps[axis] = (size_t)dim->sm / data->elem_len;
        has_gaps |= steps[axis] != count;
        count *= (size_t)dim->extent;
    }
    if (!is_regular || !has_gaps) return ah_fortran_open("data", data, may_copy, buffer);
    *buffer = (struct buffer){.array = data, .start = data->base_addr, .count = count};
    return make_strides(data, steps, made);
}

enum action { PUT, PUT_SIGNAL, GET };

/* Without `strides`, the elements lie side by side in the window. */
static int transfer(enum action action, const struct window *window, int rank, array offset, array strides, array data,
                    ah_request *request) {
    ah_options options = AH_OPTIONS(request ? AH_NONBLOCKING : AH_BLOCKING, request);
    ah_strides *local = action == GET ? &options.output_strides : &options.input_strides;
    ah_strides *remote = action == GET ? &options.input_strides : &options.output_strides;
    struct buffer buffer = {0};
    size_t at = 0;
    int status = locate(window, ah_fortran_type(data), offset, &at);
    if (request) *request = NULL;
    if (!status) status = open_section(data, !request, &buffer, local);
    if (!status && strides) status = remote_strides(data, strides, remote);
    size_t bytes = buffer.count * data->elem_len;
    if (!status && action == GET) status = ah_get(window->handle, rank, at, buffer.start, bytes, &options);
    else if (!status)
        status = (action == PUT ? ah_put : ah_put_signal)(window->handle, rank, at, buffer.start, bytes, &options);
    if (*local) ah_strides_free(local);
    if (*remote) ah_strides_free(remote);
    ah_fortran_close(&buffer, action == GET && !status);
    return status;
}

#define TRANSFER(name, action)                                                                                         \
    void ah_fortran_##name(const struct window *window, const int *rank, array offset, array data,                     \
                           ah_request *request, int *stat) {                                                           \
        ah_fortran_report(transfer(action, window, *rank, offset, NULL, data, request), stat);                         \
    }                                                                                                                  \
    void ah_fortran_##name##_strided(const struct window *window, const int *rank, array offset, array strides,        \
                                     array data, ah_request *request, int *stat) {                                     \
        ah_fortran_report(transfer(action, window, *rank, offset, strides, data, request), stat);                      \
    }

TRANSFER(put, PUT)
TRANSFER(put_signal, PUT_SIGNAL)
TRANSFER(get, GET)

void ah_fortran_wait_any_signal(const struct window *window, int *from, int *stat) {
    ah_fortran_report(ah_wait_any_signal(window->handle, from), stat);
}

int ah_fortran_test_any_signal(const struct window *window, int *from, int *has_come) {
    *has_come = 0;
    return ah_test_any_signal(window->handle, from, has_come);
}

void ah_fortran_wait_signal(const struct window *window, const int *from, int *stat) {
    ah_fortran_report(ah_wait_signal(window->handle, *from), stat);
}

int ah_fortran_test_signal(const struct window *window, int from, int *has_come) {
    *has_come = 0;
    return ah_test_signal(window->handle, from, has_come);
}

void ah_fortran_flush(const struct window *window, const int *rank, int *stat) {
    ah_fortran_report(ah_flush(window->handle, *rank), stat);
}

void ah_fortran_flush_all(const struct window *window, int *stat) {
    ah_fortran_report(ah_flush_all(window->handle), stat);
}

void ah_fortran_fetch_add(const struct window *window, const int *rank, array offset, const uint64_t *value,
                          uint64_t *old, int *stat) {
    size_t at = 0;
    int status = locate(window, AH_I64, offset, &at);
    ah_fortran_report(status ? status : ah_fetch_add(window->handle, *rank, at, *value, old), stat);
}

void ah_fortran_swap(const struct window *window, const int *rank, array offset, const uint64_t *value, uint64_t *old,
                     int *stat) {
    size_t at = 0;
    int status = locate(window, AH_I64, offset, &at);
    ah_fortran_report(status ? status : ah_swap(window->handle, *rank, at, *value, old), stat);
}

void ah_fortran_compare_swap(const struct window *window, const int *rank, array offset, const uint64_t *expected,
                             const uint64_t *value, uint64_t *old, int *stat) {
    size_t at = 0;
    int status = locate(window, AH_I64, offset, &at);
    ah_fortran_report(status ? status : ah_compare_swap(window->handle, *rank, at, *expected, *value, old), stat);
}

void ah_fortran_buffer_allocate(const ah_team *team, array count, array mold, void **start, ah_buffer *made,
                                int *stat) {
    size_t bytes = 0;
    int status = to_bytes("count", count, mold->elem_len, &bytes);
    *made = NULL;
    ah_fortran_report(status ? status : ah_buffer_allocate(*team, bytes, start, made), stat);
}

void ah_fortran_buffer_register(const ah_team *team, array data, ah_buffer *made, int *stat) {
    struct buffer buffer;
    int status = ah_fortran_open("data", data, false, &buffer);
    *made = NULL;
    if (!status) status = ah_buffer_register(*team, buffer.start, buffer.count * data->elem_len, made);
    ah_fortran_report(status, stat);
}

void ah_fortran_buffer_free(ah_buffer *buffer, int *stat) { ah_fortran_report(ah_buffer_free(buffer), stat); }
