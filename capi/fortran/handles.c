/* The module's calls on jobs, teams, operators and requests. Fortran passes by reference, and null if absent. */
#include "descriptors.h"

#include <stdio.h>

/* Longer names are cut short. */
enum { MAX_NAME_BYTES = 256 };

void ah_fortran_init_with(ah_team *world, const int *rank, const int *ranks, ah_allgather_function allgather,
                          void *const *context, const int *threads, int *stat) {
    ah_init_options options = AH_INIT_OPTIONS;
    options.allgather = allgather;
    options.rank = *rank;
    options.ranks = *ranks;
    if (context) options.context = *context;
    if (threads) options.threads = *threads;
    ah_fortran_report(ah_init(&options, world), stat);
}

void ah_fortran_init(ah_team *world, const int *threads, int *stat) {
    const int unset = 0;
    ah_fortran_init_with(world, &unset, &unset, NULL, NULL, threads, stat);
}

void ah_fortran_finalize(ah_team *world, int *stat) { ah_fortran_report(ah_finalize(world), stat); }

void ah_fortran_team_rank(const ah_team *team, int *rank, int *stat) {
    ah_fortran_report(ah_team_rank(*team, rank), stat);
}

void ah_fortran_team_size(const ah_team *team, int *size, int *stat) {
    ah_fortran_report(ah_team_size(*team, size), stat);
}

void ah_fortran_team_remote_size(const ah_team *team, int *size, int *stat) {
    ah_fortran_report(ah_team_remote_size(*team, size), stat);
}

void ah_fortran_team_set_name(const ah_team *team, const CFI_cdesc_t *name, int *stat) {
    char terminated[MAX_NAME_BYTES];
    const char *padded = name->base_addr;
    size_t length = name->elem_len;
    while (length && padded[length - 1] == ' ') length--;
    snprintf(terminated, sizeof terminated, "%.*s", (int)length, padded);
    ah_fortran_report(ah_team_set_name(*team, terminated), stat);
}

void ah_fortran_team_duplicate(const ah_team *team, ah_team *made, int *stat) {
    ah_fortran_report(ah_team_duplicate(*team, made), stat);
}

void ah_fortran_team_split(const ah_team *team, const int *colour, const int *key, ah_team *made, int *stat) {
    ah_fortran_report(ah_team_split(*team, *colour, *key, made), stat);
}

void ah_fortran_team_split_by(const ah_team *team, const int *level, ah_team *made, int *stat) {
    ah_fortran_report(ah_team_split_by(*team, *level, made), stat);
}

void ah_fortran_team_subset(const ah_team *team, const CFI_cdesc_t *ranks, ah_team *made, int *stat) {
    ah_fortran_report(ah_team_subset(*team, ranks->base_addr, (size_t)ranks->dim[0].extent, made), stat);
}

void ah_fortran_team_inter(const ah_team *team, const CFI_cdesc_t *first, const CFI_cdesc_t *second, ah_team *made,
                           int *stat) {
    size_t first_count = (size_t)first->dim[0].extent, second_count = (size_t)second->dim[0].extent;
    ah_fortran_report(ah_team_inter(*team, first->base_addr, first_count, second->base_addr, second_count, made), stat);
}

void ah_fortran_team_free(ah_team *team, int *stat) { ah_fortran_report(ah_team_free(team), stat); }

int ah_fortran_agree(const ah_team *team, int succeeded, int *everywhere) {
    return ah_agree(*team, succeeded, everywhere);
}

int ah_fortran_team_shrink(const ah_team *team, ah_team *made, int *lost, int *count) {
    *count = 0;
    return ah_team_shrink(*team, made, lost, count);
}

int ah_fortran_op_create(ah_op_function combine, void *const *context, int bytes, int commutes, ah_op *made) {
    return ah_op_create(combine, context ? *context : NULL, AH_BYTES(bytes), commutes, made);
}

void ah_fortran_op_free(ah_op *op, int *stat) { ah_fortran_report(ah_op_free(op), stat); }

void ah_fortran_wait(ah_request *request, int *stat) { ah_fortran_report(ah_wait(request), stat); }

int ah_fortran_test(ah_request *request, int *is_over) { return ah_test(request, is_over); }

void ah_fortran_start(ah_request *request, int *stat) { ah_fortran_report(ah_start(*request), stat); }

void ah_fortran_request_free(ah_request *request, int *stat) { ah_fortran_report(ah_request_free(request), stat); }
