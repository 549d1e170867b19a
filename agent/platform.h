/* platform.h: all that a port provides to the agent's core.
 *
 * Unless it says otherwise, any thread may call a function here, even inside an allocation hook or a signal handler. So
 * none may use the title's allocator, change errno, need much stack or be a cancellation point. */
#ifndef HEAPWIRE_AGENT_PLATFORM_H
#define HEAPWIRE_AGENT_PLATFORM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The registers from which a stack walk starts: those of a hook's caller, as they will be when the hook returns. */
struct caller {
    uintptr_t return_address, stack_pointer, frame_pointer;
};

/* Of the hook, also in a function that it inlines. */
#ifdef _MSC_VER
#define RETURN_ADDRESS() ((uintptr_t)_ReturnAddress())
#else
#define RETURN_ADDRESS() ((uintptr_t)__builtin_return_address(0))
#endif

/* What a heap call on this thread is. */
enum heap_state {
    HEAP_TITLE,
    HEAP_IN_ALLOCATOR, /* Inside the real allocator, which a hook has called, and which may be calling itself. */
    HEAP_IN_DETOUR,    /* The same under a patch. detour/layers.h can tell whether that still holds. */
    HEAP_AGENT,        /* The C library is allocating on the agent's behalf. */
};

/* A call of a patched function that is under way. */
enum { PLATFORM_OPEN_CALLS = 4 };
struct open_call {
    struct thunk_frame *frame;
    struct lane *lane;
    uint16_t allocator;
};

/* What the core keeps per thread. It starts as zeros, and stays usable through the thread's last instruction. */
struct platform_local {
    struct lane *lane;
    struct stack_tag *tag;       /* The innermost that it has pushed, or NULL. */
    unsigned left_out_tag_count; /* Pushes since then that passed a limit. */
    bool is_agent;               /* The agent's own thread. */
    bool is_failing;             /* It is recording a failed allocation. */
    volatile unsigned char heap_state;
    struct {
        unsigned mode; /* Of the capture that the rest is for. */
        uint64_t gap_bytes, random;
    } sampler;
    uint64_t arena; /* That it has made its allocator's default, or 0. */
    struct open_call open_calls[PLATFORM_OPEN_CALLS];
};

/* The inline part, for the recording path. It comes from the port's folder, which the build puts on the include path.
 *
 *   struct platform_local *platform_local(void);
 *   uint64_t platform_counter(void);     The cycle counter, read no sooner than every earlier load.
 *   uint64_t platform_counter_unordered(void);   The same without that promise, where loads keep their order.
 *   void platform_counter_fence(void);   Keeps later loads behind that read.
 *   void platform_prefetch(uintptr_t address);             Hints. Any address will do.
 *   void platform_prefetch_for_write(uintptr_t address);
 *   PLATFORM_CALLER()                    The fields of a struct caller. Use it in the exported hook itself, and finish
 *                                        the walk before that hook's stack frame is gone: no tail call.
 *   PLATFORM_HIDDEN                      For the declaration of a variable, which is then reached without a table.
 *   PLATFORM_INLINE, PLATFORM_NOINLINE, PLATFORM_COLD, PLATFORM_LIKELY(condition) */
#include <platform_inline.h>

/* Life cycle. Both may be called again and again. The first reads the settings and begins to record if they ask for it.
 * The second starts the sender, which is not safe from every place that the first is called from. */
void platform_prepare(void);
void platform_launch(void);

/* Does both with these settings, as heapwire_start() describes. */
int platform_start(const char *const *settings);

/* False in a child that has the agent's memory, or a copy of it, but no sender. */
bool platform_is_own_process(void);

/* Memory that no hook sees. When the OS has no more, it comes from emergency_take(), and is then never unmapped. */
void *platform_map(size_t size_bytes); /* Zeroed pages, or NULL. */
void platform_unmap(void *address, size_t size_bytes);
/* As platform_map(), for memory that will all be used, at random. It is in huge pages where its size and the OS allow,
 * and cannot be unmapped. */
void *platform_map_table(size_t size_bytes);
/* A hint to the same end, for new memory from platform_map(). */
void platform_prefer_huge_pages(void *address, size_t size_bytes);
/* Gives the pages' memory back. They stay readable, and may read as zero from then on. */
void platform_discard(void *pages, size_t size_bytes);
/* The same for pages that are not touched until the second call has succeeded, which also ends the OS's charge for
 * them. */
