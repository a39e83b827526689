/* The predefined operators on long double, which Rust lacks. As in the engine's kernels, a NaN wins and -0 is below
 * +0. */
#include "datatypes.h"

struct located { long double value; int index; };

static bool beats(long double a, long double b, bool seeks_least) {
    if (a != a || b != b) return b == b;
    if (a == b) return seeks_least ? __builtin_signbit(a) && !__builtin_signbit(b) : __builtin_signbit(b) && !__builtin_signbit(a);
    return seeks_least ? a < b : a > b;
}

static struct located better(struct located a, struct located b, bool seeks_least) {
    if (beats(a.value, b.value, seeks_least)) return a;
    return beats(b.value, a.value, seeks_least) || b.index < a.index ? b : a;
}

#define EXTENDED(name, type, expression)                              \
    static void name(const void *left, void *right, size_t count) {   \
        for (size_t i = 0; i < count; i++) {                          \
            type a = ((const type *)left)[i], b = ((type *)right)[i]; \
            ((type *)right)[i] = expression;                          \
        }                                                             \
    }

EXTENDED(real_sum, long double, a + b)
EXTENDED(real_product, long double, a * b)
EXTENDED(real_min, long double, beats(a, b, true) ? a : b)
EXTENDED(real_max, long double, beats(a, b, false) ? a : b)
EXTENDED(complex_sum, long double _Complex, a + b)
EXTENDED(complex_product, long double _Complex, a * b)
EXTENDED(located_min, struct located, better(a, b, true))
EXTENDED(located_max, struct located, better(a, b, false))

extended_function *host_extended(handle datatype, size_t index) {
    const MPI_Op operators[] = PREDEFINED_OPERATORS;
    const struct { MPI_Datatype datatype; MPI_Op op; extended_function *function; } all[] = {
        {MPI_LONG_DOUBLE, MPI_SUM, real_sum},
        {MPI_LONG_DOUBLE, MPI_PROD, real_product},
        {MPI_LONG_DOUBLE, MPI_MIN, real_min},
        {MPI_LONG_DOUBLE, MPI_MAX, real_max},
        {MPI_C_LONG_DOUBLE_COMPLEX, MPI_SUM, complex_sum},
        {MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, complex_product},
        {MPI_CXX_LONG_DOUBLE_COMPLEX, MPI_SUM, complex_sum},
        {MPI_CXX_LONG_DOUBLE_COMPLEX, MPI_PROD, complex_product},
        {MPI_LONG_DOUBLE_INT, MPI_MINLOC, located_min},
        {MPI_LONG_DOUBLE_INT, MPI_MAXLOC, located_max},
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if ((handle)all[i].datatype == datatype && all[i].op == operators[index]) return all[i].function;
    return NULL;
}
