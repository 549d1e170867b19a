#include "agent/send/goodbye.h"

#include "agent/send/link.h"
#include "agent/send/sender_shared.h"

static struct last {
    bool stands;
    uint64_t message_count; /* With the goodbye. */
    uint64_t delivered_os_ns;
    unsigned unanswered_count;
} last;

static void say(Heapwire__Goodbye *goodbye)
{
    goodbye->unrecorded_child_count = atomic_load(&sender_shared.unrecorded_child_count);
    capture_say_goodbye(goodbye);
    last = (struct last){true, link_message_count(), 0, last.unanswered_count + 1};
}

void goodbye_say_plainly(Heapwire__Goodbye__Cause cause)
{
    Heapwire__Goodbye goodbye = HEAPWIRE__GOODBYE__INIT;
    goodbye.cause = cause;
    say(&goodbye);
}

void goodbye_say_as_asked(void)
{
    Heapwire__Goodbye goodbye = HEAPWIRE__GOODBYE__INIT;
    Heapwire__ExitStatus status = HEAPWIRE__EXIT_STATUS__INIT;
    if (sender_shared.ending == ENDING_EXIT || sender_shared.ending == ENDING_CRASH) {
        goodbye.cause = sender_shared.ending == ENDING_EXIT ? HEAPWIRE__GOODBYE__CAUSE__CAUSE_EXIT
                                                            : HEAPWIRE__GOODBYE__CAUSE__CAUSE_CRASH;
        status.how_case = HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE;
        status.exit_code = sender_shared.ending_value;
    } else if (sender_shared.ending == ENDING_SIGNAL) {
        goodbye.cause = HEAPWIRE__GOODBYE__CAUSE__CAUSE_SIGNAL;
        status.how_case = HEAPWIRE__EXIT_STATUS__HOW_SIGNAL;
        status.signal = (uint32_t)sender_shared.ending_value;
    } else {
        goodbye.cause = HEAPWIRE__GOODBYE__CAUSE__CAUSE_EXEC;
    }
    if (sender_shared.ending != ENDING_EXEC && sender_shared.ending_value != SENDER_UNKNOWN_CODE)
        goodbye.status = &status;

    /* From here on, the request is either this one or has been withdrawn. */
    unsigned expected = FINISH_ASKED;
    if (atomic_compare_exchange_strong(&sender_shared.finish, &expected, FINISH_TAKEN)) say(&goodbye);
}

void goodbye_settle(void)
{
    unsigned expected = FINISH_TAKEN;
    atomic_compare_exchange_strong(&sender_shared.finish, &expected, FINISH_DONE);
    platform_wake(&sender_shared.finish);
}

void goodbye_take_back(void)
{
    last.stands = false;
    capture_take_back_goodbye();
}

void goodbye_forget(void)
{
    last = (struct last){0};
}

void goodbye_note_receipt(void)
{
    if (last.unanswered_count) last.unanswered_count--;
}

bool goodbye_stands(void)
{
    return last.stands;
}

/* A receipt can be lost with its connection, but a commit is repeated. */
bool goodbye_is_delivered(void)
{
    if (!last.stands) return false;
    bool has_arrived = link_keeps_capture() ? link_has_delivered(last.message_count) : !last.unanswered_count;
    if (has_arrived && !last.delivered_os_ns) last.delivered_os_ns = platform_now_ns();
    return last.delivered_os_ns != 0;
}

uint64_t goodbye_age_ns(void)
{
    return goodbye_is_delivered() ? platform_now_ns() - last.delivered_os_ns : 0;
}
