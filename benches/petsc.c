/* Solves the five-point Laplacian of a square grid with PETSc, again and again, and checks each solution.
 *
 * Usage: petsc SIDE SOLVES [PETSC_OPTION...]
 * The method is conjugate gradients with Jacobi's preconditioner, unless an option such as -ksp_type says otherwise. */
#include <petscksp.h>

static const PetscReal TOLERANCE = 1e-10, MAX_ERROR = 1e-6;

static PetscErrorCode assemble(PetscInt side, Mat *matrix) {
    PetscInt order = side * side, first, end;
    PetscFunctionBeginUser;
    PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, order, order, 5, NULL, 4, NULL, matrix));
    PetscCall(MatGetOwnershipRange(*matrix, &first, &end));
    for (PetscInt row = first; row < end; row++) {
        /* PETSc skips a negative column. */
        PetscInt columns[] = {row, row - side, row % side ? row - 1 : -1, (row + 1) % side ? row + 1 : -1,
                              row + side < order ? row + side : -1};
        PetscCall(MatSetValues(*matrix, 1, &row, 5, columns, (PetscScalar[]){4, -1, -1, -1, -1}, INSERT_VALUES));
    }
    PetscCall(MatAssemblyBegin(*matrix, MAT_FINAL_ASSEMBLY));
    PetscCall(MatAssemblyEnd(*matrix, MAT_FINAL_ASSEMBLY));
    PetscFunctionReturn(0);
}

int main(int argc, char **argv) {
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscInt side = argc > 2 ? atoi(argv[1]) : 0, solves = argc > 2 ? atoi(argv[2]) : 0, iterations;
    PetscCheck(side > 1 && side <= 20000 && solves > 0, PETSC_COMM_WORLD, PETSC_ERR_USER_INPUT,
               "the arguments are a side from 2 to 20000 and the number of solves");
    Mat matrix;
    Vec solution, image;
    KSP solver;
    PC preconditioner;
    PetscCall(assemble(side, &matrix));
    PetscCall(MatCreateVecs(matrix, &solution, &image));
    PetscCall(VecSet(solution, 1));
    PetscCall(MatMult(matrix, solution, image));
    PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
    PetscCall(KSPSetOperators(solver, matrix, matrix));
    PetscCall(KSPSetType(solver, KSPCG));
    PetscCall(KSPGetPC(solver, &preconditioner));
    PetscCall(PCSetType(preconditioner, PCJACOBI));
    PetscCall(KSPSetTolerances(solver, TOLERANCE, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
    PetscCall(KSPSetFromOptions(solver));
    while (solves--) {
        PetscReal error;
        PetscCall(KSPSolve(solver, image, solution));
        PetscCall(VecShift(solution, -1));
        PetscCall(VecNorm(solution, NORM_2, &error));
        PetscCheck(error < MAX_ERROR, PETSC_COMM_WORLD, PETSC_ERR_NOT_CONVERGED, "the solution is wrong");
    }
    PetscCall(KSPGetIterationNumber(solver, &iterations));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "solved in %" PetscInt_FMT " iterations\n", iterations));
    PetscCall(KSPDestroy(&solver));
    PetscCall(VecDestroy(&solution));
    PetscCall(VecDestroy(&image));
    PetscCall(MatDestroy(&matrix));
    return PetscFinalize();
}
