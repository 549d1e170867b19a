/* pool_list.h: reads the values of --scan-pool into a list with a line for each. The commands, the launchers, the
 * collector and the agent share it. Uses no allocator. */
#ifndef HEAPWIRE_PROTO_WIRE_POOL_LIST_H
#define HEAPWIRE_PROTO_WIRE_POOL_LIST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "proto/wire/wire.h"

enum { POOL_LIST_BYTES = WIRE_MAX_NAME_BYTES + 1 /* With the terminator. */, POOL_LIST_MAX_NAME_BYTES = 255 };

static inline int pool_list_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* In any letter case. `word` is in lower case. */
static inline bool pool_list_starts_with(const char *text, size_t length, const char *word)
{
    for (size_t i = 0; word[i]; i++)
        if (i == length || pool_list_lower(text[i]) != word[i]) return false;
    return true;
}

static inline bool pool_list_is_id(const char *text, size_t length)
{
    uint32_t id = 0;
    size_t i = 0;
    for (; i < length && text[i] >= '0' && text[i] <= '9' && id <= UINT16_MAX; i++)
        id = id * 10 + (uint32_t)(text[i] - '0');
    return length && i == length && id <= UINT16_MAX;
}

/* Returns NULL, or why the text can name no pool. Only the session can tell whether a title has given such a name. */
static inline const char *pool_list_objection(const char *text, size_t length)
{
    static const char *const others[] = {"heap", "virtual", "reserved", "mapped"};
    if (!length) return "it is empty";
    if (length > POOL_LIST_MAX_NAME_BYTES) return "an allocator's name has at most 255 bytes";
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ') return "it has a control character";
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (length == strlen(others[i]) && pool_list_starts_with(text, length, others[i]))
            return i ? "only custom allocators can be scanned" : "the heap is always scanned";
    size_t prefix_length = strlen("custom:");
    if (pool_list_starts_with(text, length, "custom:") &&
        !pool_list_is_id(text + prefix_length, length - prefix_length))
        return "custom: must be followed by one id from 0 to 65535";
    return NULL;
}

/* Adds a line, unless the list has it already. Returns NULL, or what is wrong. */
static inline const char *pool_list_add(char list[POOL_LIST_BYTES], const char *text, size_t length)
{
    const char *objection = pool_list_objection(text, length);
    if (objection) return objection;
    char *line = list;
    for (; *line; line += strcspn(line, "\n") + 1)
        if (strncmp(line, text, length) == 0 && line[length] == '\n') return NULL;
    if ((size_t)(line - list) + length + 1 >= POOL_LIST_BYTES) return "the pools together have over 4096 bytes";
    memcpy(line, text, length);
    line[length] = '\n';
    line[length + 1] = '\0';
    return NULL;
}

/* Goes through the value of HEAPWIRE_SCAN_POOL. It has a pool per line, or on a single line, commas or semicolons
 * between them. So a name that has one of those needs a line break after it. */
struct pool_list_reader {
    const char *next, *separators;
    const char *pool; /* The current one. It is not terminated. */
    size_t length;
};

static inline struct pool_list_reader pool_list_read(const char *text)
{
    return (struct pool_list_reader){.next = text, .separators = strchr(text, '\n') ? "\r\n" : "\r,;"};
}

static inline bool pool_list_next(struct pool_list_reader *r)
{
    while (*r->next == ' ' || (*r->next && strchr(r->separators, *r->next))) r->next++;
    r->pool = r->next;
    r->length = strcspn(r->pool, r->separators);
    r->next += r->length;
    /* `set NAME=VALUE && game` leaves a space there. */
    while (r->length && r->pool[r->length - 1] == ' ') r->length--;
    return r->length != 0;
}

#endif
