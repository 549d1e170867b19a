/* reunion.h: brings a title whose link has broken together with its presence again, if this collector still has that.
 *
 * The thread of the old connection keeps the presence while the title is away. The thread of a new one claims it by
 * its key, and the old thread hands it over once it has stored all that it had received.
 * Threads: those of the intakes. Calls wait. */
#ifndef HEAPWIRE_SERVER_SESSIONS_TITLES_REUNION_H
#define HEAPWIRE_SERVER_SESSIONS_TITLES_REUNION_H

#include "server/sessions/titles/presence.h"

/* For a presence with a key whose connection has ended. It waits until the title is back, is known to be dead, or has
 * been away for too long. If it is back, *own has gone to another thread, and is set to NULL under the mutex. */
int reunion_await(struct presence **own, struct heapwire_error *err);

/* For a presence without a session. If another has the key, that takes the place of *own, which is closed. Otherwise
 * *own gets the key. False if the connection has ended meanwhile, and neither has happened. */
bool reunion_claim(struct presence **own, const struct capture_key *key);

#endif
