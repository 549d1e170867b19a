/* linux.h: what the files of the Linux port share. */
#ifndef HEAPWIRE_AGENT_LINUX_LINUX_H
#define HEAPWIRE_AGENT_LINUX_LINUX_H

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "agent/platform.h"
#include "agent/settings.h"

#define LINUX_EXPORT __attribute__((visibility("default")))

#define LINUX_FIRST_CONSTRUCTOR 101 /* A priority. Those below it are the compiler's. */

/* Gives a negated errno value on failure, and leaves errno alone. */
#define QUIET_SYSCALL(...)                                                                                             \
    __extension__({                                                                                                    \
        int saved_errno_ = errno;                                                                                      \
        long result_ = syscall(__VA_ARGS__);                                                                           \
        if (result_ == -1) result_ = -errno;                                                                           \
        errno = saved_errno_;                                                                                          \
        result_;                                                                                                       \
    })

/* What a heap call on this thread is. */
enum heap_state {
    HEAP_TITLE,
    HEAP_IN_ALLOCATOR, /* Inside the real allocator, which may be calling itself. */
    HEAP_AGENT,        /* The C library is allocating on the agent's behalf. */
};
extern LINUX_THREAD_LOCAL volatile unsigned char linux_heap_state;

/* Between these two, the thread's heap calls are the agent's, no signal arrives, and errno may be changed. */
struct linux_errand {
    sigset_t signals;
    int saved_errno;
    unsigned char heap_state;
    bool has_blocked;
};
void linux_errand_begin(struct linux_errand *errand);
void linux_errand_end(const struct linux_errand *errand);

/* family.c */
void linux_note_unrecorded_child(void);
void linux_watch_family(void); /* For the sender's thread, every round. */

/* platform.c */
void linux_note_process(void); /* At the start, and in a forked child that records. */
const char *linux_program_name(void);
bool linux_program_is(const char *name);
uint64_t linux_thread_id(pthread_t thread);
bool linux_is_own_signal_stack(const void *base);
bool linux_pages_are_mapped(void *address, size_t size_bytes);
void linux_keep_clock_steady(uint64_t before_ns); /* After a change of time namespace, with the time before it. */
size_t linux_read_file(const char *path, char *text, size_t capacity); /* Terminates it, and returns its length. */
uint64_t linux_status_number(const char *status, const char *label);   /* 0 if the text has no such line. */

/* connection.c. Call these before there is a sender. */
void linux_note_home_network(const char *name); /* The launcher's namespace, as /proc names it, or NULL. */
void linux_inherit_connection(const struct settings *settings); /* With NULL, closes what the program before left. */
void linux_look_up_collector_once(const struct settings *settings); /* Now, so that the sender never allocates. */

/* needs.c: whether the title's seccomp filters would kill or cripple the agent of a program that it starts. */
bool linux_filter_bars_agent(void);

/* confine.c: pass the socket on, if the next program could not make one. Call the first after the goodbye. */
void linux_before_exec(void);
void linux_after_failed_exec(void);

/* process.c */
const struct settings *linux_settings(void); /* NULL unless they name a collector. */
bool linux_is_recording(void);               /* This process has a sender, with or without a capture. */
const char **linux_first_environment(void);  /* The list that the kernel made. */
const char *const *linux_environment(void);  /* The one to take settings from, or NULL. */
void linux_stop_recording(void);             /* Once the sender has ended for good. */
/* False in a child of vfork(), which must change nothing. One of a bare clone() stops acting as its parent. */
bool linux_settle_into_child(void);
void linux_finish_exit(int status);
void linux_count_children(int change);

/* keeper.c: ends the process when its main thread has left by pthread_exit() and only the sender remains. */
void linux_watch_main_thread(void);
bool linux_start_keeper(void); /* Once the sender runs, with its lock. False if one is needed and cannot start. */
void linux_stop_keeper(void);
unsigned linux_thread_count(void); /* 0 without /proc. */

/* signals.c: stands in for the default action of fatal signals, to deliver the last events first. */
void linux_guard_signals(void);
void linux_unguard_signals(void);                                 /* For good. */
void linux_guard_signal(int number);                              /* After the title has set its action. */
void linux_disguise_action(int number, struct sigaction *action); /* Gives the title's own in place of the agent's. */

/* shared.c for libheapwire.so, which has the hooks, or static.c for libheapwire.a, which has none. */
extern const unsigned linux_variant_kinds;
bool linux_variant_is_ready(void); /* False while it is too early in the process to begin. */
bool linux_variant_defers(void);   /* True if another copy of the agent takes over. */
void linux_variant_configure(const char *const *environment);
void linux_variant_begin(const struct settings *settings); /* This process records. */
void linux_variant_before_sender(void);
void linux_variant_launch(void);
bool linux_variant_hooks_other_malloc(void);

#endif
