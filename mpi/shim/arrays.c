/* Starting, waiting for and testing arrays, with any mix of the layer's requests and the host's.
 *
 * The host's requests go to the host's call of the same name, in a copy of the array that has nulls for the tokens. So
 * they advance, complete and fail as they do without the layer. */
#include "requests.h"

#include <stdlib.h>

typedef int on_all(int count, MPI_Request requests[], int *is_over, MPI_Status statuses[]);
typedef int on_any(int count, MPI_Request requests[], int *index, int *is_over, MPI_Status *status);
typedef int on_some(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]);

static bool any_ours(int count, const MPI_Request requests[]) {
    if (has_tokens() && requests)
        for (int i = 0; i < count; i++)
            if (find(requests[i])) return true;
    return false;
}

static void *allocate(int count, size_t bytes) {
    void *array = calloc(count, bytes);
    if (!array) PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
    return array;
}

static bool is_theirs(MPI_Request request) { return request != MPI_REQUEST_NULL && !find(request); }

/* The copy for the host, or null if it has no request in the array. */
static MPI_Request *copy_theirs(int count, const MPI_Request requests[]) {
    int first = 0;
    while (first < count && !is_theirs(requests[first])) first++;
    if (first == count) return NULL;
    MPI_Request *theirs = allocate(count, sizeof *theirs);
    for (int i = 0; i < count; i++) theirs[i] = i >= first && is_theirs(requests[i]) ? requests[i] : MPI_REQUEST_NULL;
    return theirs;
}

/* Takes over what the host has changed in its copy, and frees that. */
static void copy_back(int count, MPI_Request requests[], MPI_Request *theirs) {
    for (int i = 0; i < count; i++)
        if (requests[i] != theirs[i] && !find(requests[i])) requests[i] = theirs[i];
    free(theirs);
}

static MPI_Status *status_at(MPI_Status statuses[], int index) {
    return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[index];
}

/* Enters the code of entry `index` among the first `filled` statuses, and returns the code of the whole call. */
static int merge_code(int so_far, int code, MPI_Status statuses[], int index, int filled) {
    if (so_far == MPI_SUCCESS && code == MPI_SUCCESS) return MPI_SUCCESS;
    if (statuses == MPI_STATUSES_IGNORE) return MPI_ERR_IN_STATUS;
    for (int i = 0; so_far == MPI_SUCCESS && i < filled; i++) statuses[i].MPI_ERROR = MPI_SUCCESS;
    statuses[index].MPI_ERROR = code;
    return MPI_ERR_IN_STATUS;
}

/* A walk over an array advances the layer once for each running request, until nothing `moves`. Were it once for the
 * whole array, N requests would take N walks. */
static enum phase phase_in_walk(struct request *ours, bool *moves) {
    enum phase phase = core_phase(ours);
    if (phase != RUNNING || !*moves) return phase;
    *moves = core_advance();
    return core_phase(ours);
}

/* Completes a request that is over, unless the call only `looks`. */
static int report(struct request *ours, MPI_Request *request, bool looks, MPI_Status *status) {
    if (!looks) return complete(ours, request, status, false);
    set_empty(status);
    return MPI_SUCCESS;
}

int MPI_Startall(int count, MPI_Request requests[]) {
    if (!any_ours(count, requests)) return PMPI_Startall(count, requests);
    int code = MPI_SUCCESS;
    for (int i = 0; i < count && code == MPI_SUCCESS; i++) code = MPI_Start(&requests[i]);
    return code;
}

/* ---- All ---- */

/* Does the layer's part, once the host has done its own with the `result`. */
static int report_all(int result, int count, MPI_Request requests[], bool looks, bool has_theirs, MPI_Status statuses[]) {
    for (int i = 0; i < count; i++) {
        struct request *ours = find(requests[i]);
        MPI_Status *status = status_at(statuses, i);
        if (ours) result = merge_code(result, report(ours, &requests[i], looks, status), statuses, i, count);
        else if (!has_theirs) set_empty(status);
    }
    return result;
}

