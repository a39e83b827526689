/* The part of the boundary with the core that concerns datatypes and operators. */
#ifndef ALLHANDS_MPI_DATATYPES_H
#define ALLHANDS_MPI_DATATYPES_H

#include "core.h"

#pragma GCC visibility push(hidden)

/* These mirror ../src/datatype/host.rs. */
struct layout { int64_t size, lower, extent, first, end; };
enum kind { SIGNED, UNSIGNED, FORTRAN_INTEGER, BITS, LOGICAL, REAL, COMPLEX, SIGNED_WITH_INT, REAL_WITH_INT, TWO_REALS, LONG_REAL };
enum constructor {
    PREDEFINED, ALIAS, CONTIGUOUS, VECTOR, HVECTOR, INDEXED, HINDEXED, INDEXED_BLOCK, HINDEXED_BLOCK, STRUCT, SUBARRAY,
    UNKNOWN_CONSTRUCTOR
};
struct envelope { enum constructor constructor; size_t numbers, datatypes; };
typedef void extended_function(const void *left, void *right, size_t count);

/* ---- The core ---- */

void core_define_datatype(handle datatype, enum kind kind);
void core_forget_datatype(handle datatype);
/* The index is into the engine's Operator::ALL. */
void core_define_operator(handle op, size_t index);

/* ---- The host, as the core sees it ---- */

/* False for a null datatype. */
bool host_layout(handle datatype, struct layout *layout);
bool host_is_committed(handle datatype);
struct envelope host_envelope(handle datatype);
/* The arguments of a datatype's constructor, in their order, as many as its envelope says. A subarray's last number
 * says whether it is in Fortran's order. Each of the datatypes ends in host_release. */
bool host_contents(handle datatype, int64_t *numbers, handle *datatypes);
handle host_datatype_at(const void *datatypes, size_t index, bool is_fortran);
/* Has core_forget_datatype called before the host uses the handle again. */
void host_watch_datatype(handle datatype);
/* An equal datatype, which the program cannot free. It ends in host_release. */
handle host_hold(handle datatype);
void host_release(handle datatype);
/* Packs elements, or unpacks them. */
int host_convert(void *typed, int64_t count, handle datatype, void *packed, bool packs);
/* The function of a predefined operator, by its index, on a type that is built on long double. Otherwise null. */
extended_function *host_extended(handle datatype, size_t index);
void host_apply(const struct function *function, const void *left, void *right, int count, handle datatype);

/* ---- Within the shim ---- */

/* In the order of the engine's Operator::ALL. */
#define PREDEFINED_OPERATORS \
    {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_MINLOC, MPI_MAXLOC}
void define_operators(void);

#pragma GCC visibility pop

#endif
