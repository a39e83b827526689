/* The program of neighbours.c, for any number of ranks. */
#include "forms.h"

enum { MOST = 32, UNTOUCHED = -1 };
enum kind { ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW, KINDS };

/* Both hold one int. */
static MPI_Datatype types[2];
static int turn;

struct side {
    int degree, peers[MOST], counts[MOST], displacements[MOST], step, length, *data;
    MPI_Aint addresses[MOST];
    MPI_Datatype types[MOST];
};

static unsigned hash(unsigned a, unsigned b) { return ((a * 2654435761u ^ b) * 2246822519u) >> 9; }

static bool find_peers(MPI_Comm comm, int rank, struct side *in, struct side *out) {
    int topology, axes, weights[MOST];
    MPI_Topo_test(comm, &topology);
    if (topology == MPI_DIST_GRAPH) {
        MPI_Dist_graph_neighbors_count(comm, &in->degree, &out->degree, &axes);
        MPI_Dist_graph_neighbors(comm, in->degree, in->peers, weights, out->degree, out->peers, weights);
        return false;
    } else if (topology == MPI_GRAPH) {
        MPI_Graph_neighbors_count(comm, rank, &in->degree);
        MPI_Graph_neighbors(comm, rank, in->degree, in->peers);
    } else {
        MPI_Cartdim_get(comm, &axes);
        for (int axis = 0; axis < axes; axis++) MPI_Cart_shift(comm, axis, 1, &in->peers[2 * axis], &in->peers[2 * axis + 1]);
        in->degree = 2 * axes;
    }
    *out = *in;
    return topology == MPI_CART;
}

/* Lays out what one side must hold. Blocks with displacements lie backwards, and a missing neighbour's are nonsense. */
static void lay_out(struct side *side, enum kind kind, int rank, bool is_grid, bool is_received, int count) {
    bool is_gather = kind <= ALLGATHERV, is_vector = kind != ALLGATHER && kind != ALLTOALL;
    if (is_gather && !is_received) side->degree = 1, side->peers[0] = rank;
    side->step = 1 + hash(turn, 2 * rank + is_received) % 2;
    side->length = (side->degree * (count + 1) + 1) * side->step;
    side->data = malloc(side->length * sizeof(int));
    for (int i = 0; i < side->length; i++) side->data[i] = UNTOUCHED;
    for (int block = 0; block < side->degree; block++) {
        int peer = side->peers[block], from = is_received ? peer : rank, edge = MOST * (is_received ? rank : peer);
        for (int earlier = 0; earlier < block; earlier++) edge += side->peers[earlier] == peer;
        unsigned label = hash(hash(turn, from), is_gather ? 0 : is_grid ? block ^ is_received : edge);
        int start = is_vector ? (side->degree - 1 - block) * (count + 1) : block * count;
        side->counts[block] = is_vector && peer != MPI_PROC_NULL ? (int)(label % (count + 1)) : count;
        side->displacements[block] = peer == MPI_PROC_NULL ? 0 : start;
        side->addresses[block] = side->displacements[block] * side->step * sizeof(int);
        side->types[block] = types[side->step - 1];
        for (int i = 0; peer != MPI_PROC_NULL && i < side->counts[block]; i++) side->data[(start + i) * side->step] = label + i;
    }
}

static void try(MPI_Comm comm, enum kind kind, enum form form, int count) {
    struct side in, out;
    int rank, code;
    MPI_Comm_rank(comm, &rank);
    bool is_grid = find_peers(comm, rank, &in, &out);
    lay_out(&in, kind, rank, is_grid, true, count), lay_out(&out, kind, rank, is_grid, false, count);
    int *got = malloc(in.length * sizeof *got);
    for (int i = 0; i < in.length; i++) got[i] = UNTOUCHED;
    MPI_Datatype sent = types[out.step - 1], received = types[in.step - 1];
    if (kind == ALLGATHER) code = CALL(form, Neighbor_allgather, neighbor_allgather, out.data, count, sent, got, count, received, comm);
    else if (kind == ALLTOALL) code = CALL(form, Neighbor_alltoall, neighbor_alltoall, out.data, count, sent, got, count, received, comm);
    else if (kind == ALLGATHERV)
        code = CALL(form, Neighbor_allgatherv, neighbor_allgatherv, out.data, out.counts[0], sent, got, in.counts,
                    in.displacements, received, comm);
    else if (kind == ALLTOALLV)
        code = CALL(form, Neighbor_alltoallv, neighbor_alltoallv, out.data, out.counts, out.displacements, sent, got,
                    in.counts, in.displacements, received, comm);
    else
        code = CALL(form, Neighbor_alltoallw, neighbor_alltoallw, out.data, out.counts, out.addresses, out.types, got,
                    in.counts, in.addresses, in.types, comm);
    snprintf(context, sizeof context, "turn %d: kind %d, form %d, count %d", turn, kind, form, count);
    CHECK(code == MPI_SUCCESS && !memcmp(got, in.data, in.length * sizeof *got));
    free(got), free(in.data), free(out.data);
}

