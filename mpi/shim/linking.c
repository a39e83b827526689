/* Finding the host, and taking a place beneath profiling tools.
 *
 * Every child of a rank inherits LD_PRELOAD, so the layer does not load an MPI itself: the host's symbols are weak. The
 * loader binds them if the program is linked with its MPI, and MPI_Init does if the MPI was opened later, as by Python.
 *
 * A profiling tool defines MPI_X and calls PMPI_X, which would lead past the layer. So its imports are pointed at the
 * layer, and the program's at the tool, whichever of the two was loaded first. */
#define _GNU_SOURCE
#include "core.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(MPI_ABI_VERSION)
#define FAMILY "the standard ABI"
#elif defined(OPEN_MPI)
#define FAMILY "Open MPI"
#else
#define FAMILY "MPICH or a derivative"
#endif

/* An executable or a library in this process. */
struct object {
    struct dl_phdr_info layout;
    /* For dlsym, from the first search on. */
    void *library;
};

struct process {
    struct object *objects, *layer;
    size_t count;
};

static int add_object(struct dl_phdr_info *layout, size_t bytes, void *state) {
    struct process *process = state;
    process->objects = reallocarray(process->objects, process->count + 1, sizeof *process->objects);
    if (!process->objects) abort();
    process->objects[process->count++] = (struct object){.layout = *layout};
    return 0;
}

static const Elf64_Phdr *segment_at(const struct object *object, Elf64_Word type, const void *address) {
    const struct dl_phdr_info *layout = &object->layout;
    for (const Elf64_Phdr *it = layout->dlpi_phdr; it < layout->dlpi_phdr + layout->dlpi_phnum; it++)
        if (it->p_type == type && (!address || (uintptr_t)address - layout->dlpi_addr - it->p_vaddr < it->p_memsz))
            return it;
    return NULL;
}

/* The objects in the order of loading. */
static struct process open_process(void) {
    struct process process = {0};
    dl_iterate_phdr(add_object, &process);
    for (struct object *it = process.objects; it < process.objects + process.count; it++)
        if (segment_at(it, PT_LOAD, open_process)) process.layer = it;
    return process;
}

