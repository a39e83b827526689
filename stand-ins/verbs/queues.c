/* Completion queues, receive queues, and the life of a queue pair. */
#include "nic.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *user, struct ibv_comp_channel *channel,
                             int vector) {
    if (size > MAX_COMPLETIONS || channel || vector) broken("a completion queue is beyond what the device offers");
    struct ibv_cq *verbs = malloc(sizeof *verbs);
    lock_state();
    struct completions *queue = TAKE(network()->completions, context, context);
    queue->head = queue->tail = 0;
    queue->size = (uint32_t)size;
    *verbs = (struct ibv_cq){.context = context, .cq_context = user, .handle = queue->slot.number % MAX_QUEUES};
    context_of(context)->children++;
    unlock_state();
    return verbs;
}

static bool is_ours(const struct pair *pair) { return pair->slot.owner == getpid(); }

int ibv_destroy_cq(struct ibv_cq *verbs) {
    lock_state();
    for (struct pair *pair = network()->pairs; pair->slot.number; pair++)
        if (is_ours(pair) && pair->completions == (int)verbs->handle) broken("a completion queue in use is destroyed");
    network()->completions[verbs->handle].slot.owner = 0;
    context_of(verbs->context)->children--;
    unlock_state();
    free(verbs);
    return 0;
}

static struct completion *entry(struct completions *queue, uint32_t position) {
    return &queue->entries[position % (MAX_COMPLETIONS + 1)];
}

void complete(int index, struct ibv_wc wc, uint32_t retires) {
    struct completions *queue = &network()->completions[index];
    if (queue->tail - queue->head == queue->size) broken("a completion queue of %u entries overruns", queue->size);
    *entry(queue, queue->tail) = (struct completion){wc, retires};
    queue->tail++;
}

int poll_completions(struct ibv_cq *verbs, int most, struct ibv_wc *found) {
    struct completions *queue = &network()->completions[verbs->handle];
    int count = 0;
    if (queue->head == queue->tail) return 0;
    lock_state();
    while (count < most && queue->head != queue->tail) {
        struct completion *completion = entry(queue, queue->head++);
        struct pair *pair = find_pair(completion->wc.qp_num);
        /* As on mlx5, a queue pair takes its completions with it, and the receives that they used. */
        if (!pair) {
            if (!completion->retires) broken("a queue pair is destroyed with an arrival unread");
            continue;
        }
        if (completion->retires) ((struct own_pair *)pair->own)->retired = completion->retires;
        found[count++] = completion->wc;
    }
    unlock_state();
    return count;
}

static int take_receives(struct ibv_pd *domain, uint32_t size) {
    if (size > MAX_RECEIVES) broken("a receive queue is longer than the device's max_srq_wr");
    struct receives *queue = TAKE(network()->receives, domain->context, domain);
    queue->head = queue->tail = 0;
    queue->size = size;
    return (int)(queue->slot.number % MAX_QUEUES);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *attributes) {
    struct ibv_srq *verbs = malloc(sizeof *verbs);
    lock_state();
    uint32_t index = (uint32_t)take_receives(domain, attributes->attr.max_wr);
    *verbs = (struct ibv_srq){.context = domain->context, .pd = domain, .handle = index};
    ((struct own_domain *)domain)->children++;
    unlock_state();
    return verbs;
}

int ibv_destroy_srq(struct ibv_srq *verbs) {
    lock_state();
    for (struct pair *pair = network()->pairs; pair->slot.number; pair++)
        if (is_ours(pair) && pair->receives == (int)verbs->handle) broken("a receive queue in use is destroyed");
    network()->receives[verbs->handle].slot.owner = 0;
    ((struct own_domain *)verbs->pd)->children--;
    unlock_state();
    free(verbs);
    return 0;
}

/* Returns how many receives are then posted. */
static uint32_t add_receives(int index, const struct ibv_recv_wr *request) {
    struct receives *queue = &network()->receives[index];
    lock_state();
    for (; request; request = request->next) {
        struct ibv_sge room = local_memory(&queue->slot, request->sg_list, request->num_sge, IBV_ACCESS_LOCAL_WRITE);
        if (queue->tail - queue->head == queue->size) broken("a receive queue of %u entries overflows", queue->size);
        queue->entries[queue->tail++ % MAX_RECEIVES] = (struct receive){request->wr_id, room.addr, room.length};
    }
    uint32_t posted = queue->tail - queue->head;
    unlock_state();
    return posted;
}

int post_shared_receive(struct ibv_srq *queue, struct ibv_recv_wr *request, struct ibv_recv_wr **bad) {
    struct counts *counts = &context_of(queue->context)->counts;
    uint32_t posted = add_receives((int)queue->handle, request);
    if (posted > counts->most_receives) counts->most_receives = posted;
    *bad = NULL;
    return 0;
}

int post_receive(struct ibv_qp *pair, struct ibv_recv_wr *request, struct ibv_recv_wr **bad) {
    if (pair->srq) broken("a receive is posted to a queue pair that has a shared receive queue");
    add_receives(((struct own_pair *)pair)->shared->receives, request);
    *bad = NULL;
    return 0;
}

