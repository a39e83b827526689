/* ranks=2
 * An edge or a count that its two ends disagree on is an error that names it. A faulty graph serves other collectives,
 * and a communicator without a topology is the host's to refuse.
 * says: MPI_Ineighbor_allgather: the edge from rank 1 to rank 0 is listed not at all .* but once
 * says: ALLHANDS_PASS=neighbor_allgather leaves it
 * says: neighbor_alltoall.* sending 4 bytes to rank 0.* expecting 8 bytes from rank 1
 * says: MPI_IN_PLACE is not allowed
 * says: passed on 1: .* without a topology
 */
#include "forms.h"

int main(void) {
    start_mpi();
    MPI_Comm graph, copy;
    int other = 1 - me, weight = 1, data[2] = {0}, got[2];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &other, &weight, 1 - me, &other, &weight, MPI_INFO_NULL, 0, &graph);
    MPI_Comm_dup(graph, &copy);
    for (enum form form = 0; form < FORMS; form++) {
        int code = CALL(form, Neighbor_allgather, neighbor_allgather, data, 1, MPI_INT, got, 1, MPI_INT, form ? copy : graph);
        CHECK(class_of(code) == MPI_ERR_NOT_SAME);
        CHECK(MPI_Barrier(graph) == MPI_SUCCESS);
    }
    CHECK(MPI_Neighbor_allgather(data, 1, MPI_INT, got, 1, MPI_INT, WORLD) != MPI_SUCCESS);

    MPI_Dist_graph_create_adjacent(WORLD, 1, &other, &weight, 1, &other, &weight, MPI_INFO_NULL, 0, &graph);
    CHECK(class_of(MPI_Neighbor_alltoall(MPI_IN_PLACE, 1, MPI_INT, got, 1, MPI_INT, graph)) == MPI_ERR_BUFFER);
    int code = MPI_Neighbor_alltoall(data, 1, MPI_INT, got, 2 - me, MPI_INT, graph);
    CHECK(me == 1 || class_of(code) == MPI_ERR_NOT_SAME);
    CHECK(MPI_Barrier(graph) != MPI_SUCCESS);
    MPI_Finalize();
}
