/* The start and the end of the layer, and of the communicators and tokens that it knows. */
#include "core.h"

#include <stdio.h>
#include <stdlib.h>

/* Attributes tell of a communicator's end by whatever route, and in whatever language, the program frees it. */
static int watch_key = MPI_KEYVAL_INVALID, inheritance_key = MPI_KEYVAL_INVALID;
/* On its way from MPI_Comm_idup to the attribute of the new communicator. */
static _Thread_local void *bequest;
/* A duplicate of the world on which nothing is ever sent. */
static MPI_Comm silent = MPI_COMM_NULL;

static int on_free(MPI_Comm comm, int key, void *value, void *state) {
    core_forget((handle)comm);
    return MPI_SUCCESS;
}

static int on_duplicate(MPI_Comm comm, int key, void *state, void *value, void *copy, int *is_copied) {
    *(void **)copy = bequest;
    *is_copied = bequest != NULL;
    bequest = NULL;
    return MPI_SUCCESS;
}

static int on_free_of_heir(MPI_Comm comm, int key, void *inheritance, void *state) {
    core_discard(inheritance);
    return MPI_SUCCESS;
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, the oldest last. So this runs after the libraries that
 * clean up in the same way, which may still call collectives. */
static int on_finalize(MPI_Comm comm, int key, void *value, void *state) {
    core_finish((handle)MPI_COMM_WORLD);
    return PMPI_Comm_free(&silent);
}

__attribute__((constructor)) static void on_load(void) { core_load(); }

void start_layer(void) {
    if (watch_key != MPI_KEYVAL_INVALID) return;
    int finalize_key, level;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_free, &watch_key, NULL);
    PMPI_Comm_create_keyval(on_duplicate, on_free_of_heir, &inheritance_key, NULL);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &finalize_key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, finalize_key, NULL);
    PMPI_Comm_dup(MPI_COMM_WORLD, &silent);
    PMPI_Query_thread(&level);
    struct constants constants = {(handle)MPI_COMM_WORLD, (handle)MPI_COMM_NULL, MPI_IN_PLACE, MPI_ROOT, MPI_PROC_NULL};
    core_start(&constants, level == MPI_THREAD_MULTIPLE);
    define_datatypes();
}

int MPI_Init(int *argc, char ***argv) {
    int code = PMPI_Init(argc, argv);
    if (code == MPI_SUCCESS) start_layer();
    return code;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    int code = PMPI_Init_thread(argc, argv, required, provided);
    if (code == MPI_SUCCESS) start_layer();
    return code;
}

void host_poke(void) {
    int found;
    PMPI_Iprobe(MPI_ANY_SOURCE, 0, silent, &found, MPI_STATUS_IGNORE);
}

int host_allgather(const void *mine, int bytes, void *all) {
    return PMPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

int host_raise(handle comm, enum class class) {
    const int codes[] = {MPI_ERR_ARG,     MPI_ERR_BUFFER,   MPI_ERR_COUNT,    MPI_ERR_TYPE,   MPI_ERR_ROOT,
                         MPI_ERR_REQUEST, MPI_ERR_TRUNCATE, MPI_ERR_NOT_SAME, MPI_ERR_NO_MEM, MPI_ERR_OTHER};
    PMPI_Comm_call_errhandler((MPI_Comm)comm, codes[class]);
    return codes[class];
}

/* ---- Communicators ---- */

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

void host_name(handle comm, char *name, size_t bytes) {
    char whole[MPI_MAX_OBJECT_NAME] = "";
    int length;
    PMPI_Comm_get_name((MPI_Comm)comm, whole, &length);
    snprintf(name, bytes, "%s", whole);
}

void host_watch(handle comm) { PMPI_Comm_set_attr((MPI_Comm)comm, watch_key, NULL); }

void *host_inheritance(handle comm) {
    void *inheritance;
    int is_set = 0;
    PMPI_Comm_get_attr((MPI_Comm)comm, inheritance_key, &inheritance, &is_set);
    return is_set ? inheritance : NULL;
}

/* Every constructor's last parameter is `made`. */
#define CONSTRUCTOR(name, parent, parameters, arguments)                   \
    int MPI_##name parameters {                                            \
        int code = PMPI_##name arguments;                                  \
        if (code == MPI_SUCCESS) core_adopt((handle)*made, (handle)parent); \
        return code;                                                       \
    }