/* The object's own definition of a symbol, or null. */
static void *defined_in(struct object *object, const char *name) {
    const char *path = object->layout.dlpi_name;
    if (!object->library) object->library = dlopen(*path ? path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    void *address = object->library ? dlsym(object->library, name) : NULL;
    if (!address || !segment_at(object, PT_LOAD, address)) return NULL;
    /* An executable that takes the address of an imported function has a stub under its name. */
    const Elf64_Sym *symbol = NULL;
    if (!*path) dladdr1(address, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT);
    return *path || (symbol && symbol->st_shndx != SHN_UNDEF) ? address : NULL;
}

static void close_process(struct process *process) {
    for (size_t i = 0; i < process->count; i++)
        if (process->objects[i].library) dlclose(process->objects[i].library);
    free(process->objects);
    /* The program must not find the failures of these searches. */
    dlerror();
}

static void store(const struct object *object, uintptr_t *slot, uintptr_t value) {
    if (*slot == value) return;
    uintptr_t page = getpagesize(), start = (uintptr_t)slot & -page;
    /* The loader protects the whole pages of this segment once it has bound them. */
    const Elf64_Phdr *constants = segment_at(object, PT_GNU_RELRO, slot);
    bool is_protected = constants && start + page <= object->layout.dlpi_addr + constants->p_vaddr + constants->p_memsz;
    if (is_protected && mprotect((void *)start, page, PROT_READ | PROT_WRITE) != 0) return;
    *slot = value;
    if (is_protected) mprotect((void *)start, page, PROT_READ);
}

/* The value of an entry in the object's dynamic section, or zero. */
static uintptr_t tag_value(const struct object *object, Elf64_Sxword tag) {
    const Elf64_Phdr *dynamic = segment_at(object, PT_DYNAMIC, NULL);
    for (const Elf64_Dyn *it = dynamic ? (void *)(object->layout.dlpi_addr + dynamic->p_vaddr) : NULL; it && it->d_tag; it++)
        if (it->d_tag == tag) return it->d_un.d_val;
    return 0;
}

static const void *tag_table(const struct object *object, Elf64_Sxword tag) {
    uintptr_t value = tag_value(object, tag), base = object->layout.dlpi_addr;
    /* The loader has added the base, unless the section is read-only. */
    return (void *)(value && value < base ? value + base : value);
}

/* MPI_, PMPI_ and OMPI_, in either case. */
static bool is_of_mpi(const char *name) {
    return *name && (strncasecmp(name, "mpi", 3) == 0 || strncasecmp(name + 1, "mpi", 3) == 0);
}

/* Where an import should lead, or null to leave it. */
typedef void *resolver(struct process *process, const char *name, struct object *other);

static void bind_imports(struct process *process, struct object *object, resolver *resolve, struct object *other) {
    const Elf64_Sym *symbols = tag_table(object, DT_SYMTAB);
    const char *names = tag_table(object, DT_STRTAB);
    const Elf64_Sxword tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    for (int table = 0; table < 2; table++) {
        const Elf64_Rela *it = tag_table(object, tables[table][0]);
        for (size_t left = tag_value(object, tables[table][1]) / sizeof *it; left > 0; left--, it++) {
            const char *name = names + symbols[ELF64_R_SYM(it->r_info)].st_name;
            void *target = is_of_mpi(name) ? resolve(process, name, other) : NULL;
            uintptr_t *slot = (uintptr_t *)(object->layout.dlpi_addr + it->r_offset);
            if (target) store(object, slot, (uintptr_t)target + it->r_addend);
        }
    }
}

/* ---- The host ---- */

static void *in_host(struct process *process, const char *name, struct object *host) {
    /* An executable has its own copies of the host's variables, and those are the ones in use. */
    void *global = dlsym(RTLD_DEFAULT, name);
    return global ? global : dlsym(host->library, name);
}

static const char *family_of(struct object *host) {
    if (strstr(host->layout.dlpi_name, "libmpi_abi.")) return "the standard ABI";
    return dlsym(host->library, "ompi_mpi_comm_world") ? "Open MPI" : "MPICH or a derivative";
}

void bind_host(void) {
    static atomic_bool is_bound;
    if (is_bound) return;
    struct process process = open_process();
    struct object *host = process.objects, *end = host + process.count;
    /* A tool may define PMPI_Init, but has no cause to define this. */
    while (host < end && !defined_in(host, "PMPI_Get_library_version")) host++;
    if (host == end) end_job(launcher_rank(), "the program has loaded no MPI library; link it with its MPI as well");
    if (strcmp(family_of(host), FAMILY) != 0) {
        /* Some launchers end the job only for a rank that has started MPI. These calls are the same in every MPI. */
        int has_started = 0;
        ((int (*)(int *))dlsym(host->library, "PMPI_Initialized"))(&has_started);
        if (!has_started) ((int (*)(int *, char ***))dlsym(host->library, "PMPI_Init"))(NULL, NULL);
        end_job(launcher_rank(),
                "this liballhands_mpi.so was built for " FAMILY ", but the program uses %s (%s); build the layer with the "
                "program's own mpicc, or leave it out of LD_PRELOAD", family_of(host), host->layout.dlpi_name);
    }
    bind_imports(&process, process.layer, in_host, host);
    /* The layer now points into the host, so that stays open. */
    host->library = NULL;
    close_process(&process);
    is_bound = true;
}

/* ---- Profiling tools ---- */

/* A tool defines one of the layer's functions, and imports its profiling name. */
static bool is_tool(struct process *process, struct object *object) {
    const Elf64_Sym *symbols = tag_table(object, DT_SYMTAB);
    const char *names = tag_table(object, DT_STRTAB);
    /* The second word of either table bounds the imports, which GNU's leaves out of the hash and puts first. */
    const uint32_t *hash = tag_table(object, tag_value(object, DT_GNU_HASH) ? DT_GNU_HASH : DT_HASH);
    for (uint32_t i = 1; hash && i < hash[1]; i++) {
        const char *name = names + symbols[i].st_name;
        bool is_profiling = symbols[i].st_shndx == SHN_UNDEF && (*name == 'P' || *name == 'p') && is_of_mpi(name);
        if (is_profiling && defined_in(process->layer, name + 1) && defined_in(object, name + 1)) return true;
    }
    return false;
}

static void *in_layer(struct process *process, const char *name, struct object *tool) {
    /* The layer's Fortran routines call the next of their name, which must not lead back to the layer. */
    return *name == 'P' || (*name == 'p' && tool < process->layer) ? defined_in(process->layer, name + 1) : NULL;
}

static void *in_hidden_tool(struct process *process, const char *name, struct object *tool) {
    void *first = *name == 'M' ? defined_in(process->layer, name) : NULL;
    for (struct object *it = process->objects; first && it < process->layer; it++)
        if (defined_in(it, name)) return NULL;
    return first ? defined_in(tool, name) : NULL;
}

__attribute__((constructor)) static void go_beneath_tools(void) {
    /* A process without an MPI or a tool has one MPI_Init, which is the layer's. */
    bool is_alone = dlsym(RTLD_DEFAULT, "MPI_Init") == (void *)MPI_Init && !dlsym(RTLD_NEXT, "MPI_Init");
    dlerror();
    if (is_alone) return;
    struct process process = open_process();
    for (size_t i = process.count; i-- > 0;) {
        struct object *tool = &process.objects[i];
        if (tool == process.layer || !is_tool(&process, tool)) continue;
        bind_imports(&process, tool, in_layer, tool);
        for (size_t user = 0; user < process.count && tool > process.layer; user++)
            bind_imports(&process, &process.objects[user], in_hidden_tool, tool);
    }
    close_process(&process);
}
