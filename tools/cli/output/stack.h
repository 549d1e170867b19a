/* stack.h: writes call stacks, for people and as JSON. */
#ifndef HEAPWIRE_TOOLS_CLI_OUTPUT_STACK_H
#define HEAPWIRE_TOOLS_CLI_OUTPUT_STACK_H

#include "tools/analysis/input/option.h"
#include "tools/analysis/session/stack_frames.h"
#include "tools/cli/write/json.h"
#include "tools/cli/write/terminal.h"

/* Says how to get names if most of the frames have none. */
void stack_print_symbol_advice(const struct terminal *t, const struct stack_frames *stack_frames);

/* "file.c:12", with or without the file's folder, or else the module. It is empty where the name says as much. The
 * caller frees it. */
char *stack_frame_location(const Heapwire__Frame *stack_frame, bool with_folder);

/* A frame's fields, into an object that is open. */
void stack_frame_emit_fields(struct json_writer *w, const Heapwire__Frame *stack_frame);

/* How much of each stack to show. */
struct stack_style {
    size_t max_depth; /* 0 for all. */
    bool brief;       /* A run of the standard library's frames takes one line. */
};

/* From --depth. Without it, stacks are brief unless `whole`. */
struct stack_style stack_choose_style(struct option_number depth, bool whole);

/* An empty line, and the start of a stack's heading: "#3  heap: ". It leaves room for the rest of that line. */
void stack_print_rank(const struct terminal *t, size_t index, const char *allocator, const char *name,
                      size_t rest_columns);

void stack_emit(struct json_writer *w, const struct stack_frames *stack_frames, struct stack stack);

/* A frame per line. Returns whether anything was left out. */
bool stack_print(const struct terminal *t, const struct stack_frames *stack_frames, struct stack stack, size_t indent,
                 struct stack_style style);

#endif
