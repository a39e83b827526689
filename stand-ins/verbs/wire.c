/* What a request does at its target. */
#include "nic.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum outcome { DONE, ACKNOWLEDGED, NO_RECEIVE, SILENCE, REFUSED };

/* No packet gets through while the test keeps a file called `outage` in its folder. */
static bool is_cut(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/outage", getenv("STAND_IN_FOLDER"));
    return access(path, F_OK) == 0;
}

/* The queue pair at which a packet arrives, if any. */
static struct pair *reach(const struct pair *from, uint32_t device, uint32_t number) {
    struct pair *to = find_pair(number);
    bool meets = (int)device == from->slot.device || !setting("STAND_IN_SEPARATE_RAILS", 0);
    if (!to || to->slot.device != (int)device || to->type != from->type || !meets || is_cut()) return NULL;
    return to->state == IBV_QPS_RTR || to->state == IBV_QPS_RTS ? to : NULL;
}

static struct receive *next_receive(const struct pair *to) {
    struct receives *queue = &network()->receives[to->receives];
    return queue->head == queue->tail ? NULL : &queue->entries[queue->head % MAX_RECEIVES];
}

static bool write_to(const struct pair *to, uint64_t address, uint64_t from, size_t bytes) {
    return bytes ? copy_between(to->slot.owner, address, getpid(), from, bytes) : is_alive(to->slot.owner);
}

static void use_receive(const struct pair *to, const struct request *request, enum ibv_wc_opcode opcode,
                        uint32_t bytes) {
    struct ibv_wc wc = {.wr_id = next_receive(to)->id, .opcode = opcode, .byte_len = bytes, .qp_num = to->slot.number};
    wc.imm_data = request->wr.imm_data;
    network()->receives[to->receives].head++;
    complete(to->completions, wc, 0);
}

static bool send_to(const struct pair *to, const struct request *request, uint32_t header) {
    const struct receive *room = next_receive(to);
    if (header + request->local.length > room->bytes) broken("a message is longer than the receive that takes it");
    if (!write_to(to, room->start + header, request->local.addr, request->local.length)) return false;
    use_receive(to, request, IBV_WC_RECV, header + request->local.length);
    return true;
}

/* A datagram that finds no receive is lost, and so is a share of the others if the test says so. */
static void send_datagram(struct own_pair *own, const struct request *request) {
    static unsigned seed = 1;
    if (request->wr.opcode != IBV_WR_SEND) broken("a datagram is not a send");
    struct pair *to = reach(own->shared, request->wr.wr.ud.ah->handle, request->wr.wr.ud.remote_qpn);
    bool is_lost = rand_r(&seed) % 100 < setting("STAND_IN_DATAGRAM_LOSS", 0);
    if (to && !is_lost && to->datagram_key == request->wr.wr.ud.remote_qkey && next_receive(to))
        send_to(to, request, ROUTE_HEADER);
}

static bool allows(const struct pair *to, uint32_t key, uint64_t start, uint64_t bytes, unsigned right) {
    return to->rights & right && (!bytes || find_region(key, &to->slot, start, bytes, right));
}

void settle(struct own_pair *own) {
    struct pair *to = find_pair(own->shared->peer);
    while (own->acknowledged.first) {
        struct request *write = shift(&own->acknowledged);
        uint64_t start = write->wr.wr.rdma.remote_addr;
        bool is_open = to && to->state != IBV_QPS_ERR;
        if (is_open && allows(to, write->wr.wr.rdma.rkey, start, write->local.length, IBV_ACCESS_REMOTE_WRITE))
            write_to(to, start, (uintptr_t)write->copy, write->local.length);
        discard(write);
    }
}

static enum outcome atomic(const struct pair *to, const struct request *request) {
    uint64_t word, at = request->wr.wr.atomic.remote_addr, operand = request->wr.wr.atomic.compare_add;
    if (!allows(to, request->wr.wr.atomic.rkey, at, 8, IBV_ACCESS_REMOTE_ATOMIC)) return REFUSED;
    if (!copy_between(getpid(), (uintptr_t)&word, to->slot.owner, at, 8)) return SILENCE;
    *(uint64_t *)(uintptr_t)request->local.addr = word;
    if (request->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) word += operand;
    else if (word == operand) word = request->wr.wr.atomic.swap;
    return write_to(to, at, (uintptr_t)&word, 8) ? DONE : SILENCE;
}

