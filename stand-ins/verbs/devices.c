/* Devices, domains and registered memory. */
#include "nic.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

static struct network *table;
static struct ibv_device devices[MAX_DEVICES];

static void start(void) {
    table = shared_state("verbs", sizeof *table);
    for (int device = 0; device < MAX_DEVICES; device++) {
        devices[device] = (struct ibv_device){.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB};
        snprintf(devices[device].name, sizeof devices[device].name, "mlx5_%d", device);
    }
}

struct network *network(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return table;
}

void *take(void *array, size_t stride, size_t count, struct ibv_context *context, const void *parent) {
    /* The second pass takes what dead processes have left. */
    for (size_t step = 0; step < 2 * count; step++) {
        struct slot *slot = (struct slot *)((char *)array + step % count * stride);
        if (slot->owner && (step < count || is_alive(slot->owner))) continue;
        uint32_t number = (slot->number ? slot->number : step % count) + count;
        *slot = (struct slot){getpid(), number, context_of(context)->device, parent};
        return slot;
    }
    broken("more than %zu objects of one kind exist", count);
}

int ibv_fork_init(void) { return 0; }

struct ibv_device **ibv_get_device_list(int *count) {
    network();
    struct ibv_device **list = calloc(MAX_DEVICES + 1, sizeof *list);
    for (*count = 0; *count < setting("STAND_IN_DEVICES", 1) && *count < MAX_DEVICES; ++*count)
        list[*count] = &devices[*count];
    return list;
}

void ibv_free_device_list(struct ibv_device **list) { free(list); }

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    struct own_context *context = calloc(1, sizeof *context);
    context->device = (int)(device - devices);
    context->verbs.device = device;
    context->verbs.async_fd = eventfd(0, EFD_CLOEXEC);
    context->verbs.ops = (struct ibv_context_ops){
        .poll_cq = poll_completions,
        .post_send = post_send,
        .post_recv = post_receive,
        .post_srq_recv = post_shared_receive,
    };
    return &context->verbs;
}

int ibv_close_device(struct ibv_context *verbs) {
    struct own_context *context = context_of(verbs);
    struct counts *counts = &context->counts;
    if (context->children) broken("a device is closed before its domains and completion queues");
    if (counts->most_receives)
        note("closed %s requests=%lu bytes=%lu reads=%lu empty_receives=%lu most_receives=%lu regions=%lu "
             "relaxed_regions=%lu connections=%lu most_pairs=%lu refused_pairs=%lu timed_out_moves=%lu",
             verbs->device->name, counts->requests, counts->bytes, counts->reads, counts->empty_receives,
             counts->most_receives, counts->regions, counts->relaxed_regions, counts->connections, counts->most_pairs,
             counts->refused_pairs, counts->timed_out_moves);
    close(verbs->async_fd);
    free(context);
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes) {
    (void)context;
    *attributes = (struct ibv_device_attr){
        .fw_ver = "stand-in",
        .vendor_id = 0x2c9,
        .vendor_part_id = 4123,
        .max_qp = (int)setting("STAND_IN_MAX_QP", 131072),
        .max_cqe = MAX_COMPLETIONS,
        .max_srq_wr = MAX_RECEIVES,
        .max_qp_rd_atom = 16,
        .max_qp_init_rd_atom = 16,
        .atomic_cap = IBV_ATOMIC_HCA,
        .phys_port_cnt = 1,
    };
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attributes) {
    if (port != 1) return EINVAL;
    *(struct ibv_port_attr *)attributes = (struct ibv_port_attr){
        .state = IBV_PORT_ACTIVE,
        .active_mtu = IBV_MTU_4096,
        .gid_tbl_len = 1,
        .pkey_tbl_len = 1,
        .max_msg_sz = 1 << 30,
        .lid = (uint16_t)(context_of(context)->device + 1),
        .active_width = 2,
        .active_speed = 64,
        .link_layer = IBV_LINK_LAYER_INFINIBAND,
    };
    return 0;
}

