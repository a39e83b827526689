/* A stand-in for libibverbs on mlx5-like InfiniBand devices. stand-ins/README.md says what it enforces.
 *
 * All that a peer can reach lies in one shared table, and the process that posts a request does the work of both NICs.
 * Every function here but `network` is called with the table locked. */
#ifndef STAND_IN_NIC_H
#define STAND_IN_NIC_H

#include "../common/common.h"

#include <infiniband/verbs.h>
#include <stdatomic.h>

enum {
    MAX_DEVICES = 8,
    MAX_PAIRS = 1 << 12,
    MAX_REGIONS = 1 << 14,
    MAX_QUEUES = 1 << 9,
    MAX_COMPLETIONS = 8191,
    MAX_RECEIVES = 4096,
    MAX_INLINE = 828,
    ROUTE_HEADER = 40,
};

/* The first member of each entry of the table. The entry is free if it has no owner. */
struct slot {
    pid_t owner;
    /* Its index and how often it has been used, so that a stale queue pair number or key names nothing. */
    uint32_t number;
    int device;
    /* The owner's object that it was made from: a context for a completion queue, and otherwise a domain. */
    const void *parent;
};

struct region {
    struct slot slot;
    uint64_t start, bytes;
    unsigned rights;
};

struct completion {
    struct ibv_wc wc;
    /* For a send, how many of its queue's requests are free once this has been polled. */
    uint32_t retires;
};

struct completions {
    struct slot slot;
    _Atomic uint32_t head, tail;
    uint32_t size;
    struct completion entries[MAX_COMPLETIONS + 1];
};

struct receive {
    uint64_t id, start;
    uint32_t bytes;
};

struct receives {
    struct slot slot;
    uint32_t head, tail, size;
    struct receive entries[MAX_RECEIVES];
};

/* What peers see of a queue pair. */
struct pair {
    struct slot slot;
    enum ibv_qp_type type;
    enum ibv_qp_state state;
    /* Indices into the table. */
    int completions, receives;
    uint32_t datagram_key, peer, peer_device;
    unsigned rights;
    bool has_alarm;
    /* The owner's `struct own_pair`. */
    void *own;
};

struct network {
    struct pair pairs[MAX_PAIRS];
    struct region regions[MAX_REGIONS];
    struct completions completions[MAX_QUEUES];
    struct receives receives[MAX_QUEUES];
};

/* What a context has done. It is logged when the context closes. */
struct counts {
    unsigned long requests, bytes, reads, empty_receives, most_receives, regions, relaxed_regions;
    unsigned long connections, most_pairs, refused_pairs, timed_out_moves;
};

struct own_context {
    struct ibv_context verbs;
    int device, children;
    unsigned long pairs;
    struct counts counts;
};

struct own_domain {
    struct ibv_pd verbs;
    int children;
};

/* A request that has been posted, or a write that has been acknowledged and is not yet in memory. */
struct request {
    struct request *next;
    struct ibv_send_wr wr;
    struct ibv_sge local;
    uint32_t sequence;
    /* When it first went unanswered, or zero. */
    double silent_since;
    /* Inline data, or the data of an acknowledged write. */
    char *copy;
};

struct requests {
    struct request *first, **end;
};

struct own_pair {
    struct ibv_qp verbs;
    struct pair *shared;
    struct ibv_qp_cap capacity;
    uint32_t posted, retired;
    /* How long a request may go unanswered. */
    double patience;
    struct requests queued, acknowledged;
};

struct network *network(void);

static inline struct own_context *context_of(struct ibv_context *context) { return (struct own_context *)context; }

/* Takes a free entry of an array of the table. */
#define TAKE(array, context, parent) take(array, sizeof *(array), sizeof(array) / sizeof *(array), context, parent)
void *take(void *array, size_t stride, size_t count, struct ibv_context *context, const void *parent);

/* The entry with this number, or null. */
struct pair *find_pair(uint32_t number);
struct region *find_region(uint32_t key, const struct slot *user, uint64_t start, uint64_t bytes, unsigned rights);

/* Checks the one piece of local memory that a request may name. */
struct ibv_sge local_memory(const struct slot *user, const struct ibv_sge *list, int count, unsigned rights);

void complete(int queue, struct ibv_wc wc, uint32_t retires);
int poll_completions(struct ibv_cq *queue, int most, struct ibv_wc *found);
int post_receive(struct ibv_qp *pair, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);
int post_shared_receive(struct ibv_srq *queue, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);
int post_send(struct ibv_qp *pair, struct ibv_send_wr *request, struct ibv_send_wr **bad);

/* Carries out a queue pair's requests until one has to wait, and says whether one does. */
bool advance(struct own_pair *pair);
/* Puts its acknowledged writes in memory. */
void settle(struct own_pair *pair);

void append(struct requests *list, struct request *request);
/* Removes the first request and returns it. */
struct request *shift(struct requests *list);
void discard(struct request *request);

#endif
