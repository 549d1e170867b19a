#include "agent/send/redial.h"

#include "agent/base/clock.h"
#include "agent/send/backlog.h"

#define IDLE_PAUSE_NS (500 * NS_PER_MS) /* With no capture to resume. */
#define MIN_PAUSE_NS (50 * NS_PER_MS)
#define MAX_PAUSE_NS (2 * NS_PER_S)
#define MAX_URGENT_PAUSE_NS (200 * NS_PER_MS)
#define SOUND_NS NS_PER_S /* A connection that has lasted so long has ended the outage. */
#define LOOKUP_NS                                                                                                      \
    (30 * NS_PER_S) /* How long a name server can keep the sender, and how often it is given the chance. */
enum { SLOT_BYTES = 32 };

static struct pace {
    uint64_t lane_bytes;
    uint64_t outage_os_ns, failed_os_ns, opened_os_ns;
    uint64_t counted_os_ns, counted_events;
} pace;

void redial_init(uint64_t lane_bytes)
{
    pace = (struct pace){.lane_bytes = lane_bytes, .outage_os_ns = platform_now_ns()};
}

static void begin_count(void)
{
    pace.counted_os_ns = platform_now_ns();
    pace.counted_events = backlog_tallies()->added.event_count;
}

void redial_note_break(void)
{
    uint64_t now_ns = platform_now_ns();
    bool is_new_outage = now_ns - pace.opened_os_ns > SOUND_NS;
    if (is_new_outage) pace.outage_os_ns = now_ns;
    pace.failed_os_ns = is_new_outage && link_keeps_capture() ? 0 : now_ns;
    begin_count();
}

uint64_t redial_outage_ns(void)
{
    return platform_now_ns() - pace.outage_os_ns;
}

static uint64_t pause_ns(bool is_urgent)
{
    if (!link_takes_messages()) return IDLE_PAUSE_NS;
    uint64_t pause = MIN_PAUSE_NS + redial_outage_ns() / 8, max_ns = is_urgent ? MAX_URGENT_PAUSE_NS : MAX_PAUSE_NS;
    return pause < max_ns ? pause : max_ns;
}

/* The collector's address may have changed. But nothing empties the lanes during a lookup, and the name server is
 * likely to be out of reach too. So that has to wait until the lanes would last, or events are being dropped anyway. */
static bool may_look_up_name(bool is_urgent)
{
    if (!link_keeps_capture()) return true;
    if (is_urgent || platform_now_ns() - pace.counted_os_ns < LOOKUP_NS) return false;
    uint64_t event_count = backlog_tallies()->added.event_count - pace.counted_events;
    begin_count();
    return link_room() != LINK_HAS_ROOM || event_count * SLOT_BYTES < pace.lane_bytes / 4;
}

enum link_result redial(unsigned timeout_ms, bool is_urgent, const char **why)
{
    if (!link_is_opening()) {
        if (pace.failed_os_ns && platform_now_ns() - pace.failed_os_ns < pause_ns(is_urgent)) return LINK_PENDING;
        link_begin_opening(may_look_up_name(is_urgent));
    }
    enum link_result result = link_go_on_opening(timeout_ms, why);
    if (result != LINK_PENDING) *(link_is_open() ? &pace.opened_os_ns : &pace.failed_os_ns) = platform_now_ns();
    return result;
}
