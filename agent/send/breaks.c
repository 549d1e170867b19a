#include "agent/send/breaks.h"

#include "agent/base/warning.h"
#include "agent/send/encode.h"
#include "agent/send/goodbye.h"
#include "agent/send/questions.h"
#include "agent/send/redial.h"
#include "agent/send/sender_shared.h"
#include "agent/send/sender_state.h"

#define LONG_OUTAGE_NS (10 * NS_PER_S) /* A shorter one is not worth a line on the title's stderr. */
enum { MAX_EARLY_BREAKS = 5 };

static const char *what_follows(void)
{
    return sender_state.setup.is_attached ? "" : "; the title runs on while the agent retries";
}

/* The session cannot go on. Unless the capture was to end, a new one continues it when the link is open. */
static void lose_capture(void)
{
    if (sender_state.stop_asked) sender_state.kinds = 0;
    if (sender_state.setup.is_attached) link_close();
    sender_state.is_over = sender_state.setup.is_attached;
    sender_end_capture();
    sender_report_started();
}

/* A capture that began with the process is exact only if it is not begun again, so it outlasts a few breaks. */
static bool outlasts_early_break(void)
{
    return sender_state.kinds && !sender_state.is_announced && link_takes_messages() &&
           !sender_state.setup.is_attached && ++sender_state.early_break_count <= MAX_EARLY_BREAKS;
}

static void note_break(void)
{
    sender_obey_commands(0);
    sender_state.is_connected = false;
    redial_note_break();
    questions_note_break();
    if (sender_state.is_closing && goodbye_is_delivered()) sender_end_closing(true);
    if (sender_state.is_over || link_keeps_capture() || outlasts_early_break()) return;
    if (goodbye_is_delivered()) goodbye_settle();
    if ((sender_state.kinds || sender_state.setup.is_attached) && atomic_load(&sender_shared.finish) != FINISH_DONE)
        WARN("lost the collector at ", sender_state.setup.settings->collector, what_follows());
    lose_capture();
}

static void note_failed_attempt(enum link_result result, const char *why)
{
    const char *collector = sender_state.setup.settings->collector;
    if (link_keeps_capture()) {
        if (sender_state.setup.is_attached || (result != LINK_REFUSED && redial_outage_ns() < LONG_OUTAGE_NS)) return;
        if (sender_state.has_told_of_outage) return;
        sender_state.has_told_of_outage = true;
        if (WARN("lost the collector at ", collector, " (", why, "); the agent keeps the events and retries"))
            warning_allow_another();
        return;
    }
    if (result == LINK_BROKEN && outlasts_early_break()) return;
    sender_state.is_hopeless = result == LINK_REFUSED;
    if (sender_state.is_hopeless)
        WARN("not recording: the collector at ", collector, " refused the agent: ", why);
    else
        WARN("no collector at ", collector, " (", why, ")", what_follows());
    lose_capture();
}

void breaks_tend(void)
{
    if (sender_state.is_connected && !link_is_open()) note_break();
    bool is_urgent =
        atomic_load(&sender_shared.exit_awaits_link) ||
        (goodbye_stands() && (sender_state.kinds || sender_state.setup.is_attached)); /* Somebody waits for it. */
    link_be_impatient(is_urgent);
    /* After a goodbye, the end of the connection is the end of the session. */
    if (link_is_open() || sender_state.is_hopeless || sender_state.is_over || goodbye_is_delivered()) return;
    if (!sender_state.can_encode && !(sender_state.can_encode = encode_init())) {
        WARN("not recording: out of memory");
        sender_state.is_hopeless = true;
        lose_capture();
        return;
    }
    const char *why;
    enum link_result result = redial(link_takes_messages() ? LINK_POLL_MS : BUSY_POLL_MS, is_urgent, &why);
    sender_state.is_connected = link_is_open();
    if (result == LINK_RESUMED && link_session_id()) sender_note_session(link_session_id());
    if (result == LINK_NOT_RESUMED) {
        char digits[WARNING_NUMBER_BYTES];
        WARN("the collector at ", sender_state.setup.settings->collector, " did not resume the session (", why,
             "), so up to ", warning_number(digits, link_undelivered_events()), " events are lost");
        lose_capture();
    }
    if (result != LINK_PENDING && !sender_state.is_connected) note_failed_attempt(result, why);
    if (sender_state.is_connected && !sender_state.kinds) sender_report_started();
}
