#include "agent/send/capture.h"

#include "agent/base/warning.h"
#include "agent/file/file_link.h"
#include "agent/platform.h"
#include "agent/record/reallocs.h"
#include "agent/record/record.h"
#include "agent/send/definitions.h"
#include "agent/send/drain.h"
#include "agent/send/link.h"
#include "agent/send/memory_samples.h"
#include "proto/wire/end_cause.h"

#define COUNTER_CHECK_NS NS_PER_S
#define GAP_REPORT_NS NS_PER_S
#define OUTAGE_ROUND_NS NS_PER_S

static struct {
    unsigned kinds; /* 0 if there is no capture. */
    struct timeline line;
    uint64_t last_ticks, counter_checked_os_ns, gap_sent_os_ns, drained_os_ns;
    unsigned sent_notice_count;
    bool is_announced, has_overflowed, is_gap_open;
    capture_reporter *report;
} capture;

void capture_begin(unsigned kinds, capture_reporter *report)
{
    struct clock_reading now = clock_now();
    struct loss stale;
    drain_discard();
    buffer_take_loss(&stale);
    capture.kinds = kinds;
    capture.report = report;
    capture.line = timeline_begin(now);
    capture.last_ticks = now.ticks;
    capture.counter_checked_os_ns = capture.gap_sent_os_ns = now.os_ns;
    capture.sent_notice_count = 0;
    capture.is_announced = capture.has_overflowed = capture.is_gap_open = false;
    definitions_restart();
    memory_samples_take(0);
    record_switch(kinds);
}

bool capture_has(unsigned kinds)
{
    return capture.kinds & kinds;
}

static void let_report(enum capture_moment moment)
{
    if (capture.report) capture.report(moment);
}

void capture_send_notice(const char *text, bool calls_unseen)
{
    Heapwire__Notice notice = HEAPWIRE__NOTICE__INIT;
    notice.text = link_text(text);
    notice.calls_unseen = calls_unseen;
    LINK_SEND(NOTICE, notice, &notice);
}

static void send_notices(void)
{
    let_report(CAPTURE_GOES_ON);
    if (stack_has_lost_a_tag())
        warning_add_notice(KIND_ALL, "some calls lack their tag and stack, because the agent had no memory left, or a "
                                     "signal handler made them while it was storing another stack");
    for (struct notice next; warning_notice_at(capture.sent_notice_count, &next); capture.sent_notice_count++)
        if (next.kinds & capture.kinds) capture_send_notice(next.text, next.calls_unseen);
}

void capture_announce(Heapwire__CaptureBegin *begin)
{
    begin->kinds = capture.kinds;
    begin->realloc_kinds = reallocs_tied_kinds & ~(unsigned)(begin->sample_bytes ? KIND_HEAP : 0);
    capture.is_announced = true;
    link_announce_capture(begin);
    memory_samples_send();
    let_report(CAPTURE_BEGINS);
    if (!begin->reports_hooks) return;
    let_report(CAPTURE_NEEDS_HOOKS);
    send_notices();
    capture_send_heartbeat();
}

static uint64_t since_start_ns(uint64_t os_ns)
{
    return os_ns > capture.line.start_os_ns ? os_ns - capture.line.start_os_ns : 0;
}

/* Returns the gap's end, or 0 if there was none. */
static uint64_t send_gap(void)
{
    struct loss loss;
    if (!buffer_take_loss(&loss)) return 0;
    Heapwire__Gap gap = HEAPWIRE__GAP__INIT;
    gap.from_ns = since_start_ns(loss.from_os_ns);
    gap.to_ns = since_start_ns(loss.to_os_ns) + 1;
    gap.event_count = loss.event_count;
    gap.cause = end_cause_name(loss.out_of_memory ? END_OUT_OF_MEMORY : END_BUFFER_FULL);
    WARN("events were dropped, because ",
         loss.out_of_memory       ? "the agent ran out of memory"
         : file_link_is_open()    ? "the disk is too slow for the title"
         : capture.has_overflowed ? "the link to the collector was down for longer than HEAPWIRE_BUFFER lasts"
                                  : "the collector or the link is too slow for the title");
    LINK_SEND(GAP, gap, &gap);
    capture.gap_sent_os_ns = platform_now_ns();
    return gap.to_ns;
}