/* Every port has the default subnet prefix, as the ports of separate subnets often have. */
int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid) {
    *gid = (union ibv_gid){.raw = {0xfe, 0x80, [8] = 2, [15] = (uint8_t)(context_of(context)->device + 1)}};
    return port == 1 && index == 0 ? 0 : -1;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key) {
    (void)context;
    *key = 0xffff;
    return port == 1 && index == 0 ? 0 : -1;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
    struct pair *pair = table->pairs, *end = pair + MAX_PAIRS;
    lock_state();
    for (; pair < end && pair->slot.number; pair++) {
        struct ibv_qp *own = pair->own;
        if (!pair->has_alarm || pair->slot.owner != getpid() || own->context != context) continue;
        pair->has_alarm = false;
        *event = (struct ibv_async_event){.element.qp = own, .event_type = IBV_EVENT_QP_ACCESS_ERR};
        unlock_state();
        return 0;
    }
    unlock_state();
    errno = EAGAIN;
    return -1;
}

void ibv_ack_async_event(struct ibv_async_event *event) { (void)event; }

const char *ibv_event_type_str(enum ibv_event_type event) {
    return event == IBV_EVENT_QP_ACCESS_ERR ? "access error" : "unknown";
}

const char *ibv_wc_status_str(enum ibv_wc_status status) {
    return status == IBV_WC_RETRY_EXC_ERR    ? "out of retries"
           : status == IBV_WC_REM_ACCESS_ERR ? "refused by the peer"
                                             : "flushed";
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
    struct own_domain *domain = calloc(1, sizeof *domain);
    domain->verbs.context = context;
    context_of(context)->children++;
    return &domain->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *domain) {
    if (((struct own_domain *)domain)->children) broken("a domain is freed before what was made from it");
    context_of(domain->context)->children--;
    free(domain);
    return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *start, size_t bytes, uint64_t name, unsigned rights) {
    if (name != (uintptr_t)start) broken("a region is to be named by other addresses than its own");
    if (!bytes) broken("an empty region is registered");
    if (rights & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) && !(rights & IBV_ACCESS_LOCAL_WRITE))
        broken("a region that peers may write lacks IBV_ACCESS_LOCAL_WRITE");
    struct ibv_mr *verbs = malloc(sizeof *verbs);
    lock_state();
    struct region *region = TAKE(table->regions, domain->context, domain);
    *region = (struct region){region->slot, name, bytes, rights};
    *verbs = (struct ibv_mr){domain->context, domain, start, bytes, 0, region->slot.number, region->slot.number};
    ((struct own_domain *)domain)->children++;
    context_of(domain->context)->counts.regions++;
    context_of(domain->context)->counts.relaxed_regions += !!(rights & IBV_ACCESS_RELAXED_ORDERING);
    unlock_state();
    return verbs;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *start, size_t bytes, int rights) {
    if (rights & IBV_ACCESS_OPTIONAL_RANGE) broken("optional rights need ibv_reg_mr_iova2");
    return ibv_reg_mr_iova2(domain, start, bytes, (uintptr_t)start, (unsigned)rights);
}

int ibv_dereg_mr(struct ibv_mr *verbs) {
    lock_state();
    table->regions[verbs->lkey % MAX_REGIONS].slot.owner = 0;
    ((struct own_domain *)verbs->pd)->children--;
    unlock_state();
    free(verbs);
    return 0;
}

struct region *find_region(uint32_t key, const struct slot *user, uint64_t start, uint64_t bytes, unsigned rights) {
    struct region *region = &table->regions[key % MAX_REGIONS];
    const struct slot *slot = &region->slot;
    bool is_ours = slot->number == key && slot->owner == user->owner && slot->parent == user->parent;
    bool is_inside = start >= region->start && start + bytes <= region->start + region->bytes;
    return is_ours && is_inside && (region->rights & rights) == rights ? region : NULL;
}

struct ibv_sge local_memory(const struct slot *user, const struct ibv_sge *list, int count, unsigned rights) {
    if (count == 0) return (struct ibv_sge){0};
    if (count > 1) broken("a request names more pieces of memory than its queue was made for");
    if (!list->length) broken("a piece of memory has length 0, which mlx5 reads as 2 GiB");
    if (!find_region(list->lkey, user, list->addr, list->length, rights))
        broken("%u bytes at %#llx are not in the region of key %#x", list->length, (long long)list->addr, list->lkey);
    return *list;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *attributes) {
    struct ibv_ah *path = malloc(sizeof *path);
    *path = (struct ibv_ah){domain->context, domain, attributes->dlid - 1u};
    ((struct own_domain *)domain)->children++;
    return path;
}

int ibv_destroy_ah(struct ibv_ah *path) {
    ((struct own_domain *)path->pd)->children--;
    free(path);
    return 0;
}
