#include "server/ingest/state/state.h"

#include "proto/base/numbers.h"
#include "proto/wire/varint.h"
#include "proto/wire/wire.h"

/* A piece ends with the first number that takes it past this size, so no number lies in two. */
enum { PIECE_BYTES = 256 << 10 };

static uint64_t id_of(const struct state_stream *s, uint64_t piece_number)
{
    return (uint64_t)s->part << 32 | piece_number;
}

struct state_stream state_writer(struct store *store, enum state_part part)
{
    return (struct state_stream){.store = store, .part = part};
}

struct state_stream state_reader(struct store *store, enum state_part part)
{
    struct state_stream s = {.store = store, .part = part, .reads = true};
    store_select_number(store, STMT_COUNT_STATE_PIECES, &s.piece_count, &s.failure, VALUES(value_number(id_of(&s, 0))));
    return s;
}

static void write_piece(struct state_stream *s)
{
    struct bytes *piece = s->codec.columns, *blob = &s->codec.blob;
    blob->count = 0;
    if (piece->count && state_is_sound(s) && codec_pack(&s->codec, piece->items, piece->count, NULL, &s->failure) == 0)
        store_run(s->store, STMT_APPEND_STATE, &s->failure,
                  VALUES(value_number(id_of(s, 0)), value_blob(blob->items, blob->count)));
    piece->count = 0;
}

bool state_check(struct state_stream *s, bool makes_sense)
{
    if (!makes_sense && state_is_sound(s)) (void)store_damaged(s->store, &s->failure, "its saved state makes no sense");
    return state_is_sound(s);
}

bool state_has_more(struct state_stream *s)
{
    while (state_is_sound(s) && s->read_bytes >= s->codec.columns->count) {
        if (s->piece_number == s->piece_count) return false;
        s->read_bytes = 0;
        if (store_read_blob(s->store, STMT_SELECT_STATE, id_of(s, ++s->piece_number), &s->codec.blob, &s->failure) < 0)
            break;
        struct heapwire_error err;
        int rc = codec_unpack(&s->codec, 1, PIECE_BYTES + VARINT_MAX_BYTES, VARINT_MAX_BYTES, &err);
        if (state_check(s, rc != HEAPWIRE_EPROTO) && rc < 0) s->failure = err;
    }
    return state_is_sound(s);
}

static uint64_t read_number(struct state_stream *s)
{
    if (!state_check(s, state_has_more(s))) return 0;
    const struct bytes *piece = s->codec.columns;
    const uint8_t *next = piece->items + s->read_bytes;
    uint64_t value = varint_get(&next);
    s->read_bytes = (size_t)(next - piece->items);
    return state_check(s, s->read_bytes <= piece->count) ? value : 0;
}

uint64_t state_number(struct state_stream *s, uint64_t value)
{
    if (s->reads) return read_number(s);
    struct bytes *piece = s->codec.columns;
    if (array_reserve(piece, piece->count + VARINT_MAX_BYTES, &s->failure) < 0) return value;
    piece->count = (size_t)(varint_put_small(piece->items + piece->count, value) - piece->items);
    if (piece->count >= PIECE_BYTES) write_piece(s);
    return value;
}

uint64_t state_bounded(struct state_stream *s, uint64_t value, uint64_t most)
{
    value = state_number(s, value);
    return !s->reads || state_check(s, value <= most) ? value : 0;
}

uint64_t state_step(struct state_stream *s, uint64_t value, uint64_t *last)
{
    return *last += zigzag_decode(state_number(s, zigzag_encode(value - *last)));
}

static void pass_bytes(struct state_stream *s, uint8_t *bytes, size_t size_bytes)
{
    struct bytes *piece = s->codec.columns;
    for (size_t count; size_bytes && state_check(s, !s->reads || state_has_more(s)); size_bytes -= count) {
        count = min_u64(size_bytes, s->reads ? piece->count - s->read_bytes : PIECE_BYTES - piece->count);
        if (s->reads) {
            memcpy(bytes, piece->items + s->read_bytes, count);
            s->read_bytes += count;
        } else if (bytes_append(piece, bytes, count, &s->failure) == 0 && piece->count >= PIECE_BYTES) {
            write_piece(s);
        }
        bytes += count;
    }
}

void state_text(struct state_stream *s, char *text, size_t room_bytes)
{
    size_t length = state_bounded(s, strlen(text), room_bytes - 1);
    pass_bytes(s, (uint8_t *)text, length);
    text[length] = '\0';
}

void state_map(struct state_stream *s, struct map *map)
{
    uint64_t count = state_number(s, map->count);
    for (size_t i = 0; !s->reads && i < map->capacity; i++) {
        if (!map->slots[i].value) continue;
        state_number(s, map->slots[i].key);
        state_number(s, map->slots[i].value);
    }
    while (s->reads && count--) {
        uint64_t key = read_number(s), value = read_number(s);
        if (!state_check(s, value) || map_put(map, key, value, &s->failure) < 0) return;
    }
}

struct message_writer {
    ProtobufCBuffer base;
    struct state_stream *state;
};

static void append_packed(ProtobufCBuffer *writer, size_t size_bytes, const uint8_t *bytes)
{
    pass_bytes(((struct message_writer *)writer)->state, (uint8_t *)bytes, size_bytes);
}

void state_put_message(struct state_stream *s, const Heapwire__AgentMessage *message)
{
    struct message_writer writer = {{append_packed}, s};
    state_number(s, heapwire__agent_message__get_packed_size(message));
    heapwire__agent_message__pack_to_buffer(message, &writer.base);
}

Heapwire__AgentMessage *state_get_message(struct state_stream *s)
{
    /* Packing a message again can make it longer than it was on the wire. */
    size_t size_bytes = state_bounded(s, 0, (uint64_t)2 * WIRE_MAX_MESSAGE_BYTES);
    struct bytes packed = {0};
    if (!state_is_sound(s) || array_reserve(&packed, size_bytes, &s->failure) < 0) return NULL;
    pass_bytes(s, packed.items, size_bytes);
    Heapwire__AgentMessage *message =
        state_is_sound(s) ? heapwire__agent_message__unpack(NULL, size_bytes, packed.items) : NULL;
    free(packed.items);
    /* The piece's checksum was right, so it is not that the message is malformed. */
    if (!message && state_is_sound(s)) (void)error_no_memory(&s->failure);
    return message;
}

void state_clear(struct state_stream *s)
{
    s->codec.columns->count = 0;
    if (state_is_sound(s)) store_run(s->store, STMT_DELETE_STATE_PART, &s->failure, VALUES(value_number(id_of(s, 0))));
}

int state_flush(struct state_stream *s, struct heapwire_error *err)
{
    if (!s->reads) write_piece(s);
    return state_is_sound(s) ? 0 : (*err = s->failure).code;
}

int state_close(struct state_stream *s, struct heapwire_error *err)
{
    int rc = state_flush(s, err);
    state_drop(s);
    return rc;
}

void state_drop(struct state_stream *s)
{
    codec_free(&s->codec);
}
