#include "tests/server/support/ask.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/units.h"
#include "proto/wire/message.h"
#include "server/sql/sql.h"
#include "tests/server/support/failing_malloc.h"
#include "tests/suite.h"

enum { MAX_REPEATS = 8 };

static struct arena request_arena;

static void *new_message(const ProtobufCMessageDescriptor *type)
{
    void *message = arena_alloc(&request_arena, 1, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

static void *place_of(char *message, const ProtobufCFieldDescriptor *field)
{
    void *place = message + field->offset, *quantifier = message + field->quantifier_offset;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) *(uint32_t *)quantifier = field->id;
    if (field->label != PROTOBUF_C_LABEL_REPEATED) return place;
    /* A request's lists hold only strings and 64-bit numbers. */
    uint64_t **list = place;
    if (!*list) *list = arena_alloc(&request_arena, MAX_REPEATS, sizeof **list);
    return *list + (*(size_t *)quantifier)++;
}

static void set_field(ProtobufCMessage *message, char *path, char *value)
{
    for (const char *name; (name = strsep(&path, "."));) {
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
        if (!field) ck_abort_msg("a %s has no field '%s'", message->descriptor->short_name, name);
        void *place = place_of((char *)message, field);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
            if (!*(void **)place) *(void **)place = new_message(field->descriptor);
            message = *(void **)place;
        } else if (field->type == PROTOBUF_C_TYPE_STRING) {
            *(char **)place = value;
        } else if (field->type == PROTOBUF_C_TYPE_ENUM) {
            *(int *)place = protobuf_c_enum_descriptor_get_value_by_name(field->descriptor, value)->value;
        } else if (field->type == PROTOBUF_C_TYPE_UINT64 || field->type == PROTOBUF_C_TYPE_INT64) {
            *(uint64_t *)place = strtoull(value, NULL, 0);
        } else {
            *(uint32_t *)place = (uint32_t)strtoul(value, NULL, 0);
        }
    }
}

const Heapwire__Request *request_of(const char *line)
{
    arena_free(&request_arena);
    Heapwire__Request *request = new_message(&heapwire__request__descriptor);
    char *rest = arena_copy(&request_arena, line, strlen(line));
    for (char *value; (value = strsep(&rest, ";"));) {
        char *path = strsep(&value, "=");
        path += strspn(path, " ");
        if (*path) set_field(&request->base, path, value ? value : "");
    }
    return request;
}

static int take_page(void *context, Heapwire__Response *page, struct heapwire_error *err)
{
    failing_malloc_spare(true);
    Heapwire__Response **whole = context, *copy = message_copy(&page->base);
    int rc = 0;
    if (!copy || (*whole && (*whole)->last)) {
        rc = error_set(err, HEAPWIRE_EPROTO, "a page does not unpack, or follows the last");
    } else if (*whole) {
        rc = message_merge_page(*whole, copy, err);
    } else {
        *whole = copy;
        copy = NULL;
    }
    answer_release(copy);
    failing_malloc_spare(false);
    return rc;
}

static int go_on(void *context, const Heapwire__Progress *progress, struct heapwire_error *err)
{
    (void)context, (void)progress, (void)err;
    return 0;
}

struct query_sink answer_sink(Heapwire__Response **whole)
{
    *whole = NULL;
    return (struct query_sink){take_page, go_on, whole};
}

void answer_release(Heapwire__Response *answer)
{
    if (answer) heapwire__response__free_unpacked(answer, NULL);
}

int try_view(struct view *v, const Heapwire__Request *request, Heapwire__Response **out, struct heapwire_error *err)
{
    struct query_sink sink = answer_sink(out);
    if (request->query_case != HEAPWIRE__REQUEST__QUERY_SQL) return query_answer(v, request, &sink, err);
    return sql_answer(v, request->sql->text, &sql_default_limits, &(struct sql_usage){0}, &sink, err);
}

Heapwire__Response *ask_view(struct view *v, const char *line)
{
    struct heapwire_error err;
    Heapwire__Response *answer;
    if (try_view(v, request_of(line), &answer, &err) < 0) ck_abort_msg("%s: %s", line, err.message);
    if (!answer || !answer->last) ck_abort_msg("%s: there is no last page", line);
    return answer;
}

Heapwire__Response *ask_file(const char *path, const char *line)
{
    struct heapwire_error err;
    struct view *v;
    if (view_open(path, &v, &err) < 0) ck_abort_msg("%s", err.message);
    Heapwire__Response *answer = ask_view(v, line);
    view_close(v);
    return answer;
}

uint64_t refusal_time_ns(const char *line, const struct heapwire_error *err)
{
    static const char words[] = "the earliest time that this can be answered for is ";
    const char *text = strstr(err->message, words);
    char time[UNITS_TEXT_BYTES];
    uint64_t time_ns = 0;
    if (!text || sscanf(text + strlen(words), "%31[0-9.s]", time) != 1 ||
        units_parse_duration(time, &time_ns, &(struct heapwire_error){0}) < 0)
        ck_abort_msg("%s: %s", line, err->message);
    return time_ns;
}

static uint8_t *pack_lasting_parts(Heapwire__Response *answer, size_t *size_bytes)
{
    if (answer->status) answer->status->blocks_decoded = 0;
    for (size_t i = 0; i < answer->n_sessions; i++) {
        Heapwire__Session *s = answer->sessions[i];
        s->started_unix_ns = s->file_bytes = 0;
        if (*s->path) *s->path = '\0';
    }
    uint8_t *bytes = malloc(heapwire__response__get_packed_size(answer) + 1);
    *size_bytes = heapwire__response__pack(answer, bytes);
    return bytes;
}

bool answers_agree(Heapwire__Response *a, Heapwire__Response *b)
{
    if (!a || !b) return a == b;
    size_t a_bytes, b_bytes;
    uint8_t *packed_a = pack_lasting_parts(a, &a_bytes), *packed_b = pack_lasting_parts(b, &b_bytes);
    bool agree = a_bytes == b_bytes && memcmp(packed_a, packed_b, a_bytes) == 0;
    free(packed_a);
    free(packed_b);
    return agree;
}
