/* port.h: what the files of the Windows port share. */
#ifndef HEAPWIRE_AGENT_WINDOWS_PORT_H
#define HEAPWIRE_AGENT_WINDOWS_PORT_H

#include "agent/platform.h"
#include "agent/settings.h"
#include "agent/windows/nt.h"

/* facts.c */
void windows_note_process(void);
const char *windows_program_name(void);
const char *const *windows_environment(void); /* The HEAPWIRE_ variables as they are now, until the next call. */

/* threads.c */
void windows_name_thread(DWORD id, const char *name); /* As the exception that debuggers know does. */
void windows_forget_thread_name(void);                /* When the calling thread ends. */

/* children.c */
extern bool windows_children_record; /* Those that hold the agent have sessions of their own. */
void windows_watch_children(void);   /* The sender calls it in each round. */

/* exceptions.c */
void windows_watch_exceptions(void);

/* failures.c: the sender calls it after each round's sending. */
void windows_note_round(void);

/* socket.c */
struct handover;
void windows_note_collector(const char *host, const struct handover *handover); /* That may be NULL. */
bool windows_knows_collectors_address(void); /* Looking a name up can wait for new threads. */
bool windows_has_tried_to_connect(void);
/* Waits until no read or write is under way, which the end of the calling thread would cut short. */
void windows_settle_socket(void);

/* stand_in.c */
void windows_prepare_stand_in(const struct settings *settings, bool is_with_process);
void windows_sender_begins(void);
bool windows_sender_runs(void);
bool windows_keep_sender_from_beginning(void); /* False if it has begun. */
bool windows_is_starting(void);                /* The program's own DLLs initialise, and this thread can stand in. */
bool windows_await_sender(void);               /* False if the loader's lock keeps every thread from sending. */
void windows_warn_of_held_up_sender(void);
/* Does the sender's work in place of a platform_wait(). False if that is not this thread's to do. */
bool windows_stand_in(atomic_uint *word, unsigned expected);

/* endings.c */
void windows_guard_endings(void);
void windows_expect_abort(void);
void windows_expect_crash(DWORD code); /* Delivers what there is, for a process that may be about to die. */
void windows_finish_unloading(void);   /* From DllMain, as the process ends. */

/* ExitProcess() has ended all other threads, the sender too, and is running the DLLs' destructors. */
static inline bool windows_is_alone(void)
{
    return nt.RtlDllShutdownInProgress();
}

/* ExitProcess() may have ended a thread that held the lock. */
static inline void windows_lock(SRWLOCK *lock)
{
    if (!windows_is_alone()) AcquireSRWLockExclusive(lock);
}

static inline void windows_unlock(SRWLOCK *lock)
{
    if (!windows_is_alone()) ReleaseSRWLockExclusive(lock);
}

/* The sender calls these around each of its sleeps, in which the whole of its state is sound. */
void windows_sender_rests(void);
void windows_sender_wakes(void);

/* Ends the process if all of the title's threads have ended. The sender calls it several times a second. */
void windows_keep_process_mortal(void);

/* Does a round of the sender's work on the thread that is alone. */
void windows_serve_alone(void);

#endif
