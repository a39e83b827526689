/* Waiting and testing, for any mix of the layer's requests and the host's.
 *
 * While none of the layer's calls is unfinished and the program holds no token, each of these is the host's own call.
 * Otherwise a wait is a loop of tests that advances both sides, so that neither starves the other. */
#include "core.h"

#include <sched.h>

/* The fruitless tests of a wait after which it lets other processes run. */
enum { TESTS_PER_YIELD = 32 };

static struct request *find(MPI_Request request) { return has_tokens() ? core_find((handle)request) : NULL; }

static bool any_ours(int count, const MPI_Request requests[]) {
    if (has_tokens() && requests)
        for (int i = 0; i < count; i++)
            if (core_find((handle)requests[i])) return true;
    return false;
}

static void advance(void) {
    if (is_busy()) core_advance();
}

static void relax(unsigned *tests) {
    if (++*tests % TESTS_PER_YIELD == 0) sched_yield();
}

static MPI_Status *status_at(MPI_Status statuses[], int index) {
    return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[index];
}

static void set_empty(MPI_Status *status) {
    if (status != MPI_STATUS_IGNORE) PMPI_Wait(&(MPI_Request){MPI_REQUEST_NULL}, status);
}

static int complete(struct request *ours, MPI_Request *request, MPI_Status *status, bool frees) {
    bool is_gone;
    int code = core_complete(ours, frees, &is_gone);
    if (is_gone) *request = MPI_REQUEST_NULL;
    set_empty(status);
    return code;
}

/* Enters the code of entry `index` among the first `filled` statuses, and returns the code of the whole call. */
static int merge_code(int so_far, int code, MPI_Status statuses[], int index, int filled) {
    if (so_far == MPI_SUCCESS && code == MPI_SUCCESS) return MPI_SUCCESS;
    if (statuses == MPI_STATUSES_IGNORE) return MPI_ERR_IN_STATUS;
    for (int i = 0; so_far == MPI_SUCCESS && i < filled; i++) statuses[i].MPI_ERROR = MPI_SUCCESS;
    statuses[index].MPI_ERROR = code;
    return MPI_ERR_IN_STATUS;
}

/* ---- One request ---- */

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    struct request *ours = request ? find(*request) : NULL;
    if (ours) return complete(ours, request, status, false);
    for (unsigned tests = 0; is_busy(); relax(&tests)) {
        int is_over, code = PMPI_Test(request, &is_over, status);
        if (code != MPI_SUCCESS || is_over) return code;
        core_advance();
    }
    return PMPI_Wait(request, status);
}

/* Whether a request is over or inactive. A program that polls it alone must not starve the host's messages. */
static bool test_ours(struct request *ours) {
    if (core_phase(ours) != RUNNING) return true;
    host_poke();
    return false;
}

int MPI_Test(MPI_Request *request, int *is_over, MPI_Status *status) {
    advance();
    struct request *ours = request ? find(*request) : NULL;
    if (!ours) return PMPI_Test(request, is_over, status);
    return (*is_over = test_ours(ours)) ? complete(ours, request, status, false) : MPI_SUCCESS;
}

int MPI_Request_get_status(MPI_Request request, int *is_over, MPI_Status *status) {
    advance();
    struct request *ours = find(request);
    if (!ours) return PMPI_Request_get_status(request, is_over, status);
    if ((*is_over = test_ours(ours))) set_empty(status);
    return MPI_SUCCESS;
}

int MPI_Request_free(MPI_Request *request) {
    struct request *ours = request ? find(*request) : NULL;
    return ours ? complete(ours, request, MPI_STATUS_IGNORE, true) : PMPI_Request_free(request);
}

int MPI_Start(MPI_Request *request) {
    struct request *ours = request ? find(*request) : NULL;
    return ours ? core_restart(ours) : PMPI_Start(request);
}

int MPI_Startall(int count, MPI_Request requests[]) {
    if (!any_ours(count, requests)) return PMPI_Startall(count, requests);
    int code = MPI_SUCCESS;
    for (int i = 0; i < count && code == MPI_SUCCESS; i++) code = MPI_Start(&requests[i]);
    return code;
}

/* ---- Arrays. Those that hold a token are taken one request at a time, so the host never sees it. ---- */

