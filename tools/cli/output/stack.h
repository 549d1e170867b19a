/* stack.h: keeps the frames of an answer, and prints the call stacks that are made of them. */
#ifndef HEAPWIRE_TOOLS_CLI_OUTPUT_STACK_H
#define HEAPWIRE_TOOLS_CLI_OUTPUT_STACK_H

#include "heapwire.pb-c.h"
#include "tools/cli/write/json.h"
#include "tools/cli/write/terminal.h"

/* Starts zeroed. */
struct frames {
    Heapwire__Frame *items;
    size_t count, capacity;
};

/* Copies the page's frames, since later pages refer to them. */
void frames_add(struct frames *frames, const Heapwire__Response *page);

/* Valid until the next frames_add(). An index that the collector never defined gives a frame that says so. */
const Heapwire__Frame *frames_get(const struct frames *frames, uint32_t index);

void frames_release(struct frames *frames);

/* Whether its name is only "module+0xoffset". */
bool frame_is_unnamed(const Heapwire__Frame *frame);

/* Says how to get names if most of the frames have none. */
void frames_print_symbol_advice(const struct terminal *t, const struct frames *frames);

/* "file.c:12", with or without the file's folder, or else the module. It is empty where the name says as much. The
 * caller frees it. */
char *frame_location(const Heapwire__Frame *frame, bool with_folder);

/* A frame's fields, into an object that is open. */
void frame_emit_fields(struct json_writer *w, const Heapwire__Frame *frame);

struct stack {
    const uint32_t *indexes; /* Innermost first. */
    size_t count;
};

void stack_emit(struct json_writer *w, const struct frames *frames, struct stack stack);

/* A frame per line, at most max_frames of them (0 for all). With `brief`, runs of library plumbing take one line.
 * Returns whether anything was left out. */
bool stack_print(const struct terminal *t, const struct frames *frames, struct stack stack, size_t indent,
                 size_t max_frames, bool brief);

#endif
