/* Posting requests, and the thread that retries those that have to wait, as a NIC does without its process. */
#include "nic.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RETRY_MICROSECONDS = 640 };

/* The process in which that thread runs now, since a fork does not inherit it. */
static pid_t retrying;

void append(struct requests *list, struct request *request) {
    request->next = NULL;
    *list->end = request;
    list->end = &request->next;
}

struct request *shift(struct requests *list) {
    struct request *first = list->first;
    if (!(list->first = first->next)) list->end = &list->first;
    return first;
}

void discard(struct request *request) {
    free(request->copy);
    free(request);
}

static void *retry(void *nothing) {
    for (bool is_waiting = true; is_waiting;) {
        usleep(RETRY_MICROSECONDS);
        lock_state();
        is_waiting = false;
        for (struct pair *pair = network()->pairs; pair->slot.number; pair++)
            if (pair->slot.owner == retrying) is_waiting |= advance(pair->own);
        if (!is_waiting) retrying = 0;
        unlock_state();
    }
    return nothing;
}

static void start_retrying(void) {
    pthread_t thread;
    if (retrying == getpid()) return;
    retrying = getpid();
    if (pthread_create(&thread, NULL, retry, NULL) || pthread_detach(thread)) broken("no thread can be started");
}

static struct request *accept_request(struct own_pair *own, const struct ibv_send_wr *wr) {
    bool is_atomic = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    bool fetches = is_atomic || wr->opcode == IBV_WR_RDMA_READ;
    if (own->shared->state != IBV_QPS_RTS && own->shared->state != IBV_QPS_ERR)
        broken("a request is posted to a queue pair that is not ready to send");
    if (own->posted - own->retired == own->capacity.max_send_wr)
        broken("a send queue overflows: only polling a later completion frees a request's slot");
    struct request *request = calloc(1, sizeof *request);
    request->wr = *wr;
    request->sequence = ++own->posted;
    if (wr->send_flags & IBV_SEND_INLINE) {
        if (fetches || wr->num_sge != 1 || wr->sg_list->length > own->capacity.max_inline_data)
            broken("a request cannot go inline");
        request->local = *wr->sg_list;
        request->copy = malloc(request->local.length);
        memcpy(request->copy, (void *)(uintptr_t)request->local.addr, request->local.length);
        request->local.addr = (uintptr_t)request->copy;
    } else {
        unsigned rights = fetches ? IBV_ACCESS_LOCAL_WRITE : 0;
        request->local = local_memory(&own->shared->slot, wr->sg_list, wr->num_sge, rights);
    }
    if (is_atomic && (request->local.length != 8 || wr->wr.atomic.remote_addr % 8))
        broken("an atomic operation is not on 8 aligned bytes");
    return request;
}

int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
    struct own_pair *own = (struct own_pair *)verbs;
    lock_state();
    for (; wr; wr = wr->next) append(&own->queued, accept_request(own, wr));
    if (advance(own)) start_retrying();
    unlock_state();
    *bad = NULL;
    return 0;
}
