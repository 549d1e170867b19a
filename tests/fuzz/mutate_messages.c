/* Mutates one field of one message of fuzz_ingest's input. Plain byte mutations mostly break the lengths around a
 * field, and then never reach ingest, so only some are left to be so. */
#include <stdbool.h>
#include <string.h>

#include "heapwire.pb-c.h"
#include "proto/wire/wire.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_FRAMES = 64, MAX_LEAVES = 512, GROWTH_BYTES = 32 };

struct leaves {
    struct {
        void *value;
        ProtobufCType type;
    } items[MAX_LEAVES];
    size_t count;
};

static size_t value_bytes(ProtobufCType type)
{
    if (type == PROTOBUF_C_TYPE_BYTES) return sizeof(ProtobufCBinaryData);
    if (type == PROTOBUF_C_TYPE_MESSAGE || type == PROTOBUF_C_TYPE_STRING) return sizeof(void *);
    return type == PROTOBUF_C_TYPE_UINT64 || type == PROTOBUF_C_TYPE_INT64 ? 8 : 4;
}

static void gather(ProtobufCMessage *message, struct leaves *out) /* NOLINT(misc-no-recursion) */
{
    for (unsigned i = 0; message && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        char *values = (char *)message + field->offset;
        void *quantifier = (char *)message + field->quantifier_offset;
        size_t count = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ? *(uint32_t *)quantifier == field->id : 1;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(size_t *)quantifier;
            values = *(char **)values;
        }
        for (size_t k = 0; k < count && out->count < MAX_LEAVES; k++) {
            void *value = values + k * value_bytes(field->type);
            if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
                gather(*(ProtobufCMessage **)value, out);
            } else if (field->type != PROTOBUF_C_TYPE_STRING) {
                out->items[out->count].value = value;
                out->items[out->count++].type = field->type;
            }
        }
    }
}

static void mutate_leaf(void *value, ProtobufCType type)
{
    if (type != PROTOBUF_C_TYPE_BYTES) {
        LLVMFuzzerMutate(value, value_bytes(type), value_bytes(type));
        return;
    }
    ProtobufCBinaryData *bytes = value;
    bytes->data = realloc(bytes->data, bytes->len + GROWTH_BYTES);
    REQUIRE(bytes->data, "out of memory");
    bytes->len = LLVMFuzzerMutate(bytes->data, bytes->len, bytes->len + GROWTH_BYTES);
}

/* Makes the part of data from start to end new_bytes long. */
static bool resize(uint8_t *data, size_t *size_bytes, size_t max_bytes, size_t start, size_t end, size_t new_bytes)
{
    if (*size_bytes - (end - start) + new_bytes > max_bytes) return false;
    memmove(data + start + new_bytes, data + end, *size_bytes - end);
    *size_bytes += new_bytes - (end - start);
    return true;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size_bytes, size_t max_bytes, unsigned seed)
{
    size_t starts[MAX_FRAMES + 1] = {0}, count = 0;
    for (size_t at = 0; count < MAX_FRAMES && at + WIRE_HEADER_BYTES <= size_bytes; starts[++count] = at) {
        at += WIRE_HEADER_BYTES + (size_t)wire_get_length(data + at);
        if (at > size_bytes) break;
    }
    unsigned action = (unsigned)rand_r(&seed) % 32;
    if (!count || action < 4) return LLVMFuzzerMutate(data, size_bytes, max_bytes);

    /* The events are most of the bytes, and deserve most of the mutations. */
    size_t index = (size_t)rand_r(&seed) % count;
    if (action >= 12)
        for (size_t at = (size_t)rand_r(&seed) % starts[index = 0, count]; starts[index + 1] <= at;) index++;
    size_t start = starts[index], end = starts[index + 1];
    if (action == 4 && resize(data, &size_bytes, max_bytes, start, start, end - start)) return size_bytes; /* Twice. */
    if (action == 5 && resize(data, &size_bytes, max_bytes, start, end, 0)) return size_bytes;

    ProtobufCMessage *message =
        protobuf_c_message_unpack(index ? &heapwire__agent_message__descriptor : &heapwire__hello__descriptor, NULL,
                                  end - start - WIRE_HEADER_BYTES, data + start + WIRE_HEADER_BYTES);
    if (!message) return LLVMFuzzerMutate(data, size_bytes, max_bytes);
    struct leaves leaves = {0};
    gather(message, &leaves);
    if (leaves.count) {
        size_t leaf = (size_t)rand_r(&seed) % leaves.count;
        mutate_leaf(leaves.items[leaf].value, leaves.items[leaf].type);
    }
    size_t packed_bytes = protobuf_c_message_get_packed_size(message);
    if (resize(data, &size_bytes, max_bytes, start, end, WIRE_HEADER_BYTES + packed_bytes)) {
        wire_put_length(data + start, (uint32_t)packed_bytes);
        protobuf_c_message_pack(message, data + start + WIRE_HEADER_BYTES);
    }
    protobuf_c_message_free_unpacked(message, NULL);
    return size_bytes;
}
