/* The providers, and the functions that libfabric exports. Sources: fi_cxi(7), fi_efa(7), fi_opx(7), fi_psm2(7), and
 * the providers' code where those are silent. */
#include "provider.h"

#include <stdlib.h>
#include <string.h>

static const struct provider providers[] = {
    {.name = "cxi", .domains = {"cxi0", "cxi1", "cxi2", "cxi3"}, .version = 122,
     .mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY, .signals_from = 205, .refuses_signals = true,
     .always_awaits_acknowledgement = true, .caches_keys = true},
    {.name = "efa", .domains = {"rdmap1s0-rdm", "rdmap2s0-rdm", "rdmap3s0-rdm", "rdmap4s0-rdm"}, .version = 122,
     .mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY, .reorders = true},
    {.name = "opx", .domains = {"hfi1_0"}, .version = 200, .mode = FI_CONTEXT2, .signals_from = 203},
    {.name = "psm2", .domains = {"hfi1_0"}, .version = 117, .mode = FI_CONTEXT, .connects_in_first_transfer = true},
};

struct provider provider;
double connection_timeout;
struct network *network;

/* Like libfabric, it reads its settings once, when it is first asked anything. */
static void load(void) {
    const char *name = getenv("STAND_IN_PROVIDER");
    for (size_t index = 0; name && index < sizeof providers / sizeof *providers; index++)
        if (!strcmp(name, providers[index].name)) provider = providers[index];
    if (!provider.name) broken("STAND_IN_PROVIDER must be cxi, efa, opx or psm2");
    provider.version = setting("STAND_IN_VERSION", provider.version);
    provider.caches_keys &= setting("FI_MR_CACHE_MAX_COUNT", 1024) != 0;
    connection_timeout = (double)setting("FI_PSM2_CONN_TIMEOUT", 5) / (double)setting("STAND_IN_SPEEDUP", 1);
    network = shared_state("fabric", sizeof *network);
}

uint32_t fi_version(void) {
    if (!network) load();
    return FI_VERSION(provider.version / 100, provider.version % 100);
}

const char *fi_strerror(int status) { return strerror(status); }

/* One allocation, but for the provider's name, which a caller may set. */
struct description {
    struct fi_info info;
    struct fi_tx_attr transmit;
    struct fi_rx_attr receive;
    struct fi_ep_attr endpoint;
    struct fi_domain_attr domain;
    struct fi_fabric_attr fabric;
    struct fid_nic nic;
    struct fi_bus_attr bus;
};

struct fi_info *fi_dupinfo(const struct fi_info *original) {
    struct description *copy = calloc(1, sizeof *copy);
    if (original) *copy = *(const struct description *)original;
    struct fi_info *info = &copy->info;
    info->next = NULL, info->tx_attr = &copy->transmit, info->rx_attr = &copy->receive, info->ep_attr = &copy->endpoint;
    info->domain_attr = &copy->domain, info->fabric_attr = &copy->fabric;
    if (info->nic) info->nic = &copy->nic, copy->nic.bus_attr = &copy->bus;
    if (copy->fabric.prov_name) copy->fabric.prov_name = strdup(copy->fabric.prov_name);
    return info;
}

void fi_freeinfo(struct fi_info *info) {
    for (struct fi_info *next; info; info = next) {
        next = info->next;
        free(info->fabric_attr->prov_name);
        free(info);
    }
}

static bool is_acceptable(const struct fi_info *hints) {
    const char *name = hints->fabric_attr->prov_name;
    return (!name || !strcmp(name, provider.name)) && hints->ep_attr->type == FI_EP_RDM &&
           !(provider.mr_mode & ~hints->domain_attr->mr_mode) && !(provider.mode & ~hints->mode);
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **list) {
    (void)service, (void)flags;
    *list = NULL;
    if (version > fi_version()) return -FI_ENOSYS;
    if (node || !hints || !is_acceptable(hints)) return -FI_ENODATA;
    for (int index = 0; index < 4 && provider.domains[index]; index++, list = &(*list)->next) {
        struct description offer = {
            .info = {.caps = hints->caps, .mode = provider.mode, .nic = &offer.nic},
            .transmit = {.inject_size = 192, .size = PENDING},
            .endpoint = {.type = FI_EP_RDM, .max_msg_size = 1 << 30},
            .domain = {.name = (char *)provider.domains[index], .av_type = FI_AV_TABLE, .mr_mode = provider.mr_mode,
                       .mr_key_size = 8, .cq_data_size = 4},
            .fabric = {.prov_name = (char *)provider.name, .api_version = version},
            .bus = {.bus_type = FI_BUS_PCI, .attr.pci = {.bus_id = (uint8_t)(0xc1 + index)}},
        };
        *list = fi_dupinfo(&offer.info);
    }
    return 0;
}

static int close_fabric(struct fid *fabric) { return free(fabric), 0; }

int fi_fabric(struct fi_fabric_attr *wanted, struct fid_fabric **out, void *context) {
    static struct fi_ops object_calls = {.close = close_fabric};
    static struct fi_ops_fabric calls = {.domain = open_domain};
    *out = malloc(sizeof **out);
    **out = (struct fid_fabric){{FI_CLASS_FABRIC, context, &object_calls}, &calls, wanted->api_version};
    return 0;
}
