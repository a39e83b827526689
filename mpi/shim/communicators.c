/* The constructors of communicators, and what the core asks about one. */
#include "core.h"

#include <string.h>

/* An attribute tells of a communicator's end by whatever route, and in whatever language, the program frees it. */
static int watch_key = MPI_KEYVAL_INVALID;
/* The calls of MPI_Comm_idup that this thread is in. */
static _Thread_local int nonblocking_duplicates;

static int on_free(MPI_Comm comm, int key, void *value, void *state) {
    core_forget((handle)comm);
    return MPI_SUCCESS;
}

/* What MPI_Comm_idup makes may not be touched before its request completes, but attributes are copied in the call. */
static int on_duplicate(MPI_Comm comm, int key, void *state, void *value, void *copy, int *is_copied) {
    *(void **)copy = NULL;
    *is_copied = nonblocking_duplicates > 0;
    return MPI_SUCCESS;
}

void prepare_communicators(void) { PMPI_Comm_create_keyval(on_duplicate, on_free, &watch_key, NULL); }

void host_watch(handle comm) { PMPI_Comm_set_attr((MPI_Comm)comm, watch_key, NULL); }

static bool is_predefined(MPI_Comm comm) { return comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF; }

/* ---- Making and freeing ---- */

/* Every constructor's last parameter is `made`. */
#define CONSTRUCTOR(name, parent, origin, parameters, arguments)                    \
    int MPI_##name parameters {                                                     \
        int code = PMPI_##name arguments;                                           \
        if (code == MPI_SUCCESS) core_record((handle)*made, (handle)parent, origin); \
        return code;                                                                \
    }
#define COPY(name, ...) CONSTRUCTOR(name, comm, DUPLICATE, __VA_ARGS__)
#define CHILD(name, ...) CONSTRUCTOR(name, comm, REGROUPED, __VA_ARGS__)
#define GRAPH_OF_LISTS(name, ...) CONSTRUCTOR(name, comm, LISTED_GRAPH, __VA_ARGS__)
/* For a call that is not collective over one communicator. */
#define ROOT(name, ...) CONSTRUCTOR(name, MPI_COMM_NULL, REGROUPED, __VA_ARGS__)

COPY(Comm_dup, (MPI_Comm comm, MPI_Comm *made), (comm, made))
COPY(Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *made), (comm, info, made))
CHILD(Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm *made), (comm, group, made))
CHILD(Comm_split, (MPI_Comm comm, int colour, int key, MPI_Comm *made), (comm, colour, key, made))
CHILD(Comm_split_type, (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *made), (comm, type, key, info, made))
CHILD(Intercomm_merge, (MPI_Comm comm, int is_high, MPI_Comm *made), (comm, is_high, made))
CHILD(Cart_create, (MPI_Comm comm, int axes, const int sizes[], const int periods[], int reorders, MPI_Comm *made),
      (comm, axes, sizes, periods, reorders, made))
CHILD(Cart_sub, (MPI_Comm comm, const int kept[], MPI_Comm *made), (comm, kept, made))
GRAPH_OF_LISTS(Graph_create,
      (MPI_Comm comm, int nodes, const int index[], const int edges[], int reorders, MPI_Comm *made),
      (comm, nodes, index, edges, reorders, made))
CHILD(Dist_graph_create,
      (MPI_Comm comm, int nodes, const int sources[], const int degrees[], const int targets[], const int weights[],
       MPI_Info info, int reorders, MPI_Comm *made),
      (comm, nodes, sources, degrees, targets, weights, info, reorders, made))
GRAPH_OF_LISTS(Dist_graph_create_adjacent,
      (MPI_Comm comm, int in, const int sources[], const int in_weights[], int out, const int targets[],
       const int out_weights[], MPI_Info info, int reorders, MPI_Comm *made),
      (comm, in, sources, in_weights, out, targets, out_weights, info, reorders, made))
ROOT(Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *made), (comm, group, tag, made))
ROOT(Intercomm_create, (MPI_Comm comm, int leader, MPI_Comm bridge, int remote_leader, int tag, MPI_Comm *made),
     (comm, leader, bridge, remote_leader, tag, made))

static void begin_duplicate(MPI_Comm parent) {
    nonblocking_duplicates++;
    if (watch_key == MPI_KEYVAL_INVALID || !is_predefined(parent)) return;
    /* Every other communicator that has a record has the attribute already. */
    int is_watched;
    PMPI_Comm_get_attr(parent, watch_key, &(void *){NULL}, &is_watched);
    if (!is_watched) host_watch((handle)parent);
}

static int end_duplicate(int code, MPI_Comm parent, const MPI_Comm *made) {
    nonblocking_duplicates--;
    if (code == MPI_SUCCESS) core_record((handle)*made, (handle)parent, UNFINISHED_DUPLICATE);
    return code;
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *made, MPI_Request *request) {
    begin_duplicate(comm);
    return end_duplicate(PMPI_Comm_idup(comm, made, request), comm, made);
}

#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
int MPI_Comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *made, MPI_Request *request) {
    begin_duplicate(comm);
    return end_duplicate(PMPI_Comm_idup_with_info(comm, info, made, request), comm, made);
}

ROOT(Comm_create_from_group, (MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler handler, MPI_Comm *made),
     (group, tag, info, handler, made))