struct pair *find_pair(uint32_t number) {
    struct pair *pair = &network()->pairs[number % MAX_PAIRS];
    return pair->slot.owner && pair->slot.number == number ? pair : NULL;
}

/* All processes share a device's queue pairs, with each other and with whatever STAND_IN_TAKEN_QP stands for. */
static bool has_free_pair(int device) {
    long spare = setting("STAND_IN_MAX_QP", 131072) - setting("STAND_IN_TAKEN_QP", 0), used = 0, by_the_living = 0;
    for (struct pair *pair = network()->pairs; pair->slot.number; pair++)
        used += pair->slot.owner && pair->slot.device == device;
    for (struct pair *pair = network()->pairs; used >= spare && pair->slot.number; pair++)
        by_the_living += pair->slot.owner && pair->slot.device == device && is_alive(pair->slot.owner);
    return by_the_living < spare;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wish) {
    struct own_context *context = context_of(domain->context);
    if (wish->send_cq != wish->recv_cq || wish->sq_sig_all) broken("this kind of queue pair is not modelled");
    lock_state();
    bool is_possible = wish->cap.max_inline_data <= MAX_INLINE;
    if (!is_possible || !has_free_pair(context->device)) {
        context->counts.refused_pairs += is_possible;
        unlock_state();
        errno = is_possible ? ENOMEM : EINVAL;
        return NULL;
    }
    struct own_pair *own = calloc(1, sizeof *own);
    struct pair *pair = TAKE(network()->pairs, domain->context, domain);
    if (pair == &network()->pairs[MAX_PAIRS - 1]) broken("the table of queue pairs is full");
    *pair = (struct pair){
        .slot = pair->slot,
        .type = wish->qp_type,
        .state = IBV_QPS_RESET,
        .completions = (int)wish->send_cq->handle,
        .receives = wish->srq ? (int)wish->srq->handle : take_receives(domain, wish->cap.max_recv_wr),
        .own = own,
    };
    own->verbs = (struct ibv_qp){.context = domain->context, .pd = domain, .srq = wish->srq};
    own->verbs.qp_num = pair->slot.number;
    own->shared = pair;
    own->capacity = wish->cap;
    own->queued.end = &own->queued.first;
    own->acknowledged.end = &own->acknowledged.first;
    ((struct own_domain *)domain)->children++;
    if (++context->pairs > context->counts.most_pairs) context->counts.most_pairs = context->pairs;
    unlock_state();
    return &own->verbs;
}

/* The attributes that a move demands and allows, from ibv_modify_qp(3). */
static int attributes_of_move(const struct pair *pair, enum ibv_qp_state to) {
    bool is_reliable = pair->type == IBV_QPT_RC;
    if (to == IBV_QPS_ERR) return 0;
    if (to != pair->state + 1 || to > IBV_QPS_RTS) broken("a queue pair moves from state %d to %d", pair->state, to);
    if (to == IBV_QPS_INIT) return IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_reliable ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
    if (!is_reliable) return to == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0;
    if (to == IBV_QPS_RTR)
        return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
               IBV_QP_MIN_RNR_TIMER;
    return IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT;
}

static int move(struct own_pair *own, const struct ibv_qp_attr *attributes, int mask) {
    struct pair *pair = own->shared;
    struct counts *counts = &context_of(own->verbs.context)->counts;
    int wanted = IBV_QP_STATE | attributes_of_move(pair, attributes->qp_state);
    if (mask != wanted) broken("a move to state %d has the mask %#x, not %#x", attributes->qp_state, mask, wanted);
    if (mask & IBV_QP_AV) {
        if ((long)counts->timed_out_moves < setting("STAND_IN_RTR_TIMEOUTS", 0)) {
            counts->timed_out_moves++;
            return ETIMEDOUT;
        }
        counts->connections++;
        pair->peer = attributes->dest_qp_num;
        pair->peer_device = attributes->ah_attr.dlid - 1u;
    }
    if (mask & IBV_QP_TIMEOUT) {
        if (!attributes->timeout || attributes->timeout > 31 || attributes->retry_cnt > 7 || attributes->rnr_retry != 7)
            broken("a connection's timeout or retries are out of range, or it gives up on a peer that has no receive");
        own->patience = 4.096e-6 * (double)(1ull << attributes->timeout) * (attributes->retry_cnt + 1);
    }
    if (mask & IBV_QP_QKEY) pair->datagram_key = attributes->qkey;
    if (mask & IBV_QP_ACCESS_FLAGS) pair->rights = attributes->qp_access_flags;
    pair->state = attributes->qp_state;
    advance(own);
    return 0;
}

int ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask) {
    lock_state();
    int status = move((struct own_pair *)verbs, attributes, mask);
    unlock_state();
    return status;
}

int ibv_destroy_qp(struct ibv_qp *verbs) {
    struct own_pair *own = (struct own_pair *)verbs;
    lock_state();
    settle(own);
    while (own->queued.first) discard(shift(&own->queued));
    if (!verbs->srq) network()->receives[own->shared->receives].slot.owner = 0;
    own->shared->slot.owner = 0;
    ((struct own_domain *)verbs->pd)->children--;
    context_of(verbs->context)->pairs--;
    unlock_state();
    free(own);
    return 0;
}