/* This polls with MPI_Testsome, because MPICH's MPI_Testall fails on requests that its MPI_Waitall completes: those of
 * files in version 4, and of persistent collectives in version 5. */
static int wait_all_theirs(int count, MPI_Request requests[], MPI_Status statuses[]) {
    if (!is_busy() || count <= 0 || !requests) return PMPI_Waitall(count, requests, statuses);
    MPI_Status *found = allocate(count, sizeof(MPI_Status) + sizeof(int));
    /* MPICH 4 reports a persistent collective again and again, so what has completed is struck from a copy. */
    MPI_Request *pending = copy_theirs(count, requests);
    int *indices = (int *)(found + count), result = MPI_SUCCESS;
    for (int i = 0; i < count && statuses != MPI_STATUSES_IGNORE; i++) {
        set_empty(&statuses[i]);
        statuses[i].MPI_ERROR = MPI_SUCCESS;
    }
    for (int done = 0; pending && done != MPI_UNDEFINED;) {
        int code = MPI_Waitsome(count, pending, &done, indices, found), class = MPI_SUCCESS;
        if (code != MPI_SUCCESS) PMPI_Error_class(result = code, &class);
        if (class != MPI_SUCCESS && class != MPI_ERR_IN_STATUS) break;
        for (int i = 0; done != MPI_UNDEFINED && i < done; i++) {
            requests[indices[i]] = pending[indices[i]];
            pending[indices[i]] = MPI_REQUEST_NULL;
            if (code == MPI_SUCCESS) found[i].MPI_ERROR = MPI_SUCCESS;
            if (statuses != MPI_STATUSES_IGNORE) statuses[indices[i]] = found[i];
        }
    }
    free(pending);
    free(found);
    return result;
}

OUT_OF_LINE int wait_all(int count, MPI_Request requests[], MPI_Status statuses[]) {
    if (!any_ours(count, requests)) return wait_all_theirs(count, requests, statuses);
    MPI_Request *theirs = copy_theirs(count, requests);
    if (!theirs) return report_all(MPI_SUCCESS, count, requests, false, false, statuses);
    /* The host's go first, because only their own wait is sure to advance them. */
    int result = wait_all_theirs(count, theirs, statuses);
    copy_back(count, requests, theirs);
    return report_all(result, count, requests, false, true, statuses);
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[]) {
    return has_tokens() ? wait_all(count, requests, statuses) : PMPI_Waitall(count, requests, statuses);
}

static int test_all(on_all *host, bool looks, int count, MPI_Request requests[], int *is_over, MPI_Status statuses[]) {
    if (!any_ours(count, requests)) return advance(), host(count, requests, is_over, statuses);
    bool moves = true, is_running = false;
    for (int i = 0; i < count && (moves || !is_running); i++) {
        struct request *ours = find(requests[i]);
        is_running |= ours && phase_in_walk(ours, &moves) == RUNNING;
    }
    *is_over = !is_running;
    if (is_running) return host_poke(), MPI_SUCCESS;

    MPI_Request *theirs = copy_theirs(count, requests);
    if (!theirs) return report_all(MPI_SUCCESS, count, requests, looks, false, statuses);
    advance();
    int result = host(count, theirs, is_over, statuses);
    copy_back(count, requests, theirs);
    return *is_over || result != MPI_SUCCESS ? report_all(result, count, requests, looks, true, statuses) : result;
}

int MPI_Testall(int count, MPI_Request requests[], int *is_over, MPI_Status statuses[]) {
    return test_all(PMPI_Testall, false, count, requests, is_over, statuses);
}

/* ---- Any ---- */

static int test_any(on_any *host, bool looks, int count, MPI_Request requests[], int *index, int *is_over,
                    MPI_Status *status) {
    if (!any_ours(count, requests)) return advance(), host(count, requests, index, is_over, status);
    bool moves = true, is_running = false;
    *is_over = true;
    for (int i = 0; i < count; i++) {
        struct request *ours = find(requests[i]);
        enum phase phase = ours ? phase_in_walk(ours, &moves) : INACTIVE;
        if (phase == OVER) return *index = i, report(ours, &requests[i], looks, status);
        is_running |= phase == RUNNING;
    }
    *index = MPI_UNDEFINED;
    MPI_Request *theirs = copy_theirs(count, requests);
    if (theirs) {
        if (!is_running) advance();
        int code = host(count, theirs, index, is_over, status);
        copy_back(count, requests, theirs);
        if (code != MPI_SUCCESS || !*is_over || *index != MPI_UNDEFINED) return code;
    }
    *is_over = !is_running;
    if (is_running) host_poke();
    else set_empty(status);
    return MPI_SUCCESS;
}

