/* The host's datatypes, as the core needs to see them. */
#include "datatypes.h"

#include <limits.h>
#include <stdlib.h>

/* The host's classic calls count bytes in an int. */
enum { MAX_PACK_BYTES = 1 << 30 };

/* An attribute tells of a datatype's end by whatever route, and in whatever language, the program frees it. */
static int watch_key = MPI_KEYVAL_INVALID;
/* This process alone. The host's errors on it are returned, and never reach the program's handlers. */
static MPI_Comm alone = MPI_COMM_NULL;

static int on_free(MPI_Datatype datatype, int key, void *value, void *state) {
    core_forget_datatype((handle)datatype);
    return MPI_SUCCESS;
}

void define_datatypes(void) {
    PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, on_free, &watch_key, NULL);
    PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &alone);
    PMPI_Comm_set_errhandler(alone, MPI_ERRORS_RETURN);

    const struct { MPI_Datatype datatype; enum kind kind; } predefined[] = {
        {MPI_SIGNED_CHAR, SIGNED}, {MPI_SHORT, SIGNED}, {MPI_INT, SIGNED}, {MPI_LONG, SIGNED}, {MPI_LONG_LONG, SIGNED},
        {MPI_INT8_T, SIGNED}, {MPI_INT16_T, SIGNED}, {MPI_INT32_T, SIGNED}, {MPI_INT64_T, SIGNED},

        {MPI_UNSIGNED_CHAR, UNSIGNED}, {MPI_UNSIGNED_SHORT, UNSIGNED}, {MPI_UNSIGNED, UNSIGNED},
        {MPI_UNSIGNED_LONG, UNSIGNED}, {MPI_UNSIGNED_LONG_LONG, UNSIGNED}, {MPI_UINT8_T, UNSIGNED},
        {MPI_UINT16_T, UNSIGNED}, {MPI_UINT32_T, UNSIGNED}, {MPI_UINT64_T, UNSIGNED},

        /* MPI defines no operator on this one, but every host does. */
        {MPI_CHAR, CHAR_MIN < 0 ? SIGNED : UNSIGNED},

        {MPI_AINT, FORTRAN_INTEGER}, {MPI_OFFSET, FORTRAN_INTEGER}, {MPI_COUNT, FORTRAN_INTEGER},
        {MPI_INTEGER, FORTRAN_INTEGER},

        {MPI_BYTE, BITS}, {MPI_C_BOOL, LOGICAL}, {MPI_CXX_BOOL, LOGICAL}, {MPI_LOGICAL, LOGICAL},

        {MPI_FLOAT, REAL}, {MPI_DOUBLE, REAL}, {MPI_REAL, REAL}, {MPI_DOUBLE_PRECISION, REAL},

        {MPI_C_FLOAT_COMPLEX, COMPLEX}, {MPI_C_COMPLEX, COMPLEX}, {MPI_C_DOUBLE_COMPLEX, COMPLEX},
        {MPI_CXX_FLOAT_COMPLEX, COMPLEX}, {MPI_CXX_DOUBLE_COMPLEX, COMPLEX}, {MPI_COMPLEX, COMPLEX},
        {MPI_DOUBLE_COMPLEX, COMPLEX},

        {MPI_SHORT_INT, SIGNED_WITH_INT}, {MPI_2INT, SIGNED_WITH_INT}, {MPI_LONG_INT, SIGNED_WITH_INT},
        {MPI_2INTEGER, SIGNED_WITH_INT}, {MPI_FLOAT_INT, REAL_WITH_INT}, {MPI_DOUBLE_INT, REAL_WITH_INT},
        {MPI_LONG_DOUBLE_INT, REAL_WITH_INT}, {MPI_2REAL, TWO_REALS}, {MPI_2DOUBLE_PRECISION, TWO_REALS},

        {MPI_LONG_DOUBLE, LONG_REAL}, {MPI_C_LONG_DOUBLE_COMPLEX, LONG_REAL}, {MPI_CXX_LONG_DOUBLE_COMPLEX, LONG_REAL},

        /* These are optional, and an Open MPI that was built without Fortran lacks their names. */
#if defined(MPI_INTEGER1) && defined(MPI_INTEGER2) && defined(MPI_INTEGER4) && defined(MPI_INTEGER8)
        {MPI_INTEGER1, FORTRAN_INTEGER}, {MPI_INTEGER2, FORTRAN_INTEGER}, {MPI_INTEGER4, FORTRAN_INTEGER},
        {MPI_INTEGER8, FORTRAN_INTEGER},
#endif
#if defined(MPI_REAL4) && defined(MPI_REAL8) && defined(MPI_COMPLEX8) && defined(MPI_COMPLEX16)
        {MPI_REAL4, REAL}, {MPI_REAL8, REAL}, {MPI_COMPLEX8, COMPLEX}, {MPI_COMPLEX16, COMPLEX},
#endif
    };
    for (size_t i = 0; i < sizeof predefined / sizeof *predefined; i++)
        core_define_datatype((handle)predefined[i].datatype, predefined[i].kind);
    define_operators();
}

