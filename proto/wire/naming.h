/* naming.h: the rules for a session's name and labels, which the agent, the launchers and the collector share. */
#ifndef HEAPWIRE_PROTO_WIRE_NAMING_H
#define HEAPWIRE_PROTO_WIRE_NAMING_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "proto/base/text.h"

#define NAMING_LABEL_PREFIX "label:"
#define NAMING_NAME_PREFIX "name:"

/* Begins the first warning of an answer, if the search for its session passed a file that cannot be read. */
#define NAMING_AMBIGUITY_PREFIX "another session may be meant: "

enum { NAMING_MAX_LABELS = 256, NAMING_LABELS_BYTES = 1 << 16 /* With the terminator. */ };

/* A slash is not enough: a child process's session is named NAME/PROGRAM. */
static inline bool naming_looks_like_path(const char *text)
{
    const char *dot = strrchr(text, '.');
    return text[0] == '/' || text_starts_with(text, "./") || text_starts_with(text, "../") ||
           (dot && strcmp(dot, ".heapwire") == 0);
}

/* Why a name would not find its session when given alone, as the rest of a sentence about it. NULL if it would. */
static inline const char *naming_objection(const char *name)
{
    if (*name && !name[strspn(name, "0123456789")]) return "a number chooses a session by its id";
    if (strcmp(name, "latest") == 0) return "it chooses the newest session";
    if (text_starts_with(name, NAMING_LABEL_PREFIX) || text_starts_with(name, NAMING_NAME_PREFIX))
        return "'label:' and 'name:' start a search for a session";
    return naming_looks_like_path(name) ? "it reads as the path of a session file" : NULL;
}

/* Goes through the value of HEAPWIRE_LABELS. It has a label per line, or on a single line, a comma before each further
 * KEY=. Windows' shell cannot put a line break in a variable. */
struct naming_labels {
    const char *next;
    bool by_lines;
    const char *label; /* The current one. It is not terminated. */
    size_t length;
};

static inline struct naming_labels naming_labels_of(const char *text)
{
    return (struct naming_labels){.next = text, .by_lines = strchr(text, '\n') != NULL};
}

static inline bool naming_labels_next(struct naming_labels *l)
{
    const char *end = l->label = l->next + strspn(l->next, l->by_lines ? " \r\n" : " \r,");
    for (; *end && *end != '\n'; end++) {
        if (l->by_lines || *end != ',') continue;
        const char *key = end + 1 + strspn(end + 1, " ");
        size_t key_length = strcspn(key, "=, ");
        if (key_length && key[key_length] == '=') break;
    }
    l->next = end;
    /* `set NAME=VALUE && game` leaves a space there. */
    while (end > l->label && (end[-1] == '\r' || (end[-1] == ' ' && !l->by_lines))) end--;
    l->length = (size_t)(end - l->label);
    return l->length != 0;
}

#endif
