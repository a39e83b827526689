/* ranks=2
 * A predefined operator works on a predefined datatype if and only if it does so in the host, with the same result or
 * the same class of error. */
#include "forms.h"

#define NAMED(handle) {handle, #handle}

int main(void) {
    start_mpi();
    const struct { MPI_Datatype handle; const char *name; } types[] = {
        NAMED(MPI_CHAR), NAMED(MPI_SIGNED_CHAR), NAMED(MPI_UNSIGNED_CHAR), NAMED(MPI_WCHAR), NAMED(MPI_SHORT),
        NAMED(MPI_INT), NAMED(MPI_UINT64_T), NAMED(MPI_AINT), NAMED(MPI_OFFSET), NAMED(MPI_COUNT), NAMED(MPI_BYTE),
        NAMED(MPI_PACKED), NAMED(MPI_C_BOOL), NAMED(MPI_CXX_BOOL), NAMED(MPI_FLOAT), NAMED(MPI_DOUBLE),
        NAMED(MPI_LONG_DOUBLE), NAMED(MPI_C_DOUBLE_COMPLEX), NAMED(MPI_C_LONG_DOUBLE_COMPLEX), NAMED(MPI_2INT),
        NAMED(MPI_DOUBLE_INT), NAMED(MPI_LONG_DOUBLE_INT),
#ifndef MPI_ABI_VERSION
        NAMED(MPI_LOGICAL), NAMED(MPI_CHARACTER), NAMED(MPI_INTEGER), NAMED(MPI_INTEGER1), NAMED(MPI_INTEGER8),
        NAMED(MPI_REAL), NAMED(MPI_COMPLEX), NAMED(MPI_2REAL),
#endif
    };
    const struct { MPI_Op handle; const char *name; } ops[] = {
        NAMED(MPI_SUM), NAMED(MPI_PROD), NAMED(MPI_MIN), NAMED(MPI_MAX), NAMED(MPI_BAND), NAMED(MPI_BOR), NAMED(MPI_BXOR),
        NAMED(MPI_LAND), NAMED(MPI_LOR), NAMED(MPI_LXOR), NAMED(MPI_MINLOC), NAMED(MPI_MAXLOC), NAMED(MPI_OP_NULL),
    };
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int type = 0; type < LENGTH(types); type++) {
        for (int op = 0; op < LENGTH(ops); op++) {
            snprintf(context, sizeof context, "%s on %s.", ops[op].name, types[type].name);
            /* Some hosts abort where they let floating-point numbers into a logical operator. */
            bool is_floating = strstr(types[type].name, "MPI_FLOAT") || strstr(types[type].name, "DOUBLE") || strstr(types[type].name, "REAL");
            if (is_floating && !strncmp(ops[op].name, "MPI_L", 5)) continue;
            _Alignas(16) char input[32] = {!is_floating && me}, results[2][32] = {0};
            int theirs = PMPI_Allreduce(input, results[0], 1, types[type].handle, ops[op].handle, WORLD);
            int ours = MPI_Allreduce(input, results[1], 1, types[type].handle, ops[op].handle, WORLD);
            CHECK(class_of(ours) == class_of(theirs) && !memcmp(results[0], results[1], 8));
        }
    }
    int sum;
    CHECK(MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, WORLD) == MPI_SUCCESS && sum == 1);
    return MPI_Finalize();
}
