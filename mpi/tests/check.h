/* What the layer's test programs share. */
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define WORLD MPI_COMM_WORLD

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define INIT(name) MPI_##name##_init
#else
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#endif

/* These are weak so that the files of one program share them. */
__attribute__((weak)) int me, ranks;
/* What a failed check prints besides itself. */
__attribute__((weak)) char context[256];

#define CHECK(condition)                                                                                 \
    do {                                                                                                 \
        if (condition) break;                                                                            \
        fprintf(stderr, "rank %d, %s:%d: %s is false. %s\n", me, __FILE__, __LINE__, #condition, context); \
        PMPI_Abort(WORLD, 1);                                                                            \
    } while (0)

static inline void start_mpi(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &ranks);
}
