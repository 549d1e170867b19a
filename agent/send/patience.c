#include "agent/send/patience.h"

#include "agent/base/warning.h"
#include "agent/send/link.h"
#include "agent/send/sender_shared.h"

#define BUSY_COLLECTOR_NS (60 * NS_PER_S)

struct patience patience_begin(void)
{
    return (struct patience){link_progress(), platform_now_ns()};
}

static uint64_t still_for_ns(struct patience *patience)
{
    if (link_progress() != patience->progress) *patience = patience_begin();
    return platform_now_ns() - patience->progress_os_ns;
}

bool patience_has_run_out(struct patience *patience)
{
    return still_for_ns(patience) > (atomic_load(&sender_shared.is_collector_silent) ? PATIENCE_NS / 8 : PATIENCE_NS);
}

bool patience_for_goodbye_has_run_out(struct patience *patience)
{
    if (!link_keeps_capture()) return patience_has_run_out(patience);
    uint64_t limit_ns = sender_shared.settings->exit_wait_ns, heard_os_ns = link_heard_os_ns();
    if (!link_is_down() && limit_ns < PATIENCE_NS) limit_ns = PATIENCE_NS;
    uint64_t still_ns = still_for_ns(patience);
    return still_ns > limit_ns && (still_ns > BUSY_COLLECTOR_NS || platform_now_ns() - heard_os_ns > limit_ns);
}

void patience_warn_of_loss(void)
{
    const char *collector = sender_shared.settings->collector;
    char digits[WARNING_NUMBER_BYTES];
    if (sender_shared.settings->output[0]) {
        WARN("gave up on ", sender_shared.settings->output,
             ", whose disk took nothing for 2 s; the last events are lost");
        return;
    }
    if (!link_keeps_capture()) {
        WARN("gave up on the collector at ", collector, ", which took nothing for 2 s; the last events are lost");
        return;
    }
    if (atomic_exchange(&sender_shared.has_told_of_loss, true)) return;
    warning_allow_another();
    WARN("lost the collector at ", collector, " and gave up on it: the session's end and up to ",
         warning_number(digits, link_undelivered_events()),
         " events were not delivered; set HEAPWIRE_EXIT_WAIT to wait longer");
}
