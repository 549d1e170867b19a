/* stack_frames.h: keeps the stack frames of an answer, which its stacks refer to by index. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_SESSION_STACK_FRAMES_H
#define HEAPWIRE_TOOLS_ANALYSIS_SESSION_STACK_FRAMES_H

#include <stdbool.h>

#include "heapwire.pb-c.h"

/* Starts zeroed. */
struct stack_frames {
    Heapwire__Frame *items;
    size_t count, capacity;
};

/* Copies the page's frames, since later pages refer to them. */
void stack_frames_add(struct stack_frames *stack_frames, const Heapwire__Response *page);

/* Valid until the next stack_frames_add(). An index that the collector never defined gives a frame that says so. */
const Heapwire__Frame *stack_frames_get(const struct stack_frames *stack_frames, uint32_t index);

void stack_frames_release(struct stack_frames *stack_frames);

/* Whether its name is only "module+0xoffset". */
bool stack_frame_is_unnamed(const Heapwire__Frame *stack_frame);

struct stack {
    const uint32_t *indexes; /* Innermost first. */
    size_t count;
};

/* The innermost `count` frames. 0 keeps all. */
struct stack stack_innermost(struct stack stack, size_t count);

#endif
