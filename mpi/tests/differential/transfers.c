/* The calls that only move data, messages included. Both ends of a block work out its length and bytes from a salt. */
#include "program.h"

static bool gathers(const struct call *call) { return call->collective == GATHER || call->collective == GATHERV; }
static bool scatters(const struct call *call) { return call->collective == SCATTER || call->collective == SCATTERV; }
static bool allgathers(const struct call *call) { return call->collective == ALLGATHER || call->collective == ALLGATHERV; }

/* In the calls that have a count for each rank, a quarter of the blocks are empty. */
static int units_between(const struct call *call, int from, int to) {
    uint64_t bits;
    switch (call->collective) {
    case GATHERV: case ALLGATHERV: bits = hash(call->salt, from, 0); break;
    case SCATTERV: bits = hash(call->salt, to, 0); break;
    case ALLTOALLV: case ALLTOALLW:
        bits = call->in_place && to < from ? hash(call->salt, to, from) : hash(call->salt, from, to);
        break;
    default: return call->length;
    }
    return bits % 4 ? (bits >> 8) % (call->length / call->grain + 1) * call->grain : 0;
}

/* Lists the world ranks that this one sends a block to, or receives one from. -1 stands for all alike. */
static int list_peers(const struct call *call, bool sends, int peers[]) {
    const struct group *on = &call->on;
    if (call->collective == MESSAGE) return peers[0] = on->members[(on->rank + (sends ? 1 : on->size - 1)) % on->size], 1;
    if (call->collective == BCAST) {
        peers[0] = call->faces_root ? on->partners[call->root] : me;
        return !sends;
    }
    if (sends && allgathers(call)) return peers[0] = -1, 1;
    if (call->is_neighbourhood) return memcpy(peers, on->neighbours, sizeof on->neighbours), 2;
    if (sends ? gathers(call) : scatters(call)) return call->faces_root ? (peers[0] = on->partners[call->root], 1) : 0;
    if ((gathers(call) || scatters(call)) && !call->is_root) return 0;
    memcpy(peers, on->partners, sizeof on->partners);
    return on->partner_count;
}

/* What stands for a block's receiver at both its ends. On a grid that is the direction, since a rank may be both. */
static int receiver(const struct call *call, bool sends, int block, int peer) {
    return call->is_neighbourhood ? block ^ !sends : sends ? peer : me;
}

void draw_transfer(struct call *call) {
    int k = call->collective, peers[MAX_RANKS], units[MAX_RANKS];
    call->unit = draw_unit(false);
    call->in_place &= k != BCAST && k != MESSAGE && (call->is_root || !(gathers(call) || scatters(call)));
    for (int sends = 0; sends < 2; sends++) {
        struct side *side = sends ? &call->send : &call->receive;
        int blocks = list_peers(call, sends, peers);
        for (int i = 0; i < blocks; i++) units[i] = units_between(call, sends ? me : peers[i], receiver(call, sends, i, peers[i]));
        bool is_displaced = k == ALLTOALLV || (sends ? k == SCATTERV : k == GATHERV || k == ALLGATHERV);
        if (call->in_place && sends != scatters(call)) side->address = MPI_IN_PLACE;
        else if (blocks > 0) draw_side(call, side, blocks, units, is_displaced);
    }
}

typedef void setter(const struct call *call, struct side *side, size_t offset, const void *unit);

static void set_block(struct call *call, setter *set, struct side *side, int block, uint64_t salt, int from, int to) {
    uint64_t stream = hash(salt, from, allgathers(call) || call->collective == BCAST ? -1 : to);
    for (int i = 0; i < side->units[block]; i++) {
        uint64_t bits[MAX_UNIT_BYTES / 8] = {scramble(stream + i), ~scramble(stream + i)};
        set(call, side, offset_of(side, block, i), bits);
    }
}

void fill_transfer(struct call *call, uint64_t salt) {
    int peers[MAX_RANKS];
    list_peers(call, true, peers);
    for (int block = 0; block < call->send.blocks; block++)
        set_block(call, give, &call->send, block, salt, me, receiver(call, true, block, peers[block]));
    list_peers(call, false, peers);
    for (int block = 0; block < call->receive.blocks; block++) {
        bool is_own = peers[block] == me, is_exchanged = call->collective >= ALLTOALL;
        if (call->collective == BCAST ? is_own : call->in_place && (is_own || is_exchanged))
            set_block(call, give, &call->receive, block, salt, me, peers[block]);
        if (peers[block] == MISSING) continue;
        set_block(call, await, &call->receive, block, salt, peers[block], receiver(call, false, block, peers[block]));
    }
}
