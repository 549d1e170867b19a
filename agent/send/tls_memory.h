/* tls_memory.h: the memory of the agent's one TLS client, which must not come from the title's allocator. It defines
 * tls_calloc() and tls_free(). For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_TLS_MEMORY_H
#define HEAPWIRE_AGENT_SEND_TLS_MEMORY_H

/* Wipes and frees every block without looking at any, since a fork may have caught the library at work. */
void tls_memory_reset(void);

#endif