/* The NIC acknowledges a plain write before it is in memory. Only what must read that memory, or announce something
 * there, pushes it out. */
static enum outcome write_plain(const struct pair *to, struct request *request) {
    if (!is_alive(to->slot.owner)) return SILENCE;
    if (!request->local.length) return DONE;
    if (request->copy) return ACKNOWLEDGED;
    request->copy = malloc(request->local.length);
    if (!copy_between(getpid(), (uintptr_t)request->copy, getpid(), request->local.addr, request->local.length))
        broken("the source of a write is unmapped before its completion");
    return ACKNOWLEDGED;
}

static enum outcome carry_out(struct own_pair *own, struct request *request) {
    struct pair *to = reach(own->shared, own->shared->peer_device, own->shared->peer);
    if (!to || to->peer != own->shared->slot.number) return SILENCE;
    const enum ibv_wr_opcode opcode = request->wr.opcode;
    const struct ibv_sge local = request->local;
    const uint64_t remote = request->wr.wr.rdma.remote_addr;
    bool writes = opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    bool is_received = opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    unsigned right = writes ? IBV_ACCESS_REMOTE_WRITE : opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : 0;
    if (local.length && !(request->wr.send_flags & IBV_SEND_INLINE)) local_memory(&own->shared->slot, &local, 1, 0);
    if (right && !allows(to, request->wr.wr.rdma.rkey, remote, local.length, right)) return REFUSED;
    if (is_received && !next_receive(to)) return is_alive(to->slot.owner) ? NO_RECEIVE : SILENCE;
    if (opcode == IBV_WR_RDMA_WRITE) return write_plain(to, request);
    if (is_received || local.length) settle(own);
    switch (opcode) {
    case IBV_WR_RDMA_WRITE_WITH_IMM:
        if (!write_to(to, remote, local.addr, local.length)) return SILENCE;
        use_receive(to, request, IBV_WC_RECV_RDMA_WITH_IMM, local.length);
        return DONE;
    case IBV_WR_SEND_WITH_IMM:
        return send_to(to, request, 0) ? DONE : SILENCE;
    case IBV_WR_RDMA_READ:
        context_of(own->verbs.context)->counts.reads++;
        if (!local.length) return is_alive(to->slot.owner) ? DONE : SILENCE;
        return copy_between(getpid(), local.addr, to->slot.owner, remote, local.length) ? DONE : SILENCE;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        return atomic(to, request);
    default:
        broken("the opcode %d is not modelled", opcode);
    }
}

bool advance(struct own_pair *own) {
    struct pair *pair = own->shared;
    struct counts *counts = &context_of(own->verbs.context)->counts;
    for (struct request *request; (request = own->queued.first);) {
        struct ibv_wc wc = {.wr_id = request->wr.wr_id, .qp_num = pair->slot.number};
        enum outcome outcome = DONE;
        if (pair->state == IBV_QPS_ERR) wc.status = IBV_WC_WR_FLUSH_ERR;
        else if (pair->type == IBV_QPT_UD) send_datagram(own, request);
        else outcome = carry_out(own, request);

        if (outcome == NO_RECEIVE) {
            counts->empty_receives++;
            request->silent_since = 0;
            return true;
        } else if (outcome == SILENCE) {
            if (!request->silent_since) request->silent_since = now();
            if (now() - request->silent_since < own->patience) return true;
            wc.status = IBV_WC_RETRY_EXC_ERR;
        } else if (outcome == REFUSED) {
            struct pair *to = find_pair(pair->peer);
            to->state = IBV_QPS_ERR;
            to->has_alarm = true;
            wc.status = IBV_WC_REM_ACCESS_ERR;
        } else if (pair->type == IBV_QPT_RC && !wc.status) {
            counts->requests++;
            counts->bytes += request->local.length;
        }
        if (wc.status) pair->state = IBV_QPS_ERR;
        if (wc.status || request->wr.send_flags & IBV_SEND_SIGNALED) complete(pair->completions, wc, request->sequence);
        shift(&own->queued);
        if (outcome == ACKNOWLEDGED) append(&own->acknowledged, request);
        else discard(request);
    }
    return false;
}