int MPI_Testany(int count, MPI_Request requests[], int *index, int *is_over, MPI_Status *status) {
    return test_any(PMPI_Testany, false, count, requests, index, is_over, status);
}

int MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status) {
    for (unsigned tests = 0; is_busy() || any_ours(count, requests); relax(&tests)) {
        int is_over, code = MPI_Testany(count, requests, index, &is_over, status);
        if (code != MPI_SUCCESS || is_over) return code;
    }
    return PMPI_Waitany(count, requests, index, status);
}

/* ---- Some ---- */

static int test_some(on_some *host, bool looks, int count, MPI_Request requests[], int *done, int indices[],
                     MPI_Status statuses[]) {
    advance();
    if (!any_ours(count, requests)) return host(count, requests, done, indices, statuses);
    int result = MPI_SUCCESS;
    *done = MPI_UNDEFINED;
    MPI_Request *theirs = copy_theirs(count, requests);
    if (theirs) {
        result = host(count, theirs, done, indices, statuses);
        copy_back(count, requests, theirs);
    }
    bool moves = true, is_host_idle = *done == MPI_UNDEFINED;
    for (int i = 0; i < count; i++) {
        struct request *ours = find(requests[i]);
        enum phase phase = ours ? phase_in_walk(ours, &moves) : INACTIVE;
        if (phase != INACTIVE && *done == MPI_UNDEFINED) *done = 0;
        if (phase != OVER) continue;
        result = merge_code(result, report(ours, &requests[i], looks, status_at(statuses, *done)), statuses, *done, *done);
        indices[(*done)++] = i;
    }
    if (*done == 0 && is_host_idle) host_poke();
    return result;
}

int MPI_Testsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]) {
    return test_some(PMPI_Testsome, false, count, requests, done, indices, statuses);
}

int MPI_Waitsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]) {
    for (unsigned tests = 0; is_busy() || any_ours(count, requests); relax(&tests)) {
        int code = MPI_Testsome(count, requests, done, indices, statuses);
        if (code != MPI_SUCCESS || *done != 0) return code;
    }
    return PMPI_Waitsome(count, requests, done, indices, statuses);
}

/* ---- The tests that complete nothing ---- */

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
/* Intel MPI declares these arrays without the standard's const. */
#ifdef I_MPI_VERSION
typedef MPI_Request unchanged_request;
#else
typedef const MPI_Request unchanged_request;
#endif

static int look_at_all(int count, MPI_Request requests[], int *is_over, MPI_Status statuses[]) {
    return PMPI_Request_get_status_all(count, requests, is_over, statuses);
}

static int look_at_any(int count, MPI_Request requests[], int *index, int *is_over, MPI_Status *status) {
    return PMPI_Request_get_status_any(count, requests, index, is_over, status);
}

static int look_at_some(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]) {
    return PMPI_Request_get_status_some(count, requests, done, indices, statuses);
}

int MPI_Request_get_status_all(int count, unchanged_request requests[], int *is_over, MPI_Status statuses[]) {
    return test_all(look_at_all, true, count, (MPI_Request *)requests, is_over, statuses);
}

int MPI_Request_get_status_any(int count, unchanged_request requests[], int *index, int *is_over, MPI_Status *status) {
    return test_any(look_at_any, true, count, (MPI_Request *)requests, index, is_over, status);
}

int MPI_Request_get_status_some(int count, unchanged_request requests[], int *done, int indices[], MPI_Status statuses[]) {
    return test_some(look_at_some, true, count, (MPI_Request *)requests, done, indices, statuses);
}
#endif
