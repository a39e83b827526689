/* Making a call that has been drawn, in its form. */
#include "program.h"

#define FORMS(Name, name, suffix, ...)                                                               \
    (call->form == BLOCKING       ? MPI_##Name##suffix(__VA_ARGS__, call->on.comm)                   \
     : call->form == NON_BLOCKING ? MPI_I##name##suffix(__VA_ARGS__, call->on.comm, call->requests)  \
                                  : INIT##suffix(Name)(__VA_ARGS__, call->on.comm, MPI_INFO_NULL, call->requests))
#define INIT_c(Name) MPI_##Name##_init_c
#if MPI_VERSION >= 4
#define CALL(Name, name, WITH)                                                             \
    return call->is_large ? FORMS(Name, name, _c, WITH(large_counts, large_displacements)) \
                          : FORMS(Name, name, , WITH(counts, displacements))
#else
#define CALL(Name, name, WITH) return FORMS(Name, name, , WITH(counts, displacements))
#endif

/* Lists of arguments, given the names of the arrays of counts and displacements. */
#define ONE(side) call->side.address, call->side.count, call->side.type
#define EACH(side, counts, displacements, type) call->side.address, call->side.counts, call->side.displacements, call->side.type
#define LIKE_BCAST(n, d) ONE(receive), call->root
#define LIKE_ALLGATHER(n, d) ONE(send), ONE(receive)
#define LIKE_GATHER(n, d) ONE(send), ONE(receive), call->root
#define LIKE_ALLGATHERV(n, d) ONE(send), EACH(receive, n, d, type)
#define LIKE_GATHERV(n, d) LIKE_ALLGATHERV(n, d), call->root
#define LIKE_SCATTERV(n, d) EACH(send, n, d, type), ONE(receive), call->root
#define LIKE_ALLTOALLV(n, d) EACH(send, n, d, type), EACH(receive, n, d, type)
#define LIKE_ALLTOALLW(n, d) EACH(send, n, d, handles), EACH(receive, n, d, handles)
#define LIKE_NEIGHBOR_ALLTOALLW(n, d) LIKE_ALLTOALLW(n, large_displacements)
#define LIKE_ALLREDUCE(n, d) call->send.address, ONE(receive), call->op
#define LIKE_REDUCE(n, d) LIKE_ALLREDUCE(n, d), call->root
#define LIKE_REDUCE_SCATTER(n, d) call->send.address, call->receive.address, call->receive.n, call->receive.type, call->op

/* Round the ring. The wildcards would catch any message that the layer sent on the program's communicator. */
static int pass_message(struct call *call) {
    int next = (call->on.rank + 1) % call->on.size;
    if (call->form == BLOCKING)
        return MPI_Sendrecv(ONE(send), next, 0, ONE(receive), MPI_ANY_SOURCE, MPI_ANY_TAG, call->on.comm, MPI_STATUS_IGNORE);
    MPI_Irecv(ONE(receive), MPI_ANY_SOURCE, MPI_ANY_TAG, call->on.comm, &call->requests[0]);
    return MPI_Isend(ONE(send), next, 0, call->on.comm, &call->requests[1]);
}

static int call_neighbours(struct call *call) {
    switch (call->collective) {
    case ALLGATHER: CALL(Neighbor_allgather, neighbor_allgather, LIKE_ALLGATHER);
    case ALLGATHERV: CALL(Neighbor_allgatherv, neighbor_allgatherv, LIKE_ALLGATHERV);
    case ALLTOALL: CALL(Neighbor_alltoall, neighbor_alltoall, LIKE_ALLGATHER);
    case ALLTOALLV: CALL(Neighbor_alltoallv, neighbor_alltoallv, LIKE_ALLTOALLV);
    default: CALL(Neighbor_alltoallw, neighbor_alltoallw, LIKE_NEIGHBOR_ALLTOALLW);
    }
}

int make_call(struct call *call) {
    if (call->is_neighbourhood) return call_neighbours(call);
    switch (call->collective) {
    case BARRIER:
        return call->form == BLOCKING       ? MPI_Barrier(call->on.comm)
               : call->form == NON_BLOCKING ? MPI_Ibarrier(call->on.comm, call->requests)
                                            : INIT(Barrier)(call->on.comm, MPI_INFO_NULL, call->requests);
    case BCAST: CALL(Bcast, bcast, LIKE_BCAST);
    case GATHER: CALL(Gather, gather, LIKE_GATHER);
    case GATHERV: CALL(Gatherv, gatherv, LIKE_GATHERV);
    case SCATTER: CALL(Scatter, scatter, LIKE_GATHER);
    case SCATTERV: CALL(Scatterv, scatterv, LIKE_SCATTERV);
    case ALLGATHER: CALL(Allgather, allgather, LIKE_ALLGATHER);
    case ALLGATHERV: CALL(Allgatherv, allgatherv, LIKE_ALLGATHERV);
    case ALLTOALL: CALL(Alltoall, alltoall, LIKE_ALLGATHER);
    case ALLTOALLV: CALL(Alltoallv, alltoallv, LIKE_ALLTOALLV);
    case ALLTOALLW: CALL(Alltoallw, alltoallw, LIKE_ALLTOALLW);
    case REDUCE: CALL(Reduce, reduce, LIKE_REDUCE);
    case ALLREDUCE: CALL(Allreduce, allreduce, LIKE_ALLREDUCE);
    case REDUCE_SCATTER_BLOCK: CALL(Reduce_scatter_block, reduce_scatter_block, LIKE_ALLREDUCE);
    case REDUCE_SCATTER: CALL(Reduce_scatter, reduce_scatter, LIKE_REDUCE_SCATTER);
    case SCAN: CALL(Scan, scan, LIKE_ALLREDUCE);
    case EXSCAN: CALL(Exscan, exscan, LIKE_ALLREDUCE);
    default: return pass_message(call);
    }
}
