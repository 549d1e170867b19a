#include "tools/cli/write/json.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "proto/os/console.h"
#include "tools/analysis/base/memory.h"

static void begin_value(struct json_writer *w, const char *key)
{
    if (w->after_value) console_put(w->file, ",");
    w->after_value = true;
    if (!key) return;
    console_put(w->file, "\"");
    console_put(w->file, key);
    console_put(w->file, "\":");
}

static void open_bracket(struct json_writer *w, const char *key, const char *bracket)
{
    begin_value(w, key);
    console_put(w->file, bracket);
    w->after_value = false;
    w->depth++;
}

static void close_bracket(struct json_writer *w, const char *bracket)
{
    console_put(w->file, bracket);
    w->after_value = true;
    if (--w->depth == 0) console_put(w->file, "\n");
}

void emit_object(struct json_writer *w, const char *key)
{
    open_bracket(w, key, "{");
}

void emit_object_end(struct json_writer *w)
{
    close_bracket(w, "}");
}

void emit_array(struct json_writer *w, const char *key)
{
    open_bracket(w, key, "[");
}

void emit_array_end(struct json_writer *w)
{
    close_bracket(w, "]");
}

void emit_null(struct json_writer *w, const char *key)
{
    begin_value(w, key);
    console_put(w->file, "null");
}

void emit_bool(struct json_writer *w, const char *key, bool value)
{
    begin_value(w, key);
    console_put(w->file, value ? "true" : "false");
}

/* printf would take most of the time of a long list. */
static inline void put_digits(struct json_writer *w, uint64_t value, unsigned base)
{
    char text[24], *start = text + sizeof text - 1;
    *start = '\0';
    do *--start = "0123456789abcdef"[value % base];
    while (value /= base);
    console_put(w->file, start);
}

void emit_number(struct json_writer *w, const char *key, uint64_t value)
{
    begin_value(w, key);
    put_digits(w, value, 10);
}

void emit_signed(struct json_writer *w, const char *key, int64_t value)
{
    begin_value(w, key);
    fprintf(w->file, "%" PRId64, value);
}

void emit_hex(struct json_writer *w, const char *key, uint64_t value)
{
    begin_value(w, key);
    console_put(w->file, "\"0x");
    put_digits(w, value, 16);
    console_put(w->file, "\"");
}

void emit_literal(struct json_writer *w, const char *key, const char *json)
{
    begin_value(w, key);
    console_put(w->file, json);
}

static bool needs_escapes(const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\') return true;
    return false;
}

void emit_string(struct json_writer *w, const char *key, const char *text)
{
    begin_value(w, key);
    if (!needs_escapes(text)) {
        console_put(w->file, "\"");
        fputs(text, w->file);
        console_put(w->file, "\"");
        return;
    }
    /* JSON is read on terminals too, so it stays within printable ASCII. jansson would let DEL through. */
    char *valid = memory_check(text_to_utf8(text, strlen(text)));
    json_t *value = memory_check(json_string(valid));
    char *encoded = memory_check(json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII));
    for (const char *c = encoded; *c; c++) console_put(w->file, *c == 0x7f ? "\\u007F" : (const char[]){*c, '\0'});
    free(encoded);
    json_decref(value);
    free(valid);
}

void emit_known_number(struct json_writer *w, const char *key, uint64_t value)
{
    if (value)
        emit_number(w, key, value);
    else
        emit_null(w, key);
}

void emit_known_string(struct json_writer *w, const char *key, const char *text)
{
    if (*text)
        emit_string(w, key, text);
    else
        emit_null(w, key);
}

void emit_numbers(struct json_writer *w, const char *key, const uint64_t *values, size_t count)
{
    emit_array(w, key);
    for (size_t i = 0; i < count; i++) emit_number(w, NULL, values[i]);
    emit_array_end(w);
}

void emit_strings(struct json_writer *w, const char *key, char *const *texts, size_t count)
{
    emit_array(w, key);
    for (size_t i = 0; i < count; i++) emit_string(w, NULL, texts[i]);
    emit_array_end(w);
}