void platform_decommit(void *pages, size_t size_bytes);
bool platform_recommit(void *pages, size_t size_bytes);
bool platform_is_readable(uintptr_t address); /* Whether the 8 bytes there can be read without a fault. */

/* Time. */
uint64_t platform_now_ns(void);       /* Monotonic, and one clock for all threads. */
bool platform_counter_is_sound(void); /* Whether platform_counter() is steady and the same on all cores. */

/* Sleeps while *word is `expected`, and may return early. */
void platform_wait(atomic_uint *word, unsigned expected, uint64_t timeout_ns);
void platform_wake(atomic_uint *word); /* Wakes all. */
void platform_yield(void);             /* Lets other threads run for a moment. */

/* Threads. */
enum { PLATFORM_THREAD_NAME_BYTES = 64 };
struct platform_thread {
    uint64_t os_id;
    char name[PLATFORM_THREAD_NAME_BYTES];
    void *port_data; /* NULL at first. It is passed on when a new thread takes over the record of an ended one. */
};
void platform_thread_adopt(struct platform_thread *thread); /* Describes the calling thread. */
bool platform_thread_has_ended(const struct platform_thread *thread);
uintptr_t platform_thread_key(void); /* Tells running threads apart. Not 0. */
long platform_process_key(void); /* Changes when the caller's fellow threads vanish, as they do in a forked child. */

/* Writes a whole line to the title's stderr. False if this thread cannot reach it. */
bool platform_print(const char *line, size_t size_bytes);

/* Loaded code, for the stack walk. None of it may take a lock of the loader's: the title may hold that in one thread
 * while it waits for another thread that allocates. */
void platform_modules_init(void); /* Once, before the others. This one may call the loader. */

struct platform_module {
    uint32_t number; /* From intern_module(), or 0 for code that is left out of stacks. */
    uintptr_t load_bias;
    uintptr_t entry;             /* The program's entry point, if that may lack an unwind table. */
    const uint8_t *unwind_table; /* For platform_find_cfi(). */
};

/* The address must be on the caller's stack, which keeps its module loaded. Hold the lock of stack/lock.h. */
enum platform_lookup { PLATFORM_IN_MODULE, PLATFORM_IN_NO_MODULE, PLATFORM_OUT_OF_MEMORY };
enum platform_lookup platform_find_module(uintptr_t address, struct platform_module *out);
const uint8_t *platform_unwind_table(uint32_t module_number);

/* Reports and forgets each module that is gone. Hold the same lock. A quick check can take a module for another of the
 * same layout that has replaced it, so it is enough only if nothing was loaded since the unload. */
enum platform_check { PLATFORM_CHECK_QUICK, PLATFORM_CHECK_THOROUGH };
void platform_modules_check(enum platform_check how, void (*unloaded)(uintptr_t start, uintptr_t end));
bool platform_quick_check_is_cheap(void);

/* The loader's code, at whose heap calls the walk checks for unloads. Empty in a port that is told of every unload. */
extern uintptr_t platform_loader_start, platform_loader_end;

static inline bool platform_is_loader(uintptr_t address)
{
    return address >= platform_loader_start && address < platform_loader_end;
}

/* Tells how the caller's registers are found from the instruction at that address. Fails if the table, which may be
 * NULL, says nothing usable about it. */
struct cfi;
bool platform_find_cfi(struct cfi *cfi, const uint8_t *unwind_table, uintptr_t address);

uintptr_t platform_fiber_start(void); /* The return address of a fiber's first function. */

/* Whether a signal handler returns there, to code that no unwind table describes. If so, the second call steps from
 * that stack frame's registers to the interrupted ones. */
struct evaluator;
struct registers;
bool platform_is_signal_return(uintptr_t return_address);
bool platform_leave_signal_frame(struct evaluator *evaluator, struct registers *registers);

/* Patching code, which an agent without hooks does not do. These are called by one thread at a time, which keeps the
 * module loaded, and not from a signal handler. They may change errno. */
struct platform_code {
    uintptr_t start, end, load_bias;
    const char *path;
    const uint8_t *build_id;
    size_t build_id_bytes;
    bool is_executable;
    bool is_of_system;       /* It came with the OS, so the workstation has no more symbols for it. */
    bool is_c_library;       /* Its allocator is the system's. */
    bool has_hooks_in_front; /* Calls that reach its allocator by name are seen without a patch. */
    bool is_malloc_reported; /* Something else tells the agent of malloc and its kin, so they are left alone. */
    bool is_new;             /* None of its code has run. */
    const void *port_data;
};