ROOT(Intercomm_create_from_groups,
     (MPI_Group group, int leader, MPI_Group remote, int remote_leader, const char *tag, MPI_Info info,
      MPI_Errhandler handler, MPI_Comm *made),
     (group, leader, remote, remote_leader, tag, info, handler, made))
#endif

/* Ranks may delete their attributes in different orders, and other attributes' callbacks may make collectives. So the
 * record goes first, and those calls are the host's on every rank. */
void before_free(MPI_Comm comm) {
    if (!is_predefined(comm)) core_forget((handle)comm);
}

int MPI_Comm_free(MPI_Comm *comm) {
    if (comm) before_free(*comm);
    return PMPI_Comm_free(comm);
}

int MPI_Comm_disconnect(MPI_Comm *comm) {
    if (comm) before_free(*comm);
    return PMPI_Comm_disconnect(comm);
}

/* ---- Questions ---- */

struct groups host_groups(handle comm) {
    struct groups groups = {0};
    int is_inter = 0;
    PMPI_Comm_rank((MPI_Comm)comm, &groups.rank);
    PMPI_Comm_size((MPI_Comm)comm, &groups.size);
    PMPI_Comm_test_inter((MPI_Comm)comm, &is_inter);
    if (is_inter) PMPI_Comm_remote_size((MPI_Comm)comm, &groups.remote_size);
    return groups;
}

int host_maximum(handle comm, uint64_t values[2]) {
    /* Each group of an intercommunicator hears only of the other, so it takes a second round to hear of itself. */
    for (int rounds = host_groups(comm).remote_size > 0 ? 2 : 1; rounds > 0; rounds--) {
        uint64_t theirs[2];
        int code = PMPI_Allreduce(values, theirs, 2, MPI_UINT64_T, MPI_MAX, (MPI_Comm)comm);
        if (code != MPI_SUCCESS) return code;
        for (int i = 0; i < 2; i++) values[i] = theirs[i] > values[i] ? theirs[i] : values[i];
    }
    return MPI_SUCCESS;
}

int host_sum(handle comm, uint64_t values[2]) {
    uint64_t mine[2] = {values[0], values[1]};
    return PMPI_Allreduce(mine, values, 2, MPI_UINT64_T, MPI_SUM, (MPI_Comm)comm);
}

struct topology host_topology(handle comm) {
    int kind = MPI_UNDEFINED, first = 0, second = 0;
    PMPI_Topo_test((MPI_Comm)comm, &kind);
    if (kind == MPI_CART) PMPI_Cartdim_get((MPI_Comm)comm, &first);
    else if (kind == MPI_GRAPH) PMPI_Graph_neighbors_count((MPI_Comm)comm, host_groups(comm).rank, &first);
    else if (kind == MPI_DIST_GRAPH) PMPI_Dist_graph_neighbors_count((MPI_Comm)comm, &first, &second, &(int){0});
    else return (struct topology){NO_TOPOLOGY, {0, 0}};
    return (struct topology){kind == MPI_CART ? GRID : GRAPH, {first, kind == MPI_DIST_GRAPH ? second : first}};
}

void host_topology_lists(handle comm, int *first, int *second, int *spare) {
    struct topology topology = host_topology(comm);
    int kind, in = topology.lengths[0], out = topology.lengths[1];
    if (in + out == 0) return;
    PMPI_Topo_test((MPI_Comm)comm, &kind);
    if (kind == MPI_CART) {
        PMPI_Cart_get((MPI_Comm)comm, in, first, second, spare);
    } else if (kind == MPI_GRAPH) {
        PMPI_Graph_neighbors((MPI_Comm)comm, host_groups(comm).rank, in, first);
        memcpy(second, first, in * sizeof *first);
    } else {
        PMPI_Dist_graph_neighbors((MPI_Comm)comm, in, first, spare, out, second, spare + in);
    }
}

bool host_world_ranks(handle comm, bool is_remote, int *ranks) {
    MPI_Group group, world;
    int size = 0;
    (is_remote ? PMPI_Comm_remote_group : PMPI_Comm_group)((MPI_Comm)comm, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_size(group, &size);
    bool is_native = true;
    for (int rank = 0; rank < size && is_native; rank++) {
        ranks[rank] = rank;
        if ((MPI_Comm)comm != MPI_COMM_WORLD) PMPI_Group_translate_ranks(group, 1, &rank, world, &ranks[rank]);
        is_native = ranks[rank] != MPI_UNDEFINED;
    }
    PMPI_Group_free(&group);
    PMPI_Group_free(&world);
    return is_native;
}

size_t host_name(handle comm, char *name, size_t bytes) {
    char whole[MPI_MAX_OBJECT_NAME];
    int length = 0;
    PMPI_Comm_get_name((MPI_Comm)comm, whole, &length);
    if ((size_t)length < bytes) bytes = length;
    memcpy(name, whole, bytes);
    return bytes;
}

int host_raise(handle comm, enum class class) {
    const int codes[] = {MPI_ERR_ARG,     MPI_ERR_BUFFER,   MPI_ERR_COUNT,    MPI_ERR_TYPE,   MPI_ERR_ROOT,
                         MPI_ERR_REQUEST, MPI_ERR_TRUNCATE, MPI_ERR_NOT_SAME, MPI_ERR_NO_MEM, MPI_ERR_OTHER};
    PMPI_Comm_call_errhandler((MPI_Comm)comm, codes[class]);
    return codes[class];
}
