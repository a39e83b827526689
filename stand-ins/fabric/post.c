/* Taking transfers and receives. */
#define _GNU_SOURCE
#include "provider.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* psm2 waits inside the first transfer until the peer polls, and ends the process if that takes too long. */
static void connect_to(struct domain *domain, struct port *peer) {
    /* A test that steps all its endpoints on one thread could never answer. */
    if (peer->opening_thread == gettid()) return;
    unsigned polls = peer->polls;
    for (double start = now(); peer->polls == polls && peer->is_enabled && is_alive(peer->process); usleep(200)) {
        if (now() - start > connection_timeout) broken("a peer stayed away for longer than FI_PSM2_CONN_TIMEOUT");
        domain->port->polls++;
    }
}

/* The provider may keep what it likes in a context until the completion. */
static void use_context(void *context) {
    if (provider.mode && !context) broken("an operation has no context, despite FI_CONTEXT");
    size_t bytes = provider.mode & FI_CONTEXT2 ? sizeof(struct fi_context2) : sizeof(struct fi_context);
    if (provider.mode) memset(context, 0xaa, bytes);
}

static ssize_t post(struct fid_ep *endpoint, struct transfer transfer, void *descriptor) {
    struct domain *domain = DOMAIN_OF(endpoint, endpoint);
    if (!domain->port->is_enabled) broken("a transfer was posted on an endpoint that is not enabled");
    if (transfer.peer >= PORTS || !domain->is_known[transfer.peer]) broken("a transfer names no inserted address");
    if (transfer.flags & FI_INJECT) broken("FI_INJECT is not stood in for");
    check_local(domain, transfer.local, transfer.bytes, descriptor);
    for (unsigned index = 0; index < domain->pending_count; index++)
        if (!domain->pending[index].is_early && domain->pending[index].context == transfer.context)
            broken("a context was used again before its completion");
    if (domain->pending_count == PENDING || domain->completions_written - domain->completions_read >= PENDING)
        return -FI_EAGAIN;
    if (provider.connects_in_first_transfer && !domain->is_connected[transfer.peer])
        connect_to(domain, &network->ports[transfer.peer]);
    domain->is_connected[transfer.peer] = true;
    use_context(transfer.context);

    /* All that FI_INJECT_COMPLETE promises is a free source. The data waits for a poll after the one that says so. */
    bool is_outgoing = transfer.kind == SEND || transfer.kind == WRITE;
    if (is_outgoing && transfer.flags & FI_INJECT_COMPLETE && !provider.always_awaits_acknowledgement) {
        transfer.local = memcpy(malloc(transfer.bytes), transfer.local, transfer.bytes);
        transfer.is_early = true, transfer.held_for = 1;
        complete(domain, (struct fi_cq_err_entry){.op_context = transfer.context});
    }
    /* What the sender waits for counts: the way there, and the way back of an answer from the target's memory. */
    domain->crossings += is_outgoing && !(transfer.flags & FI_DELIVERY_COMPLETE) ? 1 : 2;
    domain->pending[domain->pending_count++] = transfer;
    return 0;
}

static ssize_t send_message(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags) {
    struct transfer transfer = {SEND, message->addr, message->msg_iov->iov_base, message->context,
                                message->msg_iov->iov_len, .flags = flags};
    return transfer.bytes > MESSAGE_BYTES ? -FI_EMSGSIZE : post(endpoint, transfer, *message->desc);
}

static ssize_t receive(struct fid_ep *endpoint, void *into, size_t bytes, void *descriptor, fi_addr_t from,
                       void *context) {
    (void)from;
    struct domain *domain = DOMAIN_OF(endpoint, endpoint);
    if (!domain->port->is_enabled) broken("a receive was posted on an endpoint that is not enabled");
    check_local(domain, into, bytes, descriptor);
    if (domain->receives_posted - domain->receives_filled == RECEIVES) return -FI_EAGAIN;
    use_context(context);
    domain->receives[domain->receives_posted++ % RECEIVES] = (struct receive){into, context, bytes};
    return 0;
}

struct fi_ops_msg message_calls = {.recv = receive, .sendmsg = send_message};

static ssize_t post_rma(struct fid_ep *endpoint, int kind, const struct fi_msg_rma *message, uint64_t flags) {
    struct transfer transfer = {kind, message->addr, message->msg_iov->iov_base, message->context,
                                message->msg_iov->iov_len, message->rma_iov->addr, message->rma_iov->key, flags,
                                .data = (uint32_t)message->data};
    return post(endpoint, transfer, *message->desc);
}

static ssize_t write_memory(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags) {
    if (flags & FI_REMOTE_CQ_DATA && provider.version < provider.signals_from) {
        if (provider.refuses_signals) return -FI_ENOSYS;
        flags &= ~FI_REMOTE_CQ_DATA;
    }
    return post_rma(endpoint, WRITE, message, flags);
}

static ssize_t read_memory(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags) {
    return post_rma(endpoint, READ, message, flags);
}

struct fi_ops_rma rma_calls = {.readmsg = read_memory, .writemsg = write_memory};

static int check_atomic(struct fid_ep *endpoint, enum fi_datatype type, enum fi_op op, size_t *count) {
    (void)endpoint;
    return *count = 1, type == FI_UINT64 && (op == FI_SUM || op == FI_CSWAP) ? 0 : -FI_EOPNOTSUPP;
}

static ssize_t compare_swap(struct fid_ep *endpoint, const void *operand, size_t count, void *descriptor,
                            const void *expected, void *expected_descriptor, void *old, void *old_descriptor,
                            fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype type, enum fi_op op,
                            void *context) {
    if (count != 1 || check_atomic(endpoint, type, op, &count)) return -FI_EOPNOTSUPP;
    check_local(DOMAIN_OF(endpoint, endpoint), operand, sizeof(uint64_t), descriptor);
    check_local(DOMAIN_OF(endpoint, endpoint), expected, sizeof(uint64_t), expected_descriptor);
    struct transfer transfer = {op == FI_SUM ? ADD : SWAP, peer, old, context, sizeof(uint64_t), address, key,
                                .operand = *(const uint64_t *)operand, .expected = *(const uint64_t *)expected};
    return post(endpoint, transfer, old_descriptor);
}

static ssize_t fetch(struct fid_ep *endpoint, const void *operand, size_t count, void *descriptor, void *old,
                     void *old_descriptor, fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype type,
                     enum fi_op op, void *context) {
    return compare_swap(endpoint, operand, count, descriptor, operand, descriptor, old, old_descriptor, peer, address,
                        key, type, op, context);
}

struct fi_ops_atomic atomic_calls = {
    .readwrite = fetch, .compwrite = compare_swap, .readwritevalid = check_atomic, .compwritevalid = check_atomic};
