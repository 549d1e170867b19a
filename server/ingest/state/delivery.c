#include "server/ingest/state/delivery.h"

#include "server/store/format.h"

int capture_key_read(ProtobufCBinaryData given, struct capture_key *out, struct heapwire_error *err)
{
    if (given.len != CAPTURE_KEY_BYTES)
        return error_set(err, HEAPWIRE_EPROTO, "a capture's key has %zu bytes, and must have %d", given.len,
                         CAPTURE_KEY_BYTES);
    memcpy(out->bytes, given.data, CAPTURE_KEY_BYTES);
    return 0;
}

bool capture_keys_match(const struct capture_key *a, const struct capture_key *b)
{
    volatile unsigned difference = 0;
    for (size_t i = 0; i < CAPTURE_KEY_BYTES; i++) difference |= (unsigned)(a->bytes[i] ^ b->bytes[i]);
    return difference == 0;
}

static int pack(const ProtobufCMessage *message, struct bytes *out, struct heapwire_error *err)
{
    TRY(array_reserve(out, protobuf_c_message_get_packed_size(message), err));
    out->count = protobuf_c_message_pack(message, out->items);
    return 0;
}

int delivery_create(struct store *s, const Heapwire__CaptureBegin *begin, struct heapwire_error *err)
{
    if (!begin->key.len) return 0;
    Heapwire__CaptureBegin keyless = *begin;
    keyless.key = (ProtobufCBinaryData){0};
    struct bytes packed = {0};
    int rc = pack(&keyless.base, &packed, err);
    if (rc == 0)
        rc = store_run(s, STMT_INSERT_DELIVERY, err,
                       VALUES(value_blob(begin->key.data, begin->key.len), value_blob(packed.items, packed.count)));
    free(packed.items);
    return rc;
}

int delivery_update(struct store *s, uint64_t message_count, const Heapwire__Goodbye *goodbye, bool stop_wanted,
                    struct heapwire_error *err)
{
    struct bytes packed = {0};
    int rc = goodbye ? pack(&goodbye->base, &packed, err) : 0;
    if (rc == 0)
        rc = store_run(s, STMT_UPDATE_DELIVERY, err,
                       VALUES(value_number(message_count),
                              goodbye ? value_blob(packed.items, packed.count) : value_text(NULL),
                              value_number(stop_wanted)));
    free(packed.items);
    return rc;
}

static void *allocate(void *lacks_memory, size_t size_bytes)
{
    void *part = malloc(size_bytes);
    *(bool *)lacks_memory |= !part;
    return part;
}

static void release(void *unused, void *part)
{
    (void)unused;
    free(part);
}

static void *unpack_column(struct cursor *c, int column, const ProtobufCMessageDescriptor *type)
{
    if (cursor_is_null(c, column)) return NULL;
    size_t size_bytes;
    const uint8_t *packed = cursor_blob(c, column, &size_bytes);
    bool lacks_memory = false;
    void *message =
        protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, release, &lacks_memory}, size_bytes, packed);
    if (!message && c->rc == 0)
        c->rc =
            lacks_memory ? error_no_memory(c->err) : store_damaged(c->store, c->err, "a message in it is malformed");
    return message;
}

static void read_row(struct cursor *c, struct delivery *out)
{
    size_t key_bytes;
    const void *key = cursor_blob(c, 0, &key_bytes);
    if (key_bytes != CAPTURE_KEY_BYTES) return;
    memcpy(out->key.bytes, key, key_bytes);
    out->message_count = cursor_number(c, 1);
    out->begin = unpack_column(c, 2, &heapwire__capture_begin__descriptor);
    out->goodbye = unpack_column(c, 3, &heapwire__goodbye__descriptor);
    out->stop_wanted = cursor_number(c, 4);
    struct arena arena = {0};
    out->end_cause = end_cause_named(cursor_text(c, 6, &arena));
    arena_free(&arena);

    bool may_go_on = cursor_is_null(c, 6) || delivery_awaits_title(out->end_cause) ||
                     (out->goodbye && end_cause_has_goodbye(out->end_cause));
    if (may_go_on || !out->begin) return;
    heapwire__capture_begin__free_unpacked(out->begin, NULL);
    out->begin = NULL;
}

int delivery_read(struct store *s, struct delivery *out, struct heapwire_error *err)
{
    *out = (struct delivery){.end_cause = END_UNKNOWN};
    bool has_table;
    TRY(format_has_table(s, "delivery", &has_table, err));
    if (!has_table) return 0;
    struct cursor c = store_query(s, STMT_SELECT_DELIVERY, err, NO_VALUES);
    if (cursor_next(&c)) read_row(&c, out);
    return cursor_close(&c);
}

void delivery_free(struct delivery *d)
{
    if (d->begin) heapwire__capture_begin__free_unpacked(d->begin, NULL);
    if (d->goodbye) heapwire__goodbye__free_unpacked(d->goodbye, NULL);
    *d = (struct delivery){0};
}

bool delivery_awaits_title(enum end_cause cause)
{
    return cause == END_DISCONNECTED || cause == END_COLLECTOR_STOPPED || cause == END_COLLECTOR_CRASHED;
}

int delivery_close(struct store *s, struct heapwire_error *err)
{
    TRY(store_run(s, STMT_CLOSE_DELIVERY, err, NO_VALUES));
    return store_run(s, STMT_DELETE_STATE, err, NO_VALUES);
}

int delivery_remove(struct store *s, struct heapwire_error *err)
{
    TRY(store_run(s, STMT_DELETE_DELIVERY, err, NO_VALUES));
    return store_run(s, STMT_DELETE_STATE, err, NO_VALUES);
}
