/* delivery.h: the row of the table `delivery`, which says whose capture a file holds, how many of its messages, and
 * whether it can go on. Threads: calls wait on disk. */
#ifndef HEAPWIRE_SERVER_INGEST_STATE_DELIVERY_H
#define HEAPWIRE_SERVER_INGEST_STATE_DELIVERY_H

#include "heapwire.pb-c.h"
#include "proto/wire/end_cause.h"
#include "server/store/store.h"

enum { CAPTURE_KEY_BYTES = 16 };

struct capture_key {
    uint8_t bytes[CAPTURE_KEY_BYTES];
};

int capture_key_read(ProtobufCBinaryData given, struct capture_key *out, struct heapwire_error *err);

/* The time that it takes tells nothing of either key. */
bool capture_keys_match(const struct capture_key *a, const struct capture_key *b);

struct delivery {
    struct capture_key key;
    uint64_t message_count;        /* 0 if the file has no row. */
    Heapwire__CaptureBegin *begin; /* NULL if the session cannot go on. */
    Heapwire__Goodbye *goodbye;    /* NULL unless that is the last message. */
    bool stop_wanted;
    enum end_cause end_cause;
};

/* For a new file. It does nothing if the capture has no key. */
int delivery_create(struct store *s, const Heapwire__CaptureBegin *begin, struct heapwire_error *err);

/* goodbye may be NULL. */
int delivery_update(struct store *s, uint64_t message_count, const Heapwire__Goodbye *goodbye, bool stop_wanted,
                    struct heapwire_error *err);

/* Release *out with delivery_free(), also after a failure. */
int delivery_read(struct store *s, struct delivery *out, struct heapwire_error *err);
void delivery_free(struct delivery *d);

/* Whether the title of a session that ended without a goodbye, for this cause, may still be running and come back. */
bool delivery_awaits_title(enum end_cause cause);

/* Says that the session cannot go on, and drops the state that was kept for it. The second is for a copy of the file,
 * which must not hold the key either. */
int delivery_close(struct store *s, struct heapwire_error *err);
int delivery_remove(struct store *s, struct heapwire_error *err);

#endif
