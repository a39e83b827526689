/* A libfabric that has one provider, and behaves as that one is documented to. It offers only what allhands calls.
 *
 * Each domain has a port in the shared state: its regions, and an inbox of messages and completion data. The process
 * that starts a transfer does the work of both NICs when it next polls. */
#ifndef STAND_IN_PROVIDER_H
#define STAND_IN_PROVIDER_H

#include "../common/common.h"

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdatomic.h>

enum { PORTS = 512, REGIONS = 4096, INBOX = 128, MESSAGE_BYTES = 1024, PENDING = 256, RECEIVES = 256, QUEUE = 1024 };

struct provider {
    const char *name, *domains[4];
    /* The library's version, unless STAND_IN_VERSION gives another as 100 * major + minor. */
    long version;
    int mr_mode;
    uint64_t mode;
    /* The first version in which a write's completion data arrives. */
    long signals_from;
    /* Whether it refuses a write's completion data before that, and does not just drop it. */
    bool refuses_signals;
    bool always_awaits_acknowledgement, caches_keys, reorders, connects_in_first_transfer;
};

/* What was settled when the library was loaded. */
extern struct provider provider;
extern double connection_timeout;

struct shared_region {
    uint64_t key, start, bytes, access;
    bool is_reachable, is_taken;
};

struct packet {
    /* A message, or else a write's completion data. */
    bool is_message;
    uint64_t data;
    size_t bytes;
    char body[MESSAGE_BYTES];
};

struct port {
    pid_t process, opening_thread;
    bool is_enabled;
    atomic_uint polls, sent, taken;
    unsigned regions_used;
    struct shared_region regions[REGIONS];
    struct packet inbox[INBOX];
};

struct network {
    unsigned ports_used;
    struct port ports[PORTS];
};

extern struct network *network;

struct transfer {
    enum { SEND, WRITE, READ, ADD, SWAP } kind;
    fi_addr_t peer;
    void *local, *context;
    size_t bytes;
    uint64_t address, key, flags, data, operand, expected;
    /* Whether its completion was given in advance, and the data copied; then, how many polls it has yet to be held. */
    bool is_early;
    int held_for;
};

struct receive {
    void *into, *context;
    size_t bytes;
};

/* A domain with the one endpoint, address vector and completion queue that it may have. */
struct domain {
    struct fid_domain domain;
    struct fid_ep endpoint;
    struct fid_av addresses;
    struct fid_cq queue;
    struct port *port;
    int children, bound_regions, endpoint_bindings;
    bool is_known[PORTS], is_connected[PORTS];
    struct transfer pending[PENDING];
    struct receive receives[RECEIVES];
    struct fi_cq_err_entry completions[QUEUE];
    unsigned pending_count, receives_posted, receives_filled, completions_written, completions_read, seed;
    unsigned long crossings;
};

struct region {
    struct fid_mr region;
    struct domain *domain;
    struct shared_region *shared;
    bool is_bound;
};

#define DOMAIN_OF(pointer, member) ((struct domain *)((char *)(pointer)-offsetof(struct domain, member)))

int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out, void *context);

extern struct fi_ops_mr region_calls;
extern struct fi_ops_msg message_calls;
extern struct fi_ops_rma rma_calls;
extern struct fi_ops_atomic atomic_calls;
extern struct fi_ops_cq queue_calls;

/* Checks local memory against its descriptor, where the provider needs one. */
void check_local(const struct domain *domain, const void *start, size_t bytes, const void *descriptor);

/* The place in a port's process that a transfer names, or 0 if it may not go there. Needs the lock. */
uint64_t reach(const struct port *port, const struct transfer *transfer, uint64_t access);

/* Adds to the completion queue. */
void complete(struct domain *domain, struct fi_cq_err_entry entry);

#endif
