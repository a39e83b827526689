#define _GNU_SOURCE
#include "common.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

struct header {
    _Alignas(128) pthread_mutex_t lock;
    bool is_ready;
};

static struct header *header;

static int open_in_folder(const char *name, int flags) {
    const char *folder = getenv("STAND_IN_FOLDER");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder ? folder : "", name);
    int file = folder ? open(path, flags | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file < 0) {
        fprintf(stderr, "stand-in: STAND_IN_FOLDER must name a writable folder\n");
        abort();
    }
    return file;
}

void *shared_state(const char *name, size_t bytes) {
    int file = open_in_folder(name, O_RDWR);
    bytes += sizeof *header;
    if (flock(file, LOCK_EX) || ftruncate(file, (off_t)bytes) ||
        (header = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED) {
        perror("stand-in: cannot map the shared state");
        abort();
    }
    if (!header->is_ready) {
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&header->lock, &kind);
        header->is_ready = true;
    }
    /* The mapping keeps the file open, so closing alone would not unlock it. */
    flock(file, LOCK_UN);
    close(file);
    /* Under Yama, the ranks that the launcher started may then reach each other's memory. */
    prctl(PR_SET_PTRACER, getppid());
    return header + 1;
}

void lock_state(void) {
    if (pthread_mutex_lock(&header->lock) == EOWNERDEAD) pthread_mutex_consistent(&header->lock);
}

void unlock_state(void) { pthread_mutex_unlock(&header->lock); }

bool copy_between(pid_t to, uint64_t to_address, pid_t from, uint64_t from_address, size_t bytes) {
    struct iovec target = {(void *)(uintptr_t)to_address, bytes}, source = {(void *)(uintptr_t)from_address, bytes};
    ssize_t moved = from == getpid() ? process_vm_writev(to, &source, 1, &target, 1, 0)
                                     : process_vm_readv(from, &target, 1, &source, 1, 0);
    if (moved < 0 && (errno == EPERM || errno == ENOSYS) && is_alive(to) && is_alive(from)) {
        perror("stand-in: this system keeps processes from reaching each other's memory");
        abort();
    }
    return moved == (ssize_t)bytes;
}

bool is_alive(pid_t process) {
    char path[64], pages[2] = "0";
    /* A process that has ended has no pages, even while its parent has not yet waited for it. */
    snprintf(path, sizeof path, "/proc/%d/statm", (int)process);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return errno != ENOENT && errno != ESRCH;
    bool has_pages = read(file, pages, 1) == 1 && pages[0] != '0';
    close(file);
    return has_pages;
}

void note(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    int file = open_in_folder("log", O_WRONLY | O_APPEND);
    dprintf(file, "%s\n", line);
    close(file);
}

void broken(const char *format, ...) {
    char rule[900];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rule, sizeof rule, format, arguments);
    va_end(arguments);
    fprintf(stderr, "stand-in: broken rule: %s\n", rule);
    note("broken rule: %s", rule);
    abort();
}

long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 0) : otherwise;
}

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}