static struct clock_reading checked_now(void)
{
    struct clock_reading now = clock_now();
    bool sound = now.ticks >= capture.last_ticks;
    if (sound && now.os_ns - capture.counter_checked_os_ns > COUNTER_CHECK_NS && !atomic_load(&clock_os_offset)) {
        capture.counter_checked_os_ns = now.os_ns;
        sound = platform_counter_is_sound();
    }
    if (!sound) {
        clock_distrust(capture.last_ticks);
        now = clock_now();
    }
    capture.last_ticks = now.ticks;
    return now;
}

bool capture_pump(void)
{
    static atomic_uint never;
    enum link_room room = link_room();
    bool is_overflowing = room != LINK_HAS_ROOM && capture.is_announced;
    capture.has_overflowed |= is_overflowing;
    buffer_force_dropping(is_overflowing);
    if (room == LINK_HAS_NO_ROOM) return false;

    /* Nobody waits for them while the link is down, and fewer messages take less room. */
    uint64_t now_ns = platform_now_ns();
    bool is_due = !link_is_down() || buffer_has_plenty() || now_ns - capture.drained_os_ns > OUTAGE_ROUND_NS;
    memory_samples_send();
    if (is_due || !is_overflowing) memory_samples_pump(since_start_ns(now_ns));
    if (!is_due) return false;

    bool more = drain_events(&capture.line, checked_now(), UINT64_MAX);
    if (!more) capture.drained_os_ns = now_ns;
    if (capture.is_announced) send_notices();
    /* Calls that were being dropped as the overflow ended are given a moment to be counted in the same gap. */
    if (capture.is_gap_open && !is_overflowing) platform_wait(&never, 0, NS_PER_MS);
    capture.is_gap_open = is_overflowing;
    if (!is_overflowing && (!buffer_is_dropping() || now_ns - capture.gap_sent_os_ns > GAP_REPORT_NS)) send_gap();
    drain_reap_threads();
    return more;
}

static void send_events_up_to_now(void)
{
    uint64_t end_ticks = checked_now().ticks + 1;
    while (link_takes_messages()) {
        if (drain_events(&capture.line, checked_now(), end_ticks)) continue;
        if (capture.line.anchor_ticks >= end_ticks) break;
        buffer_sleep(NS_PER_MS); /* Until the calls that were under way have ended. */
    }
}

void capture_flush(void)
{
    send_events_up_to_now();
    send_notices();
    send_gap();
}

uint64_t capture_time_ns(void)
{
    return (uint64_t)capture.line.floor_ns;
}

void capture_leave_out_time(uint64_t duration_ns)
{
    capture.line.start_os_ns += duration_ns;
}

void capture_say_goodbye(Heapwire__Goodbye *goodbye)
{
    uint64_t offset = atomic_load(&clock_os_offset);
    send_events_up_to_now();
    /* Events that a wrong counter stamped into the future show in one more look, and lie in the past after it. */
    struct clock_reading now = checked_now();
    drain_find_watermark(now);
    if (atomic_load(&clock_os_offset) != offset) send_events_up_to_now();

    memory_samples_take(since_start_ns(now.os_ns));
    let_report(CAPTURE_ENDS);
    send_notices();
    memory_samples_send();
    uint64_t gap_end_ns = send_gap(), end_ns = (uint64_t)capture.line.floor_ns;
    goodbye->time_ns = gap_end_ns > end_ns ? gap_end_ns : end_ns;
    if (goodbye->unrecorded_child_count && goodbye->cause != HEAPWIRE__GOODBYE__CAUSE__CAUSE_CONFINED) {
        struct platform_descendants descendants = platform_descendants();
        goodbye->peak_resident_bytes = descendants.peak_resident_bytes;
        goodbye->child_peak_resident_bytes = descendants.child_peak_resident_bytes;
        goodbye->running_child_count = descendants.running_child_count;
    }
    LINK_SEND(GOODBYE, goodbye, goodbye);
}

void capture_take_back_goodbye(void)
{
    Heapwire__Events none = HEAPWIRE__EVENTS__INIT;
    LINK_SEND(EVENTS, events, &none);
}

void capture_send_heartbeat(void)
{
    Heapwire__Heartbeat heartbeat = HEAPWIRE__HEARTBEAT__INIT;
    heartbeat.time_ns = capture.kinds ? (uint64_t)capture.line.floor_ns : 0;
    if (capture.kinds && !capture.is_announced) return;
    LINK_SEND(HEARTBEAT, heartbeat, &heartbeat);
}

void capture_end(void)
{
    record_switch(0);
    capture.kinds = 0;
    buffer_force_dropping(false);
    drain_discard();
}
