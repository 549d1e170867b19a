/* sender.h: the agent's one thread. It keeps the connection up, obeys the collector and runs the captures. */
#ifndef HEAPWIRE_AGENT_SEND_SENDER_H
#define HEAPWIRE_AGENT_SEND_SENDER_H

#include "agent/platform.h"
#include "agent/send/capture.h"

struct sender_setup {
    const struct settings *settings; /* Must last. */
    unsigned possible_kinds;         /* Those that this build of the agent can see. */
    bool late;                       /* The title has run for a while. */
    bool forked;                  /* A forked child, which gets a session only if it does not go straight on to exec. */
    void (*between_rounds)(void); /* A chore of the port's for the sender's thread, or NULL. */

    /* A launcher has attached. There is one capture, which begins once it is prepared. */
    bool is_attached;

    /* Patches what a capture with these hooks needs, when the link is open. Returns whether all hooks are set. All
     * three are NULL in an agent that patches nothing. */
    bool (*prepare)(const char *hooks);
    void (*ask_again)(void); /* Puts the questions about modules that could not be asked when those were loaded. */
    capture_reporter *report;
};

/* Begins to record, if the settings ask for it. It makes no thread and uses no allocator. The port then gives
 * sender_run() a thread of its own, which no signal and no hook reaches. */
void sender_init(struct sender_setup setup);
void sender_run(void);

/* For the sender's thread, if a launcher has attached. sender_run() returns for good once it is over. */
void sender_stop(void);
uint64_t sender_session_id(void); /* 0 until the collector has told it. */
bool sender_is_over(void);
bool sender_has_stopped(void); /* It is over, and not for a failure. */

/* Waits for the answer, which lasts until the next question, or gives NULL. For any thread to which
 * questions_are_taken() says yes, but not in a signal handler. */
const Heapwire__FoundFunctions *sender_ask(Heapwire__FindFunctions *question);

/* While that is on, sender_run() returns as soon as it is between two messages, and another thread may then call it to
 * go on. */
void sender_ask_to_leave(bool is_asked);

/* In place of going on: ends the session with a notice, whose text must last, and closes the connection. */
void sender_end_confined(const char *notice);

/* For a thread that does the sender's work before sender_run() has begun, or after it was ended in platform_wait(). The
 * first makes one attempt unless the link is open, and returns whether it is. The second does one round. */
bool sender_connect(void);
void sender_serve_once(void);
void sender_give_up(void); /* For such a thread, if the link is not open and it cannot connect. */

/* The rest is for the title's threads, also in signal handlers. */

/* Waits a short while at most for the session to exist, so that the title, or a script that it runs, can ask for it at
 * once, and one that is killed early has a session. */
void sender_await_start(void);

enum { SENDER_UNKNOWN_CODE = -1 };
enum ending { ENDING_EXIT, ENDING_SIGNAL, ENDING_EXEC, ENDING_CRASH };

/* Delivers everything with a goodbye, and gives up as patience.h says. `value` is the exit code, the
 * signal or the exception's code. Returns whether the collector has answered. */
bool sender_finish(enum ending ending, int64_t value);

/* Returns once the events so far have been sent, or cannot be, or after 2 s without progress. One thread at a time may
 * call it. */
void sender_flush(void);

/* Returns once a snapshot has been taken and delivered, or cannot be. One at the exit is taken only if the settings ask
 * for it, and is delivered with the goodbye. */
enum snapshot_cause { SNAPSHOT_BY_TITLE, SNAPSHOT_AT_EXIT };
void sender_snapshot(const struct platform_waiter *waiter, enum snapshot_cause cause);

void sender_interrupt(void); /* Ends the sender's sleep. */

/* Takes back that goodbye after a delay, if the process is still there. */
void sender_resume(uint64_t delay_ns);

void sender_count_unrecorded_children(int change);

#endif
