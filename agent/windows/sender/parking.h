/* parking.h: stops the sender where its state is sound, so that another thread can go on with its work.
 *
 * ExitProcess() ends all other threads, and only then runs the DLLs' destructors. So its hook delivers what there is
 * and parks the sender. From there on the one thread that is left does the sender's work. */
#ifndef HEAPWIRE_AGENT_WINDOWS_SENDER_PARKING_H
#define HEAPWIRE_AGENT_WINDOWS_SENDER_PARKING_H

#include <stdbool.h>

/* The sender calls these around each of its sleeps. The first does not return if it is to park. */
void parking_sender_sleeps(void);
void parking_sender_wakes(void);

void parking_park_sender(void); /* Waits 2 s at most. */

/* Call it before a goodbye. False if another thread's ExitProcess() has delivered, and is about to end this one. */
bool parking_allows_finish(void);

void parking_serve_alone(void); /* Does a round of the sender's work on the thread that is left. */

#endif
