#include "agent/send/snapshot_orders.h"

#include "agent/base/warning.h"
#include "agent/send/link.h"
#include "agent/send/sender_shared.h"
#include "agent/send/snapshots.h"

static uint32_t newest_command; /* That is yet to be obeyed, or 0. */
static uint64_t awaited_count;  /* Of messages, up to the end of the title's last snapshot. */

static void move_waiter(unsigned from, unsigned to)
{
    if (atomic_compare_exchange_strong(&sender_shared.snapshot, &from, to)) platform_wake(&sender_shared.snapshot);
}

void snapshot_orders_note_command(uint32_t command)
{
    newest_command = command;
}

void snapshot_orders_cancel(void)
{
    newest_command = 0;
    move_waiter(SNAPSHOT_SENDING, SNAPSHOT_DONE);
}

static void release_waiter(bool is_collector_silent)
{
    if (atomic_load(&sender_shared.snapshot) != SNAPSHOT_TAKEN) return;
    bool is_at_exit = sender_shared.snapshot_cause == SNAPSHOT_AT_EXIT;
    if (is_at_exit) atomic_store(&sender_shared.is_collector_silent, is_collector_silent);
    move_waiter(SNAPSHOT_TAKEN, is_at_exit || is_collector_silent ? SNAPSHOT_DONE : SNAPSHOT_SENDING);
}

bool snapshot_orders_serve(void (*obey_commands)(unsigned timeout_ms))
{
    struct snapshot_order order = {SNAPSHOT_CAUSE(COMMAND), 0, NULL, release_waiter, obey_commands};
    unsigned asked = SNAPSHOT_ASKED;
    if (atomic_compare_exchange_strong(&sender_shared.snapshot, &asked, SNAPSHOT_TAKEN)) {
        order.cause = sender_shared.snapshot_cause == SNAPSHOT_AT_EXIT ? SNAPSHOT_CAUSE(EXIT) : SNAPSHOT_CAUSE(TITLE);
        order.waiter = sender_shared.snapshot_waiter;
    } else if (newest_command && (link_is_down() || !link_is_catching_up())) { /* The title would stand meanwhile. */
        order.command = newest_command;
        newest_command = 0;
    } else {
        return false;
    }
    bool is_by_title = order.cause == SNAPSHOT_CAUSE(TITLE);
    if (!link_stores_snapshots()) {
        if (is_by_title)
            warning_add_notice(KIND_ALL,
                               "heapwire_snapshot() took none, because the collector is too old to store one");
        move_waiter(SNAPSHOT_TAKEN, SNAPSHOT_DONE);
    } else if (is_by_title && link_room() == LINK_HAS_NO_ROOM) {
        warning_add_notice(KIND_ALL, "heapwire_snapshot() took none, because the link to the collector was down");
        move_waiter(SNAPSHOT_TAKEN, SNAPSHOT_DONE);
    } else {
        snapshots_take(&order);
        if (is_by_title) awaited_count = link_message_count();
    }
    return true;
}

bool snapshot_orders_await_delivery(void)
{
    return atomic_load(&sender_shared.snapshot) == SNAPSHOT_SENDING;
}

void snapshot_orders_note_delivery(void)
{
    if (snapshot_orders_await_delivery() && (link_has_delivered(awaited_count) || link_is_down()))
        move_waiter(SNAPSHOT_SENDING, SNAPSHOT_DONE);
}
