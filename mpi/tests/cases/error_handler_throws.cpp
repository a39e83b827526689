/* ranks=2
 * An exception that an error handler throws reaches the caller of a collective, and the communicator still works. */
#include "forms.h"

#include <initializer_list>

static void throw_code(MPI_Comm *, int *code, ...) { throw *code; }

template <class Call> static int class_thrown_by(Call call) {
    try {
        call();
    } catch (int code) {
        return class_of(code);
    }
    return MPI_SUCCESS;
}

int main() {
    start_mpi();
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(throw_code, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    for (auto form : {BLOCKING, NON_BLOCKING, PERSISTENT}) {
        int sum = 0;
        CHECK(class_thrown_by([&] { CALL(form, Bcast, bcast, &sum, 1, MPI_INT, ranks, WORLD); }) == MPI_ERR_ROOT);
        CHECK(class_thrown_by([&] { CALL(form, Scan, scan, &me, NULL, 1, MPI_INT, MPI_SUM, WORLD); }) == MPI_ERR_BUFFER);
        CHECK(CALL(form, Allreduce, allreduce, &me, &sum, 1, MPI_INT, MPI_SUM, WORLD) == MPI_SUCCESS && sum == 1);
    }
    return MPI_Finalize();
}