static void try_all(MPI_Comm comm) {
    const int counts[] = {0, 1, 7, 300, 20000};
    for (int size = 0; size < LENGTH(counts); size++)
        for (enum kind kind = 0; kind < KINDS; kind++, turn++) try(comm, kind, hash(turn, 0) % FORMS, counts[size]);
    MPI_Comm_free(&comm);
}

/* How many edges lead from one rank to another. The last rank sends nothing. */
static int edges(int from, int to) { return from == ranks - 1 ? 0 : (from + 2 * to + 2) % 4; }

/* A halo exchange within one array, by a type that only the host can pack, leaves the ends of a line alone. */
static void within_one_array(void) {
    MPI_Comm line;
    MPI_Datatype whole;
    MPI_Cart_create(WORLD, 1, &ranks, &(int){0}, 0, &line);
    MPI_Type_create_darray(1, 0, 1, &(int){1}, (int[]){MPI_DISTRIBUTE_BLOCK}, (int[]){MPI_DISTRIBUTE_DFLT_DARG}, &(int){1},
                           MPI_ORDER_C, MPI_INT, &whole);
    MPI_Type_commit(&whole);
    int below = me ? 10 * me - 8 : -5, above = me + 1 < ranks ? 10 * me + 11 : -6;
    for (enum form form = 0; form < FORMS; form++) {
        int field[4] = {-5, 10 * me + 1, 10 * me + 2, -6}, halo[2] = {-5, -6};
        MPI_Datatype both[2] = {whole, MPI_INT};
        int ones[2] = {1, 1};
        MPI_Aint faces[2] = {4, 8}, ends[2] = {0, 12};
        CALL(form, Neighbor_alltoallw, neighbor_alltoallw, field, ones, faces, both, field, ones, ends, both, line);
        CALL(form, Neighbor_alltoall, neighbor_alltoall, field + 1, 1, whole, halo, 1, whole, line);
        CHECK(field[0] == below && field[3] == above && halo[0] == below && halo[1] == above);
    }
    MPI_Type_free(&whole), MPI_Comm_free(&line);
}

int main(void) {
    start_mpi();
    MPI_Comm comm, copy;
    MPI_Request request;
    types[0] = MPI_INT;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &types[1]);
    MPI_Type_commit(&types[1]);

    int sizes[3] = {0, 0, 1};
    MPI_Dims_create(ranks, 3, sizes);
    MPI_Cart_create(WORLD, 1, &ranks, &(int){1}, 1, &comm), try_all(comm);
    MPI_Cart_create(WORLD, 3, sizes, (int[]){0, 1, 0}, 0, &comm), try_all(comm);
    MPI_Cart_create(WORLD, 3, sizes, (int[]){1, 0, 1}, 0, &comm);
    MPI_Cart_sub(comm, (int[]){0, 1, 1}, &copy), try_all(copy);
    MPI_Comm_idup(comm, &copy, &request), MPI_Wait(&request, MPI_STATUS_IGNORE), try_all(comm), try_all(copy);

    int sources[MOST], targets[MOST], weights[MOST] = {0}, index[MOST], all[MOST * MOST], in = 0, out = 0, total = 0;
    for (int round = 0; round < 3; round++)
        for (int other = 0; other < ranks; other++) {
            if (round < edges(other, me)) sources[in++] = other;
            if (round < edges(me, ranks - 1 - other)) targets[out++] = ranks - 1 - other;
        }
    MPI_Dist_graph_create_adjacent(WORLD, in, sources, weights, out, targets, weights, MPI_INFO_NULL, 0, &comm);
    MPI_Comm_dup(comm, &copy), try_all(comm), try_all(copy);
    MPI_Dist_graph_create(WORLD, 1, &me, &out, targets, weights, MPI_INFO_NULL, 1, &comm), try_all(comm);
    for (int from = 0; from < ranks; index[from++] = total)
        for (int to = 0; to < ranks; to++)
            for (int edge = 0; edge < (from + to + 1) % 3; edge++) all[total++] = to;
    MPI_Graph_create(WORLD, ranks, index, all, 0, &comm), try_all(comm);

    within_one_array();
    MPI_Type_free(&types[1]);
    return MPI_Finalize();
}
