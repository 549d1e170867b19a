/* system.h: two facts that only the OS has. Threads: any. */
#ifndef HEAPWIRE_PROTO_OS_SYSTEM_H
#define HEAPWIRE_PROTO_OS_SYSTEM_H

#include <stdint.h>

/* A libuv error code in the words that the system's own programs use, such as "No such file or directory". */
const char *system_error_text(int code);

/* The processor time that the calling thread has used. */
uint64_t system_thread_cpu_ns(void);

#endif
