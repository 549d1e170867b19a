/* json.h: writes JSON as it goes, so that an answer of any length or depth needs no memory. jansson encodes the
 * strings, but its values would hold a whole answer at once and have no unsigned 64-bit numbers.
 *
 * `key` is a plain word inside an object, and NULL inside an array or at the top. Write errors show in ferror(). */
#ifndef HEAPWIRE_TOOLS_CLI_WRITE_JSON_H
#define HEAPWIRE_TOOLS_CLI_WRITE_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json_writer {
    FILE *file;
    size_t depth;
    bool after_value;
};

void emit_object(struct json_writer *w, const char *key);
void emit_object_end(struct json_writer *w); /* The outermost one also ends the line. */
void emit_array(struct json_writer *w, const char *key);
void emit_array_end(struct json_writer *w);

void emit_null(struct json_writer *w, const char *key);
void emit_bool(struct json_writer *w, const char *key, bool value);
void emit_number(struct json_writer *w, const char *key, uint64_t value);
void emit_signed(struct json_writer *w, const char *key, int64_t value);
void emit_hex(struct json_writer *w, const char *key, uint64_t value);       /* As a string, "0x…". */
void emit_literal(struct json_writer *w, const char *key, const char *json); /* As it is. */
void emit_string(struct json_writer *w, const char *key, const char *text);

/* These write null for what the protocol leaves at 0 or empty when it is unknown. */
void emit_known_number(struct json_writer *w, const char *key, uint64_t value);
void emit_known_string(struct json_writer *w, const char *key, const char *text);

void emit_numbers(struct json_writer *w, const char *key, const uint64_t *values, size_t count);
void emit_strings(struct json_writer *w, const char *key, char *const *texts, size_t count);

#endif