static enum phase phase_of(MPI_Request request) {
    struct request *ours = find(request);
    if (ours) return core_phase(ours);
    if (request == MPI_REQUEST_NULL) return INACTIVE;
    /* This also calls an inactive persistent request over. One that failed is over, and its wait will say so. */
    int is_over = 0;
    return PMPI_Request_get_status(request, &is_over, MPI_STATUS_IGNORE) != MPI_SUCCESS || is_over ? OVER : RUNNING;
}

static bool all_over(int count, const MPI_Request requests[]) {
    for (int i = 0; i < count; i++) {
        if (phase_of(requests[i]) != RUNNING) continue;
        host_poke();
        return false;
    }
    return true;
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[]) {
    if (!any_ours(count, requests)) {
        for (unsigned tests = 0; is_busy(); relax(&tests)) {
            int is_over, code = PMPI_Testall(count, requests, &is_over, statuses);
            if (code != MPI_SUCCESS || is_over) return code;
            core_advance();
        }
        return PMPI_Waitall(count, requests, statuses);
    }
    /* The host's go first, because the layer's own wait attends to the host only now and then. */
    int result = MPI_SUCCESS;
    for (int takes_ours = 0; takes_ours < 2; takes_ours++)
        for (int i = 0; i < count; i++) {
            if (requests[i] == MPI_REQUEST_NULL && takes_ours) continue;
            if ((find(requests[i]) != NULL) != takes_ours) continue;
            result = merge_code(result, MPI_Wait(&requests[i], status_at(statuses, i)), statuses, i, count);
        }
    return result;
}

int MPI_Testall(int count, MPI_Request requests[], int *is_over, MPI_Status statuses[]) {
    advance();
    if (!any_ours(count, requests)) return PMPI_Testall(count, requests, is_over, statuses);
    return (*is_over = all_over(count, requests)) ? MPI_Waitall(count, requests, statuses) : MPI_SUCCESS;
}

/* Tests one request, and completes it unless this only `looks`. */
static enum phase probe(MPI_Request *request, bool looks, MPI_Status *status, int *code) {
    struct request *ours = find(*request);
    int index = 0, is_over = 0;
    *code = MPI_SUCCESS;
    if (ours) {
        enum phase phase = core_phase(ours);
        if (phase == OVER && looks) set_empty(status);
        else if (phase == OVER) *code = complete(ours, request, status, false);
        return phase;
    }
    /* Unlike MPI_Test, these tell an inactive request from one that has just completed. */
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
    if (looks) *code = PMPI_Request_get_status_any(1, request, &index, &is_over, status);
#endif
    if (!looks) *code = PMPI_Testany(1, request, &index, &is_over, status);
    return *code != MPI_SUCCESS ? OVER : !is_over ? RUNNING : index == MPI_UNDEFINED ? INACTIVE : OVER;
}

static int test_any(int count, MPI_Request requests[], bool looks, int *index, int *is_over, MPI_Status *status) {
    int code;
    *is_over = true;
    for (*index = 0; *index < count; ++*index) {
        enum phase phase = probe(&requests[*index], looks, status, &code);
        if (phase == OVER) return *is_over = true, code;
        if (phase == RUNNING) *is_over = false;
    }
    *index = MPI_UNDEFINED;
    if (*is_over) set_empty(status);
    else host_poke();
    return MPI_SUCCESS;
}

static int test_some(int count, MPI_Request requests[], bool looks, int *done, int indices[], MPI_Status statuses[]) {
    int code, result = MPI_SUCCESS;
    bool any_active = false;
    *done = 0;
    for (int i = 0; i < count; i++) {
        enum phase phase = probe(&requests[i], looks, status_at(statuses, *done), &code);
        any_active |= phase != INACTIVE;
        if (phase != OVER) continue;
        result = merge_code(result, code, statuses, *done, *done);
        indices[(*done)++] = i;
    }
    if (!any_active) *done = MPI_UNDEFINED;
    else if (*done == 0) host_poke();
    return result;
}

int MPI_Testany(int count, MPI_Request requests[], int *index, int *is_over, MPI_Status *status) {
    advance();
    if (!any_ours(count, requests)) return PMPI_Testany(count, requests, index, is_over, status);
    return test_any(count, requests, false, index, is_over, status);
}

int MPI_Waitany(int count, MPI_Request requests[], int *index, MPI_Status *status) {
    for (unsigned tests = 0; is_busy() || any_ours(count, requests); relax(&tests)) {
        int is_over, code = MPI_Testany(count, requests, index, &is_over, status);
        if (code != MPI_SUCCESS || is_over) return code;
    }
    return PMPI_Waitany(count, requests, index, status);
}

