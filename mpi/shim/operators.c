/* The host's operators: the predefined ones, and the functions that the program gives to MPI_Op_create. */
#include "datatypes.h"

void define_operators(void) {
    const MPI_Op operators[] = PREDEFINED_OPERATORS;
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) core_define_operator((handle)operators[i], i);
}

/* Open MPI 4's C++ bindings register this for every operator, and it takes an argument that only they know. */
extern MPI_User_function ompi_mpi_cxx_op_intercept __attribute__((weak));

int MPI_Op_create(MPI_User_function *function, int commutes, MPI_Op *op) {
    int code = PMPI_Op_create(function, commutes, op);
    struct function created = {(uintptr_t)function, IN_C, commutes};
    if (code == MPI_SUCCESS) core_define_function((handle)*op, function == ompi_mpi_cxx_op_intercept ? NULL : &created);
    return code;
}

#if MPI_VERSION >= 4
int MPI_Op_create_c(MPI_User_function_c *function, int commutes, MPI_Op *op) {
    int code = PMPI_Op_create_c(function, commutes, op);
    if (code == MPI_SUCCESS)
        core_define_function((handle)*op, &(struct function){(uintptr_t)function, IN_C_LARGE, commutes});
    return code;
}
#endif

int MPI_Op_free(MPI_Op *op) {
    if (op) core_define_function((handle)*op, NULL);
    return PMPI_Op_free(op);
}

#ifdef MPI_ABI_VERSION
#define TO_FORTRAN PMPI_Type_toint
#else
#define TO_FORTRAN PMPI_Type_c2f
#endif

void host_apply(const struct function *function, const void *left, void *right, int count, handle type) {
    void (*apply)(const void *left, void *right, void *count, void *datatype) = (void *)function->address;
    MPI_Datatype datatype = (MPI_Datatype)type;
    if (function->convention == IN_C) apply(left, right, &count, &datatype);
    else if (function->convention == IN_C_LARGE) apply(left, right, &(MPI_Count){count}, &datatype);
    else apply(left, right, &count, &(int){TO_FORTRAN(datatype)});
}
