/* Registered memory, by the rules of fi_mr(3). */
#include "provider.h"

#include <stdlib.h>

static void set_reachable(struct region *region) {
    lock_state();
    region->shared->is_reachable = true;
    unlock_state();
    region->region.key = region->shared->key;
}

static int bind_region(struct fid *object, struct fid *endpoint, uint64_t flags) {
    (void)flags;
    struct region *region = (struct region *)object;
    if (!(provider.mr_mode & FI_MR_ENDPOINT) || endpoint != &region->domain->endpoint.fid) return -FI_EINVAL;
    return region->is_bound = true, region->domain->bound_regions++, 0;
}

static int enable_region(struct fid *object, int command, void *argument) {
    (void)argument;
    struct region *region = (struct region *)object;
    if (command != FI_ENABLE) return -FI_ENOSYS;
    if (!region->is_bound) broken("a region was enabled before it was bound to an endpoint");
    return set_reachable(region), 0;
}

static int close_region(struct fid *object) {
    struct region *region = (struct region *)object;
    lock_state();
    /* A cached region stays open to peers. */
    if (!provider.caches_keys) region->shared->is_reachable = region->shared->is_taken = false;
    unlock_state();
    region->domain->bound_regions -= region->is_bound, region->domain->children--;
    return free(region), 0;
}

static struct shared_region *find(const struct port *port, uint64_t key) {
    for (unsigned index = 0; index < port->regions_used; index++)
        if (port->regions[index].is_taken && port->regions[index].key == key)
            return (struct shared_region *)&port->regions[index];
    return NULL;
}

static int register_memory(struct fid *parent, const void *start, size_t bytes, uint64_t access, uint64_t offset,
                           uint64_t key, uint64_t flags, struct fid_mr **out, void *context) {
    (void)offset, (void)flags;
    static struct fi_ops calls = {.close = close_region, .bind = bind_region, .control = enable_region};
    struct domain *domain = DOMAIN_OF(parent, domain);
    struct port *port = domain->port;
    if (provider.mr_mode & FI_MR_PROV_KEY) key = (uint64_t)rand_r(&domain->seed) << 31 | rand_r(&domain->seed);
    if (find(port, key)) return -FI_ENOKEY;
    unsigned index = 0;
    while (index < REGIONS && port->regions[index].is_taken) index++;
    if (index == REGIONS) return -FI_ENOMEM;
    lock_state();
    port->regions[index] = (struct shared_region){key, (uintptr_t)start, bytes, access, .is_taken = true};
    port->regions_used += index == port->regions_used;
    unlock_state();

    struct region *region = malloc(sizeof *region);
    *region = (struct region){{{FI_CLASS_MR, context, &calls}, region, FI_KEY_NOTAVAIL},
                              domain, &port->regions[index], false};
    if (!(provider.mr_mode & FI_MR_ENDPOINT)) set_reachable(region);
    return domain->children++, *out = &region->region, 0;
}

struct fi_ops_mr region_calls = {.reg = register_memory};

static bool covers(const struct shared_region *region, uint64_t start, size_t bytes) {
    return bytes <= region->bytes && start - region->start <= region->bytes - bytes;
}

void check_local(const struct domain *domain, const void *start, size_t bytes, const void *descriptor) {
    const struct region *region = descriptor;
    if (!region && provider.mr_mode & FI_MR_LOCAL) broken("local memory has no descriptor, despite FI_MR_LOCAL");
    if (region && (region->domain != domain || !covers(region->shared, (uintptr_t)start, bytes)))
        broken("local memory lies outside the region of its descriptor");
}

uint64_t reach(const struct port *port, const struct transfer *transfer, uint64_t access) {
    const struct shared_region *region = find(port, transfer->key);
    if (!region || !region->is_reachable || access & ~region->access) return 0;
    uint64_t start = transfer->address + (provider.mr_mode & FI_MR_VIRT_ADDR ? 0 : region->start);
    return covers(region, start, transfer->bytes) ? start : 0;
}