int MPI_Testsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]) {
    advance();
    if (!any_ours(count, requests)) return PMPI_Testsome(count, requests, done, indices, statuses);
    return test_some(count, requests, false, done, indices, statuses);
}

int MPI_Waitsome(int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]) {
    for (unsigned tests = 0; is_busy() || any_ours(count, requests); relax(&tests)) {
        int code = MPI_Testsome(count, requests, done, indices, statuses);
        if (code != MPI_SUCCESS || *done != 0) return code;
    }
    return PMPI_Waitsome(count, requests, done, indices, statuses);
}

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
/* Intel MPI declares these arrays without the standard's const. */
#ifdef I_MPI_VERSION
typedef MPI_Request unchanged_request;
#else
typedef const MPI_Request unchanged_request;
#endif

int MPI_Request_get_status_all(int count, unchanged_request requests[], int *is_over, MPI_Status statuses[]) {
    advance();
    if (!any_ours(count, requests)) return PMPI_Request_get_status_all(count, requests, is_over, statuses);
    int result = MPI_SUCCESS;
    *is_over = all_over(count, requests);
    for (int i = 0, ignored; i < count && *is_over; i++)
        result = merge_code(result, MPI_Request_get_status(requests[i], &ignored, status_at(statuses, i)), statuses, i, i);
    return result;
}

int MPI_Request_get_status_any(int count, unchanged_request requests[], int *index, int *is_over, MPI_Status *status) {
    advance();
    if (!any_ours(count, requests)) return PMPI_Request_get_status_any(count, requests, index, is_over, status);
    return test_any(count, (MPI_Request *)requests, true, index, is_over, status);
}

int MPI_Request_get_status_some(int count, unchanged_request requests[], int *done, int indices[], MPI_Status statuses[]) {
    advance();
    if (!any_ours(count, requests)) return PMPI_Request_get_status_some(count, requests, done, indices, statuses);
    return test_some(count, (MPI_Request *)requests, true, done, indices, statuses);
}
#endif

/* ---- The usual blocking messages. The helper thread covers every other call, but only after a nap. ---- */

#define POLLED_SEND(name, started)                                                                       \
    int MPI_##name(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) { \
        if (!is_busy()) return PMPI_##name(buffer, count, type, peer, tag, comm);                        \
        MPI_Request request;                                                                             \
        int code = PMPI_##started(buffer, count, type, peer, tag, comm, &request);                       \
        return code == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : code;                       \
    }

POLLED_SEND(Send, Isend)
POLLED_SEND(Ssend, Issend)

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Status *status) {
    if (!is_busy() || peer == MPI_PROC_NULL) return PMPI_Recv(buffer, count, type, peer, tag, comm, status);
    MPI_Request request;
    int code = PMPI_Irecv(buffer, count, type, peer, tag, comm, &request);
    return code == MPI_SUCCESS ? MPI_Wait(&request, status) : code;
}

int MPI_Sendrecv(const void *send, int send_count, MPI_Datatype send_type, int target, int send_tag, void *receive,
                 int receive_count, MPI_Datatype receive_type, int source, int receive_tag, MPI_Comm comm,
                 MPI_Status *status) {
    if (!is_busy())
        return PMPI_Sendrecv(send, send_count, send_type, target, send_tag, receive, receive_count, receive_type, source,
                             receive_tag, comm, status);
    MPI_Request request;
    int code = PMPI_Isend(send, send_count, send_type, target, send_tag, comm, &request);
    if (code != MPI_SUCCESS) return code;
    code = MPI_Recv(receive, receive_count, receive_type, source, receive_tag, comm, status);
    int sent = MPI_Wait(&request, MPI_STATUS_IGNORE);
    return code == MPI_SUCCESS ? sent : code;
}

int MPI_Iprobe(int peer, int tag, MPI_Comm comm, int *is_found, MPI_Status *status) {
    advance();
    return PMPI_Iprobe(peer, tag, comm, is_found, status);
}

int MPI_Probe(int peer, int tag, MPI_Comm comm, MPI_Status *status) {
    for (unsigned tests = 0; is_busy(); relax(&tests)) {
        int is_found, code = MPI_Iprobe(peer, tag, comm, &is_found, status);
        if (code != MPI_SUCCESS || is_found) return code;
    }
    return PMPI_Probe(peer, tag, comm, status);
}
