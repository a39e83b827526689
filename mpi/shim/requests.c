/* Starting, waiting for and testing one request, which may be the layer's or the host's.
 *
 * While the program holds no token, each of these is the host's own call. While one of the layer's calls is unfinished,
 * a wait for the host is a loop of tests that advances both sides, so that neither starves the other. */
#include "requests.h"

OUT_OF_LINE int wait(MPI_Request *request, MPI_Status *status) {
    struct request *ours = request ? find(*request) : NULL;
    if (ours) return complete(ours, request, status, false);
    for (unsigned tests = 0; is_busy(); relax(&tests)) {
        int is_over, code = PMPI_Test(request, &is_over, status);
        if (code != MPI_SUCCESS || is_over) return code;
        core_advance();
    }
    return PMPI_Wait(request, status);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    return has_tokens() ? wait(request, status) : PMPI_Wait(request, status);
}

/* Whether a request is over or inactive. A program that polls it alone must not starve the host's messages. */
static bool is_done(struct request *ours) {
    if (core_test(ours) != RUNNING) return true;
    host_poke();
    return false;
}

OUT_OF_LINE int test(MPI_Request *request, int *is_over, MPI_Status *status) {
    struct request *ours = request ? find(*request) : NULL;
    if (!ours || !is_over) return advance(), PMPI_Test(request, is_over, status);
    return (*is_over = is_done(ours)) ? complete(ours, request, status, false) : MPI_SUCCESS;
}

int MPI_Test(MPI_Request *request, int *is_over, MPI_Status *status) {
    return has_tokens() ? test(request, is_over, status) : PMPI_Test(request, is_over, status);
}

int MPI_Request_get_status(MPI_Request request, int *is_over, MPI_Status *status) {
    struct request *ours = find(request);
    if (!ours || !is_over) return advance(), PMPI_Request_get_status(request, is_over, status);
    if ((*is_over = is_done(ours))) set_empty(status);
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

/* ---- Tokens ---- */

static int query_token(void *state, MPI_Status *status) { return MPI_SUCCESS; }
static int free_token(void *state) { return MPI_SUCCESS; }
static int cancel_token(void *state, int is_complete) { return MPI_SUCCESS; }

bool host_new_token(handle *token) {
    MPI_Request request = MPI_REQUEST_NULL;
    int code = PMPI_Grequest_start(query_token, free_token, cancel_token, NULL, &request);
    *token = (handle)request;
    return code == MPI_SUCCESS;
}

void host_free_token(handle token) {
    MPI_Request request = (MPI_Request)token;
    PMPI_Grequest_complete(request);
    PMPI_Request_free(&request);
}
