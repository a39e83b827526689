/* The usual blocking messages, which advance the layer's unfinished calls while they wait. The helper thread covers
 * every other call of the host's, but only after a nap.
 *
 * A receive is never turned into a request, because MPICH raises a request's error on another communicator than a
 * blocking call's. It waits until its message can be probed, and is then the host's own call. */
#include "requests.h"

#define POLLED_SEND(name, started)                                                                                  \
    OUT_OF_LINE int polled_##name(const void *buffer, int count, MPI_Datatype type, int peer, int tag,              \
                                  MPI_Comm comm) {                                                                  \
        MPI_Request request;                                                                                        \
        int code = PMPI_##started(buffer, count, type, peer, tag, comm, &request);                                  \
        return code == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : code;                                  \
    }                                                                                                               \
    int MPI_##name(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) {            \
        return is_busy() ? polled_##name(buffer, count, type, peer, tag, comm)                                      \
                         : PMPI_##name(buffer, count, type, peer, tag, comm);                                       \
    }

POLLED_SEND(Send, Isend)
POLLED_SEND(Ssend, Issend)

int MPI_Iprobe(int peer, int tag, MPI_Comm comm, int *is_found, MPI_Status *status) {
    advance();
    return PMPI_Iprobe(peer, tag, comm, is_found, status);
}

/* Returns once the message has come, or the layer has nothing left to advance. */
static int poll_for_message(int peer, int tag, MPI_Comm comm) {
    for (unsigned tests = 0; is_busy(); relax(&tests)) {
        int is_found, code = MPI_Iprobe(peer, tag, comm, &is_found, MPI_STATUS_IGNORE);
        if (code != MPI_SUCCESS || is_found) return code;
    }
    return MPI_SUCCESS;
}

int MPI_Probe(int peer, int tag, MPI_Comm comm, MPI_Status *status) {
    int code = poll_for_message(peer, tag, comm);
    return code == MPI_SUCCESS ? PMPI_Probe(peer, tag, comm, status) : code;
}

OUT_OF_LINE int polled_receive(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
                               MPI_Status *status) {
    /* A receive from nobody has the host check the arguments, which must not wait for a message. */
    int code = PMPI_Recv(buffer, count, type, MPI_PROC_NULL, tag, comm, MPI_STATUS_IGNORE);
    if (code == MPI_SUCCESS) code = poll_for_message(peer, tag, comm);
    return code == MPI_SUCCESS ? PMPI_Recv(buffer, count, type, peer, tag, comm, status) : code;
}

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Status *status) {
    return is_busy() ? polled_receive(buffer, count, type, peer, tag, comm, status)
                     : PMPI_Recv(buffer, count, type, peer, tag, comm, status);
}

int MPI_Sendrecv(const void *send, int send_count, MPI_Datatype send_type, int target, int send_tag, void *receive,
                 int receive_count, MPI_Datatype receive_type, int source, int receive_tag, MPI_Comm comm,
                 MPI_Status *status) {
    if (!is_busy())
        return PMPI_Sendrecv(send, send_count, send_type, target, send_tag, receive, receive_count, receive_type, source,
                             receive_tag, comm, status);
    /* Nothing is sent if the receive has a wrong argument. */
    int code = PMPI_Recv(receive, receive_count, receive_type, MPI_PROC_NULL, receive_tag, comm, MPI_STATUS_IGNORE);
    if (code == MPI_SUCCESS) code = PMPI_Iprobe(source, receive_tag, comm, &(int){0}, MPI_STATUS_IGNORE);
    MPI_Request request;
    if (code == MPI_SUCCESS) code = PMPI_Isend(send, send_count, send_type, target, send_tag, comm, &request);
    if (code != MPI_SUCCESS) return code;
    code = MPI_Recv(receive, receive_count, receive_type, source, receive_tag, comm, status);
    int sent = MPI_Wait(&request, MPI_STATUS_IGNORE);
    return code == MPI_SUCCESS ? sent : code;
}
