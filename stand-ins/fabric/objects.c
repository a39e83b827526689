/* Opening and closing a domain, its address vector, its completion queue and its endpoint. */
#define _GNU_SOURCE
#include "provider.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Tells an endpoint's name from bytes that are none. */
static const uint64_t NAME_MARK = 0x5741u << 16;

static int close_addresses_or_queue(struct fid *object) {
    struct domain *domain = object->context;
    if (domain->endpoint_bindings) broken("an address vector or a queue was closed before its endpoint");
    return domain->children--, 0;
}

static struct fi_ops child_calls = {.close = close_addresses_or_queue};

static int insert(struct fid_av *table, const void *name, size_t count, fi_addr_t *out, uint64_t flags, void *context) {
    (void)flags, (void)context;
    uint64_t port = *(const uint64_t *)name ^ NAME_MARK;
    if (count != 1 || port >= PORTS) return 0;
    DOMAIN_OF(table, addresses)->is_known[port] = true;
    return *out = port, 1;
}

static int open_addresses(struct fid_domain *parent, struct fi_av_attr *shape, struct fid_av **out, void *context) {
    (void)shape, (void)context;
    static struct fi_ops_av calls = {.insert = insert};
    struct domain *domain = DOMAIN_OF(parent, domain);
    domain->addresses = (struct fid_av){{FI_CLASS_AV, domain, &child_calls}, &calls};
    return domain->children++, *out = &domain->addresses, 0;
}

static int open_queue(struct fid_domain *parent, struct fi_cq_attr *shape, struct fid_cq **out, void *context) {
    (void)context;
    struct domain *domain = DOMAIN_OF(parent, domain);
    if (shape->format != FI_CQ_FORMAT_DATA) return -FI_ENOSYS;
    domain->queue = (struct fid_cq){{FI_CLASS_CQ, domain, &child_calls}, &queue_calls};
    return domain->children++, *out = &domain->queue, 0;
}

static int bind_endpoint(struct fid *endpoint, struct fid *other, uint64_t flags) {
    (void)other, (void)flags;
    return DOMAIN_OF(endpoint, endpoint)->endpoint_bindings++, 0;
}

static int enable_endpoint(struct fid *endpoint, int command, void *argument) {
    (void)argument;
    struct domain *domain = DOMAIN_OF(endpoint, endpoint);
    if (command != FI_ENABLE) return -FI_ENOSYS;
    if (domain->endpoint_bindings != 2) broken("an endpoint was enabled without its address vector and its queue");
    return domain->port->is_enabled = true, 0;
}

static int close_endpoint(struct fid *endpoint) {
    struct domain *domain = DOMAIN_OF(endpoint, endpoint);
    if (domain->bound_regions) broken("an endpoint was closed with a region bound to it: it stays live (-FI_EBUSY)");
    lock_state();
    domain->port->is_enabled = false;
    unlock_state();
    for (unsigned index = 0; index < domain->pending_count; index++)
        if (domain->pending[index].is_early) free(domain->pending[index].local);
    note("endpoint closed: crossings=%lu dropped=%u", domain->crossings, domain->pending_count);
    domain->pending_count = 0, domain->endpoint_bindings = 0;
    return domain->children--, 0;
}

static int get_name(struct fid *endpoint, void *name, size_t *bytes) {
    uint64_t own = (uint64_t)(DOMAIN_OF(endpoint, endpoint)->port - network->ports) ^ NAME_MARK;
    if (*bytes < sizeof own) return -FI_ETOOSMALL;
    return memcpy(name, &own, *bytes = sizeof own), 0;
}

static int open_endpoint(struct fid_domain *parent, struct fi_info *info, struct fid_ep **out, void *context) {
    (void)info;
    static struct fi_ops calls = {.close = close_endpoint, .bind = bind_endpoint, .control = enable_endpoint};
    static struct fi_ops_cm name_calls = {.getname = get_name};
    struct domain *domain = DOMAIN_OF(parent, domain);
    if (domain->endpoint.fid.ops) broken("a second endpoint was opened, which takes one of the NIC's few contexts");
    domain->endpoint = (struct fid_ep){.fid = {FI_CLASS_EP, context, &calls}, .cm = &name_calls,
                                       .msg = &message_calls, .rma = &rma_calls, .atomic = &atomic_calls};
    return domain->children++, *out = &domain->endpoint, 0;
}

static int close_domain(struct fid *object) {
    struct domain *domain = DOMAIN_OF(object, domain);
    if (domain->children) broken("a domain was closed before %d of its objects", domain->children);
    return free(domain), 0;
}

int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out, void *context) {
    static struct fi_ops object_calls = {.close = close_domain};
    static struct fi_ops_domain calls = {.av_open = open_addresses, .cq_open = open_queue, .endpoint = open_endpoint};
    lock_state();
    unsigned number = network->ports_used++;
    unlock_state();
    if (number >= PORTS) return -FI_ENOSPC;
    struct domain *domain = calloc(1, sizeof *domain);
    domain->domain = (struct fid_domain){{FI_CLASS_DOMAIN, context, &object_calls}, &calls, &region_calls};
    domain->port = &network->ports[number], domain->seed = number;
    domain->port->process = getpid(), domain->port->opening_thread = gettid();
    note("rank %ld opened %s: interface=%d", setting("PMI_RANK", 0), info->domain_attr->name,
         100 * FI_MAJOR(fabric->api_version) + FI_MINOR(fabric->api_version));
    return *out = &domain->domain, 0;
}
