/* A random legal MPI program, drawn from a seed. See main.c. */
#include "../check.h"

enum { MAX_RANKS = 6, MAX_UNITS = 12, MAX_UNIT_BYTES = 32 };
enum { BARRIER, BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW,
       REDUCE, ALLREDUCE, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, SCAN, EXSCAN, COLLECTIVES, MESSAGE };
/* In a list of world ranks. */
enum { MISSING = -2 };
enum form { BLOCKING, NON_BLOCKING, PERSISTENT };

/* All ranks of a communicator draw alike from `shared`, and each for itself from `own`. Each step seeds both anew. */
extern uint64_t shared, own;
/* How many of this rank's collectives the layer must have handled. */
extern int handled;

static inline uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 29) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
}
static inline uint64_t hash(uint64_t salt, int a, int b) { return scramble(scramble(salt + a) + b); }
static inline int draw(uint64_t *state, int bound) { return scramble(++*state) % bound; }

/* A predefined datatype. All data of one call is a row of one unit. */
struct unit {
    MPI_Datatype handle;
    int extent;
    /* A bit for each byte that is data, and for each that has a meaning in a sum. */
    uint32_t data, significant;
    /* The predefined operators on it, as a range of those in reductions.c, and a maker of operands. */
    int first_op, op_count;
    void (*make)(void *into, uint64_t bits);
};

/* A datatype, with this program's own account of where its units lie. */
struct type {
    MPI_Datatype handle;
    bool is_derived;
    int units;
    MPI_Aint extent, offsets[MAX_UNITS];
};

/* One buffer of a call, with the arguments that describe it and the bytes that it must end with. */
struct side {
    void *address;
    int count, counts[MAX_RANKS], displacements[MAX_RANKS];
    MPI_Count large_counts[MAX_RANKS];
    MPI_Aint large_displacements[MAX_RANKS];
    MPI_Datatype type, handles[MAX_RANKS];

    int blocks, units[MAX_RANKS];
    struct type types[MAX_RANKS];
    /* Where in the memory each block's first element is. */
    MPI_Aint starts[MAX_RANKS];
    size_t bytes;
    char *memory, *expected, *is_open;
};

/* A communicator, and the world ranks of its own group and of those that it exchanges data with. */
struct group {
    MPI_Comm comm;
    bool is_inter, is_grid;
    int rank, size, partner_count, members[MAX_RANKS], partners[MAX_RANKS];
    /* A grid has one axis. These are below and above. */
    int neighbours[2];
};

struct call {
    int collective;
    enum form form;
    struct group on;
    int root;
    bool is_root, faces_root, in_place, is_large, is_active, is_neighbourhood;
    /* The length in units, of which each block has a multiple of `grain`. */
    int length, grain;
    uint64_t salt;
    const struct unit *unit;
    MPI_Op op;
    MPI_User_function *function;
    struct side send, receive;
    MPI_Request requests[2];
    char description[160];
};

/* types.c */
const struct unit *draw_unit(bool has_operators);
const struct unit *word_unit(void);
/* Some layout of `units` units. An array of it, of `elements` at most, has no byte twice. */
struct type draw_type(uint64_t *state, const struct unit *unit, int units, int elements);
struct type plain_type(const struct unit *unit, int units);

/* buffers.c */
void draw_side(struct call *call, struct side *side, int blocks, const int units[], bool is_displaced);
void set_side(const struct unit *unit, struct side *side, struct type type, int units);
/* Fills a side with noise, all of which must stay unless it is written over. */
void fill_side(struct side *side);
size_t offset_of(const struct side *side, int block, int unit);
/* Sets a unit that the call is given, or one that it must leave. */
void give(const struct call *call, struct side *side, size_t offset, const void *unit);
void await(const struct call *call, struct side *side, size_t offset, const void *unit);
void check_side(const struct call *call, const struct side *side);
void free_types(struct side *side);
void free_side(struct side *side);

/* transfers.c and reductions.c. A call is drawn once, and filled for each run. */
void draw_transfer(struct call *call);
void fill_transfer(struct call *call, uint64_t salt);
void draw_reduction(struct call *call);
void fill_reduction(struct call *call, uint64_t salt);

/* forms.c */
int make_call(struct call *call);

/* communicators.c */
void start_groups(void);
struct group draw_group(void);
void replace_group(void);
void draw_attribute(void);
void finish_groups(void);
/* main.c: ends the calls that should not outlive a communicator. */
void release(MPI_Comm comm);
