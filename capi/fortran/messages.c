/* The module's messages. A section with gaps is given to the library as strides, so it need not block or be copied. */
#include "descriptors.h"

#include <stdlib.h>
#include <string.h>

typedef const CFI_cdesc_t *array;

/* One direction of a message. */
struct side {
    struct buffer buffer;
    size_t count;
    ah_strides strides;
};

/* Text travels as its characters, so that a string may be received into a longer one. */
static bool is_text(array data) { return data->type == CFI_type_char; }
static ah_type type_of(array data) { return is_text(data) ? AH_U8 : ah_fortran_type(data); }
static size_t element_bytes(array data) { return is_text(data) ? 1 : data->elem_len; }

/* Whether the array has gaps and strides can describe them. They cannot go backwards, nor by part of an element. */
static bool make_strides(array data, struct side *side) {
    size_t counts[CFI_MAX_RANK], steps[CFI_MAX_RANK], count = 1;
    CFI_index_t bytes = (CFI_index_t)data->elem_len;
    bool has_gaps = false;
    if (is_text(data) || !bytes || !data->base_addr) return false;
    for (int axis = 0; axis < data->rank; axis++) {
        const CFI_dim_t *dim = &data->dim[axis];
        if (dim->extent <= 0 || dim->sm <= 0 || dim->sm % bytes) return false;
        /* Fortran's first axis varies fastest. */
        counts[data->rank - 1 - axis] = (size_t)dim->extent;
        steps[data->rank - 1 - axis] = (size_t)(dim->sm / bytes);
        has_gaps |= dim->extent > 1 && (size_t)(dim->sm / bytes) != count;
        count *= (size_t)dim->extent;
    }
    if (!has_gaps || ah_strides_create(counts, steps, (size_t)data->rank, type_of(data), &side->strides)) return false;
    side->buffer.start = data->base_addr;
    side->count = count;
    return true;
}

static int open_plain(const char *name, array data, bool may_copy, struct side *side) {
    int status = ah_fortran_open(name, data, may_copy, &side->buffer);
    side->count = side->buffer.count * (is_text(data) ? data->elem_len : 1);
    return status;
}

static int open_side(const char *name, array data, bool may_copy, struct side *side) {
    return !data || make_strides(data, side) ? AH_OK : open_plain(name, data, may_copy, side);
}

static void close_side(struct side *side, bool is_written) {
    if (side->strides) ah_strides_free(&side->strides);
    ah_fortran_close(&side->buffer, is_written);
}

/* A send has no output, and a receive no input. */
void ah_fortran_exchange(const ah_team *team, array input, const int *to, array output, const int *from, const int *tag,
                         ah_received *received, ah_request *request, const struct options *options, int *stat) {
    struct side in = {0}, out = {0};
    ah_options given = ah_fortran_options(options, request);
    ah_type type = type_of(input ? input : output);
    int status = open_side(output ? "input" : "data", input, !request, &in);
    if (!status) status = open_side(input ? "output" : "data", output, !request, &out);
    if (!status && output && type != type_of(output))
        status = ah_fortran_refuse("`input` and `output` differ in type or kind");
    given.input_strides = in.strides;
    given.output_strides = out.strides;
    if (!status)
        status = ah_exchange(*team, in.buffer.start, in.count, input ? *to : AH_NO_NEIGHBOR, out.buffer.start,
                             out.count, output ? *from : AH_NO_NEIGHBOR, type, *tag, received, &given);
    close_side(&in, false);
    close_side(&out, !status);
    ah_fortran_report(status, stat);
}

void ah_fortran_send(const ah_team *team, array data, const int *to, const int *tag, ah_request *request,
                     const struct options *options, int *stat) {
    ah_fortran_exchange(team, data, to, NULL, NULL, tag, NULL, request, options, stat);
}

void ah_fortran_receive(const ah_team *team, array data, const int *from, const int *tag, ah_received *received,
                        ah_request *request, const struct options *options, int *stat) {
    ah_fortran_exchange(team, NULL, NULL, data, from, tag, received, request, options, stat);
}

void ah_fortran_probe(const ah_team *team, const int *from, const int *tag, ah_received *next, int *stat) {
    ah_fortran_report(ah_probe(*team, *from, *tag, next), stat);
}

int ah_fortran_try_probe(const ah_team *team, int from, int tag, ah_received *next, int *has_come) {
    return ah_try_probe(*team, from, tag, next, has_come);
}

int ah_fortran_cancel(const ah_request *request, int *is_cancelled) { return ah_cancel(*request, is_cancelled); }

/* The module's ah_arrivals. */
struct arrivals {
    int64_t count;
    int parcels;
    ah_type type;
    ah_parcel *list;
};

