/* state.h: writes and reads the table `ingest_state`, which has what a collector must know beside the blocks to go on
 * with a session. Each of its parts is a sequence of numbers and messages, stored in compressed pieces.
 *
 * A module *passes* its fields through a stream: one function writes them or reads them, as the stream was made, so the
 * two orders cannot differ. The first failure stays in the stream, which from then on writes nothing and reads zeros.
 * Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_INGEST_STATE_STATE_H
#define HEAPWIRE_SERVER_INGEST_STATE_STATE_H

#include "heapwire.pb-c.h"
#include "proto/base/map.h"
#include "server/store/codec.h"
#include "server/store/store.h"

/* Raise it with any change to what is passed. A collector goes on only with a state of its own version. */
enum { STATE_VERSION = 2 };

enum state_part {
    STATE_LATEST = 1, /* All that is small. Each commit replaces it. */
    STATE_BASE,       /* What was live at some position. The blocks after that tell the rest. */
    STATE_MEMBERS,    /* Which blocks are in which arena. A commit adds the new ones. */
    STATE_TAGS,       /* The agent's numbers for tags. Likewise. */
    STATE_MODULES,    /* The messages that tell of modules and hooks. */
    STATE_SNAPSHOT,   /* The messages of the snapshot that is under way. */
};

struct state_stream {
    struct store *store;
    enum state_part part;
    bool reads;
    struct heapwire_error failure;

    struct codec codec; /* Its first column is the piece that is being read or written. */
    size_t read_bytes;
    uint64_t piece_number, piece_count;
};

/* Both borrow the store. A writer adds to what the part has. Release either with state_close(). */
struct state_stream state_writer(struct store *store, enum state_part part);
struct state_stream state_reader(struct store *store, enum state_part part);

/* Writes the value and returns it, or returns the next one. */
uint64_t state_number(struct state_stream *s, uint64_t value);
#define STATE_PASS(s, field) ((field) = state_number((s), (field)))

/* As state_number(), but reading a value above `most` is a failure. */
uint64_t state_bounded(struct state_stream *s, uint64_t value, uint64_t most);

/* Codes the value as its difference from *last, and sets that to it. */
uint64_t state_step(struct state_stream *s, uint64_t value, uint64_t *last);

void state_text(struct state_stream *s, char *text, size_t room_bytes);
void state_map(struct state_stream *s, struct map *map);

/* The caller frees the second's result with heapwire__agent_message__free_unpacked(). It is NULL after a failure. */
void state_put_message(struct state_stream *s, const Heapwire__AgentMessage *message);
Heapwire__AgentMessage *state_get_message(struct state_stream *s);

static inline bool state_is_sound(const struct state_stream *s)
{
    return !s->failure.code;
}

bool state_has_more(struct state_stream *s); /* To read. */

/* Fails the stream unless what was read makes sense. Returns whether it is still sound. */
bool state_check(struct state_stream *s, bool makes_sense);

void state_clear(struct state_stream *s); /* Empties a writer's part. */

/* Both put what a writer still holds into the store, and return the stream's failure. */
int state_flush(struct state_stream *s, struct heapwire_error *err);
int state_close(struct state_stream *s, struct heapwire_error *err);

void state_drop(struct state_stream *s); /* Releases it without writing. Accepts a zeroed one. */

#endif
