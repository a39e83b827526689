/* MPI's collectives and their parameters: the one table behind every form and language. */
#ifndef ALLHANDS_MPI_COLLECTIVES_H
#define ALLHANDS_MPI_COLLECTIVES_H

/* A list of parameters, less the communicator. Each is P(kind, its member of struct arguments). */
#define NO_PARAMETERS(P)
#define SEND(P) P(INPUT, send) P(COUNT, send_count) P(TYPE, send_type)
#define RECEIVE(P) P(OUTPUT, receive) P(COUNT, receive_count) P(TYPE, receive_type)
#define SEND_EACH(P, OFFSETS) P(INPUT, send) P(COUNTS, send_counts) P(OFFSETS, send_displacements)
#define RECEIVE_EACH(P, OFFSETS) P(OUTPUT, receive) P(COUNTS, receive_counts) P(OFFSETS, receive_displacements)
#define SEND_V(P) SEND_EACH(P, DISPLACEMENTS) P(TYPE, send_type)
#define RECEIVE_V(P) RECEIVE_EACH(P, DISPLACEMENTS) P(TYPE, receive_type)
#define TYPED(P, OFFSETS) SEND_EACH(P, OFFSETS) P(TYPES, send_types) RECEIVE_EACH(P, OFFSETS) P(TYPES, receive_types)

#define LIKE_BCAST(P) RECEIVE(P) P(RANK, root)
#define LIKE_ALLREDUCE(P) P(INPUT, send) RECEIVE(P) P(OP, op)
#define LIKE_REDUCE(P) LIKE_ALLREDUCE(P) P(RANK, root)
#define LIKE_REDUCE_SCATTER(P) P(INPUT, send) P(OUTPUT, receive) P(COUNTS, receive_counts) P(TYPE, receive_type) P(OP, op)
#define LIKE_ALLGATHER(P) SEND(P) RECEIVE(P)
#define LIKE_GATHER(P) LIKE_ALLGATHER(P) P(RANK, root)
#define LIKE_ALLGATHERV(P) SEND(P) RECEIVE_V(P)
#define LIKE_GATHERV(P) LIKE_ALLGATHERV(P) P(RANK, root)
#define LIKE_SCATTERV(P) SEND_V(P) RECEIVE(P) P(RANK, root)
#define LIKE_ALLTOALLV(P) SEND_V(P) RECEIVE_V(P)
#define LIKE_ALLTOALLW(P) TYPED(P, DISPLACEMENTS)
#define LIKE_NEIGHBOR_ALLTOALLW(P) TYPED(P, ADDRESSES)

/* X(name in C, name in lower case, enum collective, parameters) */
#define COLLECTIVE_WITHOUT_DATA(X) X(Barrier, barrier, BARRIER, NO_PARAMETERS)
#define COLLECTIVES_WITH_DATA(X)                                                     \
    X(Bcast, bcast, BCAST, LIKE_BCAST)                                               \
    X(Reduce, reduce, REDUCE, LIKE_REDUCE)                                           \
    X(Allreduce, allreduce, ALLREDUCE, LIKE_ALLREDUCE)                               \
    X(Gather, gather, GATHER, LIKE_GATHER)                                           \
    X(Gatherv, gatherv, GATHERV, LIKE_GATHERV)                                       \
    X(Scatter, scatter, SCATTER, LIKE_GATHER)                                        \
    X(Scatterv, scatterv, SCATTERV, LIKE_SCATTERV)                                   \
    X(Allgather, allgather, ALLGATHER, LIKE_ALLGATHER)                               \
    X(Allgatherv, allgatherv, ALLGATHERV, LIKE_ALLGATHERV)                           \
    X(Alltoall, alltoall, ALLTOALL, LIKE_ALLGATHER)                                  \
    X(Alltoallv, alltoallv, ALLTOALLV, LIKE_ALLTOALLV)                               \
    X(Alltoallw, alltoallw, ALLTOALLW, LIKE_ALLTOALLW)                               \
    X(Reduce_scatter_block, reduce_scatter_block, REDUCE_SCATTER_BLOCK, LIKE_ALLREDUCE) \
    X(Reduce_scatter, reduce_scatter, REDUCE_SCATTER, LIKE_REDUCE_SCATTER)           \
    X(Scan, scan, SCAN, LIKE_ALLREDUCE)                                              \
    X(Exscan, exscan, EXSCAN, LIKE_ALLREDUCE)                                        \
    X(Neighbor_allgather, neighbor_allgather, NEIGHBOR_ALLGATHER, LIKE_ALLGATHER)    \
    X(Neighbor_allgatherv, neighbor_allgatherv, NEIGHBOR_ALLGATHERV, LIKE_ALLGATHERV) \
    X(Neighbor_alltoall, neighbor_alltoall, NEIGHBOR_ALLTOALL, LIKE_ALLGATHER)       \
    X(Neighbor_alltoallv, neighbor_alltoallv, NEIGHBOR_ALLTOALLV, LIKE_ALLTOALLV)    \
    X(Neighbor_alltoallw, neighbor_alltoallw, NEIGHBOR_ALLTOALLW, LIKE_NEIGHBOR_ALLTOALLW)

/* Open MPI 5 has the persistent collectives although it reports MPI 3.1. Open MPI 4 has them as an extension. */
#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
#define PERSISTENT(name) MPI_##name
#define HOST_PERSISTENT(name) PMPI_##name
#define FORTRAN_PERSISTENT(name) mpi_##name
#elif defined(OPEN_MPI)
#include <mpi-ext.h>
#ifdef OMPI_HAVE_MPI_EXT_PCOLLREQ
#define PERSISTENT(name) MPIX_##name
#define HOST_PERSISTENT(name) PMPIX_##name
#define FORTRAN_PERSISTENT(name) mpix_##name
#endif
#endif

#endif
