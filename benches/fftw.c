/* Steps the heat equation on a periodic square with FFTW's distributed transform, and checks the result.
 *
 * Usage: fftw SIDE STEPS
 * A step transforms the grid, damps each mode and transforms back. The plans are estimated, not measured, so that every
 * run has the same ones. */
#include <complex.h>
#include <fftw3-mpi.h>
#include <math.h>
#include <stdlib.h>

static const double MAX_ERROR = 1e-8;
static ptrdiff_t side;

static void fail(const char *message) {
    fprintf(stderr, "fftw: %s\n", message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

/* What is left of a mode at `time`. */
static double decay(ptrdiff_t down, ptrdiff_t across, double time) {
    double y = fmin(down, side - down), x = fmin(across, side - across);
    return exp(-(x * x + y * y) * time / 10);
}

/* The exact solution, which has two modes. */
static double complex exact(ptrdiff_t point, double time) {
    double y = 2 * M_PI * (point / side) / side, x = 2 * M_PI * (point % side) / side;
    return decay(1, 2, time) * cexp(I * (y + 2 * x)) + decay(3, 0, time) * cos(3 * y);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    fftw_mpi_init();
    side = argc == 3 ? atoi(argv[1]) : 0;
    int steps = argc == 3 ? atoi(argv[2]) : 0;
    if (side < 8 || side > 20000 || steps < 1) fail("the arguments are a side from 8 to 20000 and the number of steps");

    ptrdiff_t rows, first, room = fftw_mpi_local_size_2d(side, side, MPI_COMM_WORLD, &rows, &first);
    fftw_complex *grid = fftw_alloc_complex(room), *modes = fftw_alloc_complex(room);
    double *damping = fftw_alloc_real(room);
    if (!grid || !modes || !damping) fail("there is no memory for this grid");
    /* The modes stay transposed, which saves an exchange each way. The damping is symmetric. */
    fftw_plan forward = fftw_mpi_plan_dft_2d(side, side, grid, modes, MPI_COMM_WORLD, FFTW_FORWARD,
                                             FFTW_ESTIMATE | FFTW_DESTROY_INPUT | FFTW_MPI_TRANSPOSED_OUT);
    fftw_plan backward = fftw_mpi_plan_dft_2d(side, side, modes, grid, MPI_COMM_WORLD, FFTW_BACKWARD,
                                              FFTW_ESTIMATE | FFTW_DESTROY_INPUT | FFTW_MPI_TRANSPOSED_IN);
    for (ptrdiff_t point = 0; point < rows * side; point++) {
        grid[point] = exact(first * side + point, 0);
        damping[point] = decay(first + point / side, point % side, 1.0 / steps) / (side * side);
    }
    for (int step = 0; step < steps; step++) {
        fftw_execute(forward);
        for (ptrdiff_t point = 0; point < rows * side; point++) modes[point] *= damping[point];
        fftw_execute(backward);
    }
    for (ptrdiff_t point = 0; point < rows * side; point++)
        if (!(cabs(grid[point] - exact(first * side + point, 1)) < MAX_ERROR)) fail("the solution is wrong");
    if (first == 0 && rows > 0) printf("solved %d steps\n", steps);
    fftw_destroy_plan(forward);
    fftw_destroy_plan(backward);
    MPI_Finalize();
}
