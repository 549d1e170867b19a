/* breaks.h: what becomes of the capture when the link breaks or cannot be made. Threads: the sender's. */
#ifndef HEAPWIRE_AGENT_SEND_BREAKS_H
#define HEAPWIRE_AGENT_SEND_BREAKS_H

/* Deals with a break, and takes one step towards a new connection. It may take any lock, unlike the link itself. */
void breaks_tend(void);

#endif
