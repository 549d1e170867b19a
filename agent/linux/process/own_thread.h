/* own_thread.h: a thread of the agent's, which can end and be started again. Call these in an agent scope, so that it
 * is born with every signal blocked. */
#ifndef HEAPWIRE_AGENT_LINUX_PROCESS_OWN_THREAD_H
#define HEAPWIRE_AGENT_LINUX_PROCESS_OWN_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts as zeros. */
struct own_thread {
    pthread_t handle;
    uint64_t os_id; /* 0 unless it has been started and not yet joined. */
    void *stack;
    size_t stack_bytes;
};

/* Returns NULL, or why it could not. The thread gets the caller's credentials, namespaces and filters. */
const char *own_thread_start(struct own_thread *thread, void *(*run)(void *));

void own_thread_join(struct own_thread *thread); /* Waits until the kernel no longer counts it. */

#endif
