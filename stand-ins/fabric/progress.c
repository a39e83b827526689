/* What a poll does: it carries out this domain's transfers, empties its inbox, and hands out completions. */
#include "provider.h"

#include <stdlib.h>
#include <string.h>

void complete(struct domain *domain, struct fi_cq_err_entry entry) {
    if (domain->completions_written - domain->completions_read == QUEUE) broken("the completion queue has overflowed");
    domain->completions[domain->completions_written++ % QUEUE] = entry;
}

static bool touch_memory(pid_t own, pid_t peer, uint64_t place, const struct transfer *transfer) {
    uint64_t local = (uintptr_t)transfer->local, word;
    if (transfer->kind == WRITE) return copy_between(peer, place, own, local, transfer->bytes);
    if (!copy_between(own, local, peer, place, transfer->bytes)) return false;
    if (transfer->kind == READ) return true;
    memcpy(&word, transfer->local, sizeof word);
    if (transfer->kind == SWAP && word != transfer->expected) return true;
    word = transfer->operand + (transfer->kind == ADD ? word : 0);
    return copy_between(peer, place, own, (uintptr_t)&word, sizeof word);
}

/* Returns 0, FI_EAGAIN if the peer's inbox is full, or why it failed. Needs the lock. */
static int carry_out(const struct domain *domain, const struct transfer *transfer) {
    struct port *peer = &network->ports[transfer->peer];
    bool has_packet = transfer->kind == SEND || transfer->flags & FI_REMOTE_CQ_DATA;
    if (!peer->is_enabled) return FI_EHOSTUNREACH;
    if (has_packet && peer->sent - peer->taken == INBOX) return is_alive(peer->process) ? FI_EAGAIN : FI_EHOSTUNREACH;
    if (transfer->kind != SEND) {
        uint64_t access = transfer->kind != READ ? FI_REMOTE_WRITE : 0;
        if (transfer->kind != WRITE) access |= FI_REMOTE_READ;
        uint64_t place = reach(peer, transfer, access);
        if (!place) return FI_EACCES;
        if (!touch_memory(domain->port->process, peer->process, place, transfer)) return FI_EHOSTUNREACH;
    }
    if (has_packet) {
        struct packet *packet = &peer->inbox[peer->sent % INBOX];
        packet->is_message = transfer->kind == SEND, packet->data = transfer->data, packet->bytes = transfer->bytes;
        if (packet->is_message) memcpy(packet->body, transfer->local, transfer->bytes);
        peer->sent++;
    }
    return 0;
}

static void advance_transfers(struct domain *domain) {
    unsigned kept = 0;
    for (unsigned index = 0; index < domain->pending_count; index++) {
        struct transfer transfer = domain->pending[index];
        int status = FI_EAGAIN;
        /* Where the provider keeps no order, a transfer is as likely to be overtaken as not. */
        if (transfer.held_for) {
            transfer.held_for--;
        } else if (!provider.reorders || rand_r(&domain->seed) >> 8 & 1) {
            lock_state();
            status = carry_out(domain, &transfer);
            unlock_state();
        }
        if (status == FI_EAGAIN) domain->pending[kept++] = transfer;
        else if (transfer.is_early) free(transfer.local);
        else complete(domain, (struct fi_cq_err_entry){.op_context = transfer.context, .err = status});
    }
    domain->pending_count = kept;
}

static void empty_inbox(struct domain *domain) {
    struct port *port = domain->port;
    for (; port->taken != port->sent; port->taken++) {
        if (domain->completions_written - domain->completions_read >= PENDING) return;
        const struct packet *packet = &port->inbox[port->taken % INBOX];
        struct fi_cq_err_entry entry = {.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, .data = packet->data};
        if (packet->is_message) {
            if (domain->receives_filled == domain->receives_posted) return;
            struct receive receive = domain->receives[domain->receives_filled++ % RECEIVES];
            if (packet->bytes > receive.bytes) broken("a message is longer than the receive that it met");
            memcpy(receive.into, packet->body, packet->bytes);
            entry = (struct fi_cq_err_entry){receive.context, .flags = FI_MSG | FI_RECV, .len = packet->bytes};
        }
        complete(domain, entry);
    }
}

static const struct fi_cq_err_entry *oldest(const struct domain *domain) {
    bool is_empty = domain->completions_read == domain->completions_written;
    return is_empty ? NULL : &domain->completions[domain->completions_read % QUEUE];
}

static ssize_t read_queue(struct fid_cq *queue, void *into, size_t room) {
    struct domain *domain = DOMAIN_OF(queue, queue);
    if (domain->port->is_enabled) {
        domain->port->polls++;
        advance_transfers(domain);
        empty_inbox(domain);
    }
    size_t count = 0;
    const struct fi_cq_err_entry *next;
    for (; count < room && (next = oldest(domain)) && !next->err; domain->completions_read++)
        ((struct fi_cq_data_entry *)into)[count++] =
            (struct fi_cq_data_entry){next->op_context, next->flags, next->len, NULL, next->data};
    return count ? (ssize_t)count : oldest(domain) ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_failure(struct fid_cq *queue, struct fi_cq_err_entry *into, uint64_t flags) {
    (void)flags;
    struct domain *domain = DOMAIN_OF(queue, queue);
    if (!oldest(domain) || !oldest(domain)->err) return -FI_EAGAIN;
    return *into = *oldest(domain), domain->completions_read++, 1;
}

struct fi_ops_cq queue_calls = {.read = read_queue, .readerr = read_failure};
