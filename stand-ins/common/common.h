/* What the stand-ins share: state that all processes of a test see, and a way to move data between them.
 *
 * A test makes an empty folder and names it in STAND_IN_FOLDER. The processes that share it are on one network. */
#ifndef STAND_IN_COMMON_H
#define STAND_IN_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Maps the file of this name, which starts as zeros. It is sparse, so untouched bytes are free. Call it once. */
void *shared_state(const char *name, size_t bytes);

/* One lock guards all of that state. It is not recursive, and a holder's death releases it. */
void lock_state(void);
void unlock_state(void);

/* Moves bytes as a NIC does, without the help of the other process. One of the two is the caller. Returns false if
 * the other has ended, or if either range is not mapped. */
bool copy_between(pid_t to, uint64_t to_address, pid_t from, uint64_t from_address, size_t bytes);

/* Whether the process exists and has not ended. */
bool is_alive(pid_t process);

/* Says which rule the caller of the library has broken, on stderr and in the log, and aborts. */
_Noreturn void broken(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Adds a line to the file `log`, for the test to read. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A number from the environment. */
long setting(const char *name, long otherwise);

/* Seconds on a clock that all processes share. */
double now(void);

#endif