/* Visits the module's functions, of which a later one wins over an earlier one of its name. A size of 0 is unknown, and
 * an address of 0 is an import. */
struct platform_symbols {
    bool has_all; /* And not just the exports. */
    uint64_t inode;
};
struct platform_symbols platform_each_symbol(const struct platform_code *module,
                                             void (*visit)(const char *name, uintptr_t address, size_t size_bytes));
/* Visits the module's constant data until that returns false, in parts that overlap by at least 64 bytes. */
void platform_each_constant(const struct platform_code *module, bool (*visit)(const char *bytes, size_t size_bytes));
bool platform_is_code(const struct platform_code *module, uintptr_t address, size_t size_bytes);

/* Writable pages within reach of all of [begin, end], or NULL. The second makes them executable instead. */
void *platform_map_near(const struct platform_code *module, uintptr_t begin, uintptr_t end, size_t reach_bytes,
                        size_t size_bytes);
bool platform_make_code(void *pages, size_t size_bytes);
bool platform_map_at(uintptr_t address,
                     size_t size_bytes); /* Writable pages just there. Both are multiples of 64 KiB. */

/* Between these two, the code in the range can be written too. */
bool platform_open_code(uintptr_t begin, uintptr_t end);
void platform_close_code(void);

/* Sees to it that no other thread is at a `from`, where none can arrive any more. It may keep threads stopped until the
 * second call, which follows in any case. Neither may call a function that could be patched. */
struct attach_move;
bool platform_move_threads(const struct attach_move *moves, size_t count);
void platform_end_moves(void);

void platform_loader_allocates(void); /* The loader has called a patched calloc(), as it does for each new module. */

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

/* The title's size beside that of the processes which it started, by which the collector tells a launcher from a
 * title. What the OS will not say is 0. It may look through other processes, so ask only if the title started some. */
struct platform_descendants {
    uint64_t peak_resident_bytes;       /* Of the title itself. */
    uint64_t child_peak_resident_bytes; /* Of the largest descendant, ended or not. */
    uint32_t running_child_count;
};

struct platform_descendants platform_descendants(void);

/* Snapshots. A function that returns text returns NULL, or why there can be no snapshot, in words that last until the
 * next call here and that go on from "no snapshot was taken, because ". */

/* A thread of the title's that waits for the snapshot, and runs none of the title's code meanwhile. */
struct platform_waiter {
    uint64_t os_id;
    uintptr_t stack_pointer;  /* The title has no use for what lies below. */
    uintptr_t thread_pointer; /* Leads to its thread-local data. */
    const uintptr_t *registers;
    size_t register_count;
};

/* For heapwire_snapshot(), on the title's thread: describes it as its caller left it, for sender_snapshot(). */
void platform_snapshot(const struct caller *caller);

/* Stops every thread but the agent's own and the waiter, which may be NULL. No call of theirs may fail for it. If this
 * succeeds, the second call follows, which returns false if one of them may have run too soon. Until then, nothing
 * that the sender calls may wait for a lock that they could hold. */
const char *platform_stop_threads(const struct platform_waiter *waiter);
bool platform_resume_threads(void);

/* While they are stopped: describes the process through snapshot/survey.h. */
const char *platform_survey(const struct platform_waiter *waiter);

/* How much of a heap block the title may be using, having asked for `size_bytes`. It may read the 8 bytes before it. */
size_t platform_usable_bytes(uintptr_t block, size_t size_bytes);

/* The one connection, which never blocks past a timeout. */
struct settings;
/* Begins to try the collector's addresses, for `timeout_ms` each. Looking its name up can take any time, and without
 * that they are those from before. Call the second until it is true, with *why as NULL or the cause of the failure. */
void platform_connect_begin(const struct settings *settings, bool looks_up_name, unsigned timeout_ms);
bool platform_connect_is_over(unsigned timeout_ms, const char **why);
ptrdiff_t platform_send(const void *bytes, size_t size_bytes, unsigned timeout_ms); /* A count, or -1 if broken. */
ptrdiff_t platform_receive(void *bytes, size_t size_bytes, unsigned timeout_ms);    /* Likewise. */
size_t platform_bytes_in_flight(void); /* Sent, but not yet at the peer. 0 if unknown. */
void platform_disconnect(void);
bool platform_peer_is_loopback(void); /* False if unknown. */

bool platform_random(void *bytes, size_t size_bytes); /* Up to 256 that are fit for a key. False if none can be had. */

#endif