CONSTRUCTOR(Comm_dup, comm, (MPI_Comm comm, MPI_Comm *made), (comm, made))
CONSTRUCTOR(Comm_dup_with_info, comm, (MPI_Comm comm, MPI_Info info, MPI_Comm *made), (comm, info, made))
CONSTRUCTOR(Comm_create, comm, (MPI_Comm comm, MPI_Group group, MPI_Comm *made), (comm, group, made))
CONSTRUCTOR(Comm_create_group, MPI_COMM_NULL, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *made),
            (comm, group, tag, made))
CONSTRUCTOR(Comm_split, comm, (MPI_Comm comm, int colour, int key, MPI_Comm *made), (comm, colour, key, made))
CONSTRUCTOR(Comm_split_type, comm, (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *made),
            (comm, type, key, info, made))
CONSTRUCTOR(Intercomm_create, MPI_COMM_NULL,
            (MPI_Comm comm, int leader, MPI_Comm bridge, int remote_leader, int tag, MPI_Comm *made),
            (comm, leader, bridge, remote_leader, tag, made))
CONSTRUCTOR(Intercomm_merge, comm, (MPI_Comm comm, int is_high, MPI_Comm *made), (comm, is_high, made))
CONSTRUCTOR(Cart_create, comm,
            (MPI_Comm comm, int axes, const int sizes[], const int periods[], int reorders, MPI_Comm *made),
            (comm, axes, sizes, periods, reorders, made))
CONSTRUCTOR(Cart_sub, comm, (MPI_Comm comm, const int kept[], MPI_Comm *made), (comm, kept, made))
CONSTRUCTOR(Graph_create, comm,
            (MPI_Comm comm, int nodes, const int index[], const int edges[], int reorders, MPI_Comm *made),
            (comm, nodes, index, edges, reorders, made))
CONSTRUCTOR(Dist_graph_create, comm,
            (MPI_Comm comm, int nodes, const int sources[], const int degrees[], const int targets[],
             const int weights[], MPI_Info info, int reorders, MPI_Comm *made),
            (comm, nodes, sources, degrees, targets, weights, info, reorders, made))
CONSTRUCTOR(Dist_graph_create_adjacent, comm,
            (MPI_Comm comm, int in, const int sources[], const int in_weights[], int out, const int targets[],
             const int out_weights[], MPI_Info info, int reorders, MPI_Comm *made),
            (comm, in, sources, in_weights, out, targets, out_weights, info, reorders, made))

/* The duplicate may not be touched before its request completes, but attributes are copied to it during the call. */
static void prepare_bequest(MPI_Comm parent) {
    bequest = core_bequeath((handle)parent);
    if (bequest && !host_inheritance((handle)parent)) PMPI_Comm_set_attr(parent, inheritance_key, NULL);
}

/* A bequest that the host did not take is leaked, because the engine may still write to it. */
int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *made, MPI_Request *request) {
    prepare_bequest(comm);
    int code = PMPI_Comm_idup(comm, made, request);
    bequest = NULL;
    return code;
}

#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
int MPI_Comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *made, MPI_Request *request) {
    prepare_bequest(comm);
    int code = PMPI_Comm_idup_with_info(comm, info, made, request);
    bequest = NULL;
    return code;
}
#endif

/* ---- Tokens ---- */

static int query_token(void *state, MPI_Status *status) { return MPI_SUCCESS; }
static int free_token(void *state) { return MPI_SUCCESS; }
static int cancel_token(void *state, int is_complete) { return MPI_SUCCESS; }

bool host_new_token(handle *token) {
    MPI_Request request = MPI_REQUEST_NULL;
    int code = PMPI_Grequest_start(query_token, free_token, cancel_token, NULL, &request);
    *token = (handle)request;
    return code == MPI_SUCCESS;
}

void host_free_token(handle token) {
    MPI_Request request = (MPI_Request)token;
    PMPI_Grequest_complete(request);
    PMPI_Request_free(&request);
}