/* ---- Describing a datatype ---- */

bool host_layout(handle type, struct layout *layout) {
    MPI_Datatype datatype = (MPI_Datatype)type;
    MPI_Count size, lower, extent, first, span;
    if (!type || datatype == MPI_DATATYPE_NULL || PMPI_Type_size_x(datatype, &size) != MPI_SUCCESS) return false;
    PMPI_Type_get_extent_x(datatype, &lower, &extent);
    PMPI_Type_get_true_extent_x(datatype, &first, &span);
    *layout = (struct layout){size, lower, extent, first, first + span};
    return true;
}

/* MPI has no call that asks, but packing nothing checks it. */
bool host_is_committed(handle datatype) {
    char nothing = 0;
    return datatype && PMPI_Pack(&nothing, 0, (MPI_Datatype)datatype, &nothing, 1, &(int){0}, alone) == MPI_SUCCESS;
}

/* The lengths are those of the integers, the addresses, the large counts and the datatypes. */
static int get_envelope(MPI_Datatype datatype, MPI_Count lengths[4]) {
    int combiner = MPI_UNDEFINED;
#if MPI_VERSION >= 4
    /* The classic calls refuse a type that was made with large counts. */
    PMPI_Type_get_envelope_c(datatype, &lengths[0], &lengths[1], &lengths[2], &lengths[3], &combiner);
#else
    int integers = 0, addresses = 0, datatypes = 0;
    PMPI_Type_get_envelope(datatype, &integers, &addresses, &datatypes, &combiner);
    lengths[0] = integers, lengths[1] = addresses, lengths[2] = 0, lengths[3] = datatypes;
#endif
    return combiner;
}

static enum constructor constructor_of(int combiner) {
    switch (combiner) {
    case MPI_COMBINER_NAMED:
    case MPI_COMBINER_F90_REAL:
    case MPI_COMBINER_F90_COMPLEX:
    case MPI_COMBINER_F90_INTEGER: return PREDEFINED;
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED: return ALIAS;
    case MPI_COMBINER_CONTIGUOUS: return CONTIGUOUS;
    case MPI_COMBINER_VECTOR: return VECTOR;
    case MPI_COMBINER_HVECTOR: return HVECTOR;
    case MPI_COMBINER_INDEXED: return INDEXED;
    case MPI_COMBINER_HINDEXED: return HINDEXED;
    case MPI_COMBINER_INDEXED_BLOCK: return INDEXED_BLOCK;
    case MPI_COMBINER_HINDEXED_BLOCK: return HINDEXED_BLOCK;
    case MPI_COMBINER_STRUCT: return STRUCT;
    case MPI_COMBINER_SUBARRAY: return SUBARRAY;
    default: return UNKNOWN_CONSTRUCTOR;
    }
}

struct envelope host_envelope(handle datatype) {
    MPI_Count lengths[4] = {0};
    enum constructor constructor = constructor_of(get_envelope((MPI_Datatype)datatype, lengths));
    return (struct envelope){constructor, lengths[0] + lengths[1] + lengths[2], lengths[3]};
}

bool host_contents(handle datatype, int64_t *numbers, handle *datatypes) {
    MPI_Count lengths[4] = {0};
    int combiner = get_envelope((MPI_Datatype)datatype, lengths), code = MPI_ERR_NO_MEM;
    int *integers = calloc(lengths[0] + 1, sizeof *integers);
    MPI_Datatype *types = calloc(lengths[3] + 1, sizeof *types);
    MPI_Aint *addresses = (MPI_Aint *)(numbers + lengths[0]);
    _Static_assert(sizeof(MPI_Aint) == sizeof *numbers && sizeof(MPI_Count) == sizeof *numbers, "they are read in place");
    if (integers && types)
#if MPI_VERSION >= 4
        code = PMPI_Type_get_contents_c((MPI_Datatype)datatype, lengths[0], lengths[1], lengths[2], lengths[3], integers,
                                        addresses, (MPI_Count *)(addresses + lengths[1]), types);
#else
        code = PMPI_Type_get_contents((MPI_Datatype)datatype, lengths[0], lengths[1], lengths[3], integers, addresses, types);
#endif
    for (MPI_Count i = 0; i < lengths[0] && code == MPI_SUCCESS; i++) numbers[i] = integers[i];
    for (MPI_Count i = 0; i < lengths[3] && code == MPI_SUCCESS; i++) datatypes[i] = (handle)types[i];
    if (combiner == MPI_COMBINER_SUBARRAY && code == MPI_SUCCESS) {
        /* The order is the last of the integers, which large counts follow. */
        int64_t last = lengths[0] + lengths[2] - 1;
        for (int64_t i = lengths[0] - 1; i < last; i++) numbers[i] = numbers[i + 1];
        numbers[last] = integers[lengths[0] - 1] == MPI_ORDER_FORTRAN;
    }
    free(integers);
    free(types);
    return code == MPI_SUCCESS;
}

