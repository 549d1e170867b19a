/* platform.h: what a port provides to the agent's core.
 *
 * Unless it says otherwise, any thread may call a function here, even inside an allocation hook or a signal handler. So
 * none may use the title's allocator, change errno, need much stack or be a cancellation point. */
#ifndef HEAPWIRE_AGENT_PLATFORM_H
#define HEAPWIRE_AGENT_PLATFORM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The arguments of stack_capture(): `(struct caller){STACK_CALLER()}`, in the exported function itself. */
struct caller {
    uintptr_t return_address, stack_pointer, frame_pointer;
};

/* What the core keeps per thread. It starts as zeros, and stays usable through the thread's last instruction. */
struct platform_local {
    struct lane *lane;
    struct stack_tag *tag;       /* The innermost that it has pushed, or NULL. */
    unsigned left_out_tag_count; /* Pushes since then that passed a limit. */
    bool is_agent;               /* The agent's own thread. */
    bool is_failing;             /* It is recording a failed allocation. */
};

/* The port's inline part, for the recording path:
 *
 *   struct platform_local *platform_local(void);
 *   uint64_t platform_counter(void);     The cycle counter, read no sooner than every earlier load.
 *   void platform_counter_fence(void);   Keeps later loads behind that read.
 *   void platform_prefetch_for_write(uintptr_t address);   A hint. Any address will do.
 *   PLATFORM_INLINE, PLATFORM_NOINLINE, PLATFORM_COLD, PLATFORM_LIKELY(condition) */
#ifdef _WIN32
#include "agent/windows/inline.h"
#else
#include "agent/linux/inline.h"
#endif

/* Life cycle. Both may be called again and again. The first reads the settings and begins to record if they ask for it.
 * The second starts the sender, which is not safe from every place that the first is called from. */
void platform_prepare(void);
void platform_launch(void);

/* Does both with these settings, as heapwire_start() describes. */
int platform_start(const char *const *settings);

/* False in a child that has the agent's memory, or a copy of it, but no sender. */
bool platform_is_own_process(void);

/* Memory that no hook sees. When the OS has no more, it comes from reserve_take(), and is then never unmapped. */
void *platform_map(size_t size_bytes); /* Zeroed pages, or NULL. */
void platform_unmap(void *address, size_t size_bytes);

/* Time. */
uint64_t platform_now_ns(void);       /* Monotonic, and one clock for all threads. */
bool platform_counter_is_sound(void); /* Whether platform_counter() is steady and the same on all cores. */

/* Sleeps while *word is `expected`, and may return early. */
void platform_wait(atomic_uint *word, unsigned expected, uint64_t timeout_ns);
void platform_wake(atomic_uint *word); /* Wakes all. */

/* Threads. */
enum { PLATFORM_THREAD_NAME_BYTES = 64 };
struct platform_thread {
    uint64_t os_id;
    char name[PLATFORM_THREAD_NAME_BYTES];
    void *port_data; /* NULL at first. It is passed on when a new thread takes over the record of an ended one. */
};
void platform_thread_adopt(struct platform_thread *thread); /* Describes the calling thread. */
bool platform_thread_has_ended(const struct platform_thread *thread);

/* Writes a whole line to the title's stderr. False if this thread cannot reach it. */
bool platform_print(const char *line, size_t size_bytes);

/* The rest is for the sender's thread alone. */

enum { PLATFORM_MAX_ARGUMENTS = 256 };
struct platform_process {
    const char *path, *host, *os, *architecture;
    const char *started_as; /* The name that it was started by, as of a link. NULL if that is the file's own. */
    const char *arguments[PLATFORM_MAX_ARGUMENTS]; /* No more than 16 KiB in all. */
    size_t argument_count;
    uint64_t id;
    uint32_t page_bytes;
    bool has_other_malloc; /* As in the protocol's Process. */
};
const struct platform_process *platform_process(void);

/* What the whole process uses, or false if the OS will not say. Also called before there is a sender. */
struct platform_memory {
    uint64_t resident_bytes, private_bytes;
    uint64_t static_bytes; /* As in MemorySample. A port may leave it alone. */
};
bool platform_memory(struct platform_memory *out);

/* The one connection, which never blocks past a timeout. */
const char *platform_connect(const char *host, uint16_t port, unsigned timeout_ms); /* NULL, or why it failed. */
ptrdiff_t platform_send(const void *bytes, size_t size_bytes, unsigned timeout_ms); /* A count, or -1 if broken. */
ptrdiff_t platform_receive(void *bytes, size_t size_bytes, unsigned timeout_ms);    /* Likewise. */
size_t platform_bytes_in_flight(void); /* Sent, but not yet at the peer. 0 if unknown. */
void platform_disconnect(void);

#endif