/* The caller frees `*parcels`. */
static int cut(array input, const struct side *in, array counts, array ranks, ah_parcel **parcels, size_t *length) {
    *length = ranks->dim[0].extent > 0 ? (size_t)ranks->dim[0].extent : 0;
    if ((counts->dim[0].extent > 0 ? (size_t)counts->dim[0].extent : 0) != *length)
        return ah_fortran_refuse("`counts` and `ranks` differ in length");
    if (!(*parcels = calloc(*length + 1, sizeof **parcels))) return ah_fortran_refuse("there is no memory");
    for (size_t index = 0, start = 0; index < *length; index++) {
        int count = ((const int *)counts->base_addr)[index];
        if (count < 0 || (size_t)count > in->count - start)
            return ah_fortran_refuse("`input` has %zu elements, but parcel %zu has %d after the first %zu", in->count,
                                     index + 1, count, start);
        const char *data = count ? (const char *)in->buffer.start + start * element_bytes(input) : NULL;
        (*parcels)[index] = (ah_parcel){data, (size_t)count, ((const int *)ranks->base_addr)[index]};
        start += (size_t)count;
    }
    return AH_OK;
}

void ah_fortran_sparse_exchange(const ah_team *team, array input, array counts, array ranks, struct arrivals *arrivals,
                                int *stat) {
    struct side in = {0};
    ah_parcel *parcels = NULL;
    size_t sent = 0, arrived = 0;
    *arrivals = (struct arrivals){.type = type_of(input)};
    int status = open_plain("input", input, true, &in);
    if (!status) status = cut(input, &in, counts, ranks, &parcels, &sent);
    if (!status) status = ah_sparse_exchange(*team, parcels, sent, arrivals->type, &arrivals->list, &arrived);
    arrivals->parcels = (int)arrived;
    for (size_t index = 0; index < arrived; index++) arrivals->count += (int64_t)arrivals->list[index].count;
    free(parcels);
    close_side(&in, false);
    ah_fortran_report(status, stat);
}

void ah_fortran_take_arrivals(struct arrivals *arrivals, array output, array counts, array ranks, int *stat) {
    struct side out = {0};
    int status = open_plain("output", output, true, &out), parcels = arrivals->parcels;
    if (!status && type_of(output) != arrivals->type)
        status = ah_fortran_refuse("`output` differs in type or kind from the exchange's input, or has been filled");
    if (!status && out.count < (size_t)arrivals->count)
        status = ah_fortran_refuse("`output` has %zu elements, but %lld have arrived", out.count,
                                   (long long)arrivals->count);
    bool is_short = (counts && counts->dim[0].extent < parcels) || (ranks && ranks->dim[0].extent < parcels);
    if (!status && parcels && is_short)
        status = ah_fortran_refuse("`counts` and `ranks` need an entry for each of %d parcels", parcels);
    if (!status) {
        if (arrivals->count)
            memcpy(out.buffer.start, arrivals->list->data, (size_t)arrivals->count * element_bytes(output));
        for (int index = 0; index < parcels; index++) {
            if (counts) ((int *)counts->base_addr)[index] = (int)arrivals->list[index].count;
            if (ranks) ((int *)ranks->base_addr)[index] = arrivals->list[index].rank;
        }
        free(arrivals->list);
        arrivals->list = NULL;
        arrivals->type = 0;
    }
    close_side(&out, !status);
    ah_fortran_report(status, stat);
}

void ah_fortran_set_handler(const ah_team *team, const int *number, array mold, ah_handler_function handler,
                            void *const *context, int *stat) {
    ah_fortran_report(ah_set_handler(*team, *number, type_of(mold), handler, context ? *context : NULL, NULL), stat);
}

void ah_fortran_send_active(const ah_team *team, array data, const int *to, const int *number, int *stat) {
    struct side in = {0};
    int status = open_plain("data", data, true, &in);
    if (!status) status = ah_send_active(*team, in.buffer.start, in.count, type_of(data), *to, *number);
    close_side(&in, false);
    ah_fortran_report(status, stat);
}

void ah_fortran_reply(array data, const int *number, int *stat) {
    struct side in = {0};
    int status = open_plain("data", data, true, &in);
    if (!status) status = ah_reply(in.buffer.start, in.count, type_of(data), *number);
    close_side(&in, false);
    ah_fortran_report(status, stat);
}

void ah_fortran_flush_active(const ah_team *team, int *stat) { ah_fortran_report(ah_flush_active(*team), stat); }

void ah_fortran_poll(const ah_team *team, int *stat) { ah_fortran_report(ah_poll(*team), stat); }