handle host_datatype_at(const void *datatypes, size_t index, bool is_fortran) {
#ifdef OPEN_MPI
    if (is_fortran) return (handle)PMPI_Type_f2c(((const MPI_Fint *)datatypes)[index]);
#endif
    return (handle)((const MPI_Datatype *)datatypes)[index];
}

/* ---- A datatype's life ---- */

void host_watch_datatype(handle datatype) {
    if (host_envelope(datatype).constructor != PREDEFINED) PMPI_Type_set_attr((MPI_Datatype)datatype, watch_key, NULL);
}

/* MPI_Type_dup would run the program's attribute callbacks. */
handle host_hold(handle datatype) {
    MPI_Datatype held = MPI_DATATYPE_NULL;
    PMPI_Type_contiguous(1, (MPI_Datatype)datatype, &held);
    PMPI_Type_commit(&held);
    return (handle)held;
}

void host_release(handle datatype) {
    if (host_envelope(datatype).constructor != PREDEFINED) PMPI_Type_free(&(MPI_Datatype){(MPI_Datatype)datatype});
}

/* ---- Packing by the host ---- */

/* One element that is too large for MPI_Pack goes through a message to this process. */
static int convert_by_message(void *typed, MPI_Datatype datatype, void *packed, MPI_Count size, bool packs) {
    MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, MPI_PACKED}, bytes;
    MPI_Comm own;
    PMPI_Type_contiguous(MAX_PACK_BYTES, MPI_PACKED, &parts[0]);
    PMPI_Type_create_struct(2, (int[]){size / MAX_PACK_BYTES, size % MAX_PACK_BYTES},
                            (MPI_Aint[]){0, size - size % MAX_PACK_BYTES}, parts, &bytes);
    PMPI_Type_commit(&bytes);
    PMPI_Comm_split(alone, 0, 0, &own);
    int code = packs ? PMPI_Sendrecv(typed, 1, datatype, 0, 0, packed, 1, bytes, 0, 0, own, MPI_STATUS_IGNORE)
                     : PMPI_Sendrecv(packed, 1, bytes, 0, 0, typed, 1, datatype, 0, 0, own, MPI_STATUS_IGNORE);
    PMPI_Comm_free(&own);
    PMPI_Type_free(&bytes);
    PMPI_Type_free(&parts[0]);
    return code;
}

/* MPICH 4 refuses MPI_BOTTOM in MPI_Pack, so the same elements are described from another address. */
static int convert_from_bottom(MPI_Datatype datatype, int count, void *packed, int bytes, bool packs) {
    MPI_Datatype shifted;
    int position = 0;
    PMPI_Type_create_hindexed(1, &count, &(MPI_Aint){-(MPI_Aint)packed}, datatype, &shifted);
    PMPI_Type_commit(&shifted);
    int code = packs ? PMPI_Pack(packed, 1, shifted, packed, bytes, &position, alone)
                     : PMPI_Unpack(packed, bytes, &position, packed, 1, shifted, alone);
    PMPI_Type_free(&shifted);
    return code;
}

int host_convert(void *typed, int64_t count, handle type, void *packed, bool packs) {
    MPI_Datatype datatype = (MPI_Datatype)type;
    MPI_Count size, lower, extent;
    PMPI_Type_size_x(datatype, &size);
    PMPI_Type_get_extent_x(datatype, &lower, &extent);
    int code = MPI_SUCCESS;
    for (int64_t done = 0, step; done < count && size > 0 && code == MPI_SUCCESS; done += step) {
        step = size > MAX_PACK_BYTES ? 1 : MAX_PACK_BYTES / size;
        if (step > count - done) step = count - done;
        void *elements = (void *)((uintptr_t)typed + done * extent), *bytes = (char *)packed + done * size;
        int position = 0;
        if (size > MAX_PACK_BYTES) code = convert_by_message(elements, datatype, bytes, size, packs);
        else if (!elements) code = convert_from_bottom(datatype, step, bytes, step * size, packs);
        else if (packs) code = PMPI_Pack(elements, step, datatype, bytes, step * size, &position, alone);
        else code = PMPI_Unpack(bytes, step * size, &position, elements, step, datatype, alone);
    }
    return code;
}
