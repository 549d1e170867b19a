/* linux.h: what the files of the Linux port share. */
#ifndef HEAPWIRE_AGENT_LINUX_LINUX_H
#define HEAPWIRE_AGENT_LINUX_LINUX_H

#include <signal.h>

#include "agent/platform.h"
#include "agent/settings.h"

#define LINUX_EXPORT __attribute__((visibility("default")))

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
};
void linux_errand_begin(struct linux_errand *errand);
void linux_errand_end(const struct linux_errand *errand);

/* platform.c */
void linux_note_process(void); /* At the start, and in a forked child that records. */
const char *linux_program_name(void);
bool linux_program_is(const char *name);
uint64_t linux_thread_id(pthread_t thread);
bool linux_is_own_signal_stack(const void *base);
bool linux_pages_are_mapped(void *address, size_t size_bytes);
size_t linux_read_file(const char *path, char *text, size_t capacity); /* Terminates it, and returns its length. */
uint64_t linux_status_number(const char *status, const char *label);   /* 0 if the text has no such line. */

/* socket.c */
void linux_isolate_descriptors(void); /* For the sender's thread. */
bool linux_descriptors_are_isolated(void);
void linux_forget_socket(void); /* For a forked child. */

/* process.c */
const struct settings *linux_settings(void); /* NULL unless they name a collector. */
bool linux_is_recording(void);               /* This process has a sender, with or without a capture. */
void linux_finish_exit(int status);
void linux_count_children(int change);

/* keeper.c: ends the process when its main thread has left by pthread_exit() and only the sender remains. */
void linux_watch_main_thread(void);
void linux_keep_process_mortal(void); /* Call once the sender runs. */

/* signals.c: stands in for the default action of fatal signals, to deliver the last events first. */
void linux_guard_signals(void);
void linux_guard_signal(int number);                              /* After the title has set its action. */
void linux_disguise_action(int number, struct sigaction *action); /* Gives the title's own in place of the agent's. */

/* shared.c for libheapwire.so, which has the hooks, or static.c for libheapwire.a, which has none. */
extern const unsigned linux_variant_kinds;
bool linux_variant_defers(void); /* True if another copy of the agent takes over. */
void linux_variant_configure(const char *const *environment);
void linux_variant_begin(const struct settings *settings); /* This process records. */
void linux_variant_launch(void);

#endif
