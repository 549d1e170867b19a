/* goodbye.h: says a capture's goodbye, and knows whether it has been delivered. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_GOODBYE_H
#define HEAPWIRE_AGENT_SEND_GOODBYE_H

#include <stdbool.h>

#include "heapwire.pb-c.h"

void goodbye_say_plainly(Heapwire__Goodbye__Cause cause);
void goodbye_say_as_asked(void); /* For the thread in sender_finish(), unless that has withdrawn its request. */
void goodbye_settle(void);       /* Tells that thread that it is delivered. */
void goodbye_take_back(void);
void goodbye_forget(void); /* The capture has ended. */

void goodbye_note_receipt(void);
bool goodbye_stands(void);
bool goodbye_is_delivered(void);
uint64_t goodbye_age_ns(void); /* Since it was found to be delivered, or 0. */

#endif
