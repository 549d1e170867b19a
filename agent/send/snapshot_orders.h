/* snapshot_orders.h: takes the snapshots that the title and the collector ask for, and tells the title's thread when it
 * may go on. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_SNAPSHOT_ORDERS_H
#define HEAPWIRE_AGENT_SEND_SNAPSHOT_ORDERS_H

#include <stdbool.h>
#include <stdint.h>

void snapshot_orders_note_command(uint32_t command);
void snapshot_orders_cancel(void); /* The capture has stopped. */

/* Returns whether one was asked for. `obey_commands` is as in snapshots.h. */
bool snapshot_orders_serve(void (*obey_commands)(unsigned timeout_ms));

/* heapwire_snapshot() returns only once its snapshot is delivered, which the second call looks for. */
bool snapshot_orders_await_delivery(void);
void snapshot_orders_note_delivery(void);

#endif
