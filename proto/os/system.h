/* system.h: what only the OS knows of errors, time and processes. Threads: any. */
#ifndef HEAPWIRE_PROTO_OS_SYSTEM_H
#define HEAPWIRE_PROTO_OS_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* A libuv error code in the words that the system's own programs use, such as "No such file or directory". */
const char *system_error_text(int code);

/* In the user's time zone. False if it is out of range. */
bool system_local_time(time_t seconds, struct tm *out);

/* How many processors this process may run on, and at least 1. */
unsigned system_count_processors(void);

/* The processor time that the calling thread has used. */
uint64_t system_thread_cpu_ns(void);

/* A number that tells a process of this machine from any other that has had its id. 0 if it has ended, also if its
 * parent has yet to hear of that, and if the OS does not tell. */
uint64_t system_process_birth(uint64_t process_id);

#endif
