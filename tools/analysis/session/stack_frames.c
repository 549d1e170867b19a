#include "tools/analysis/session/stack_frames.h"

#include <stdlib.h>
#include <string.h>

#include "tools/analysis/base/memory.h"

void stack_frames_add(struct stack_frames *stack_frames, const Heapwire__Response *page)
{
    stack_frames->items = memory_reserve(stack_frames->items, &stack_frames->capacity,
                                         stack_frames->count + page->n_frames, sizeof *stack_frames->items);
    for (size_t i = 0; i < page->n_frames; i++) {
        const Heapwire__Frame *from = page->frames[i];
        Heapwire__Frame *to = &stack_frames->items[stack_frames->count++];
        heapwire__frame__init(to);
        to->name = memory_copy(from->name);
        to->module = memory_copy(from->module);
        to->file = memory_copy(from->file);
        to->line = from->line;
        to->inlined = from->inlined;
    }
}

const Heapwire__Frame *stack_frames_get(const struct stack_frames *stack_frames, uint32_t index)
{
    static const Heapwire__Frame undefined = {.name = "[undefined frame]", .module = "", .file = ""};
    return index < stack_frames->count ? &stack_frames->items[index] : &undefined;
}

void stack_frames_release(struct stack_frames *stack_frames)
{
    for (size_t i = 0; i < stack_frames->count; i++) {
        free(stack_frames->items[i].name);
        free(stack_frames->items[i].module);
        free(stack_frames->items[i].file);
    }
    free(stack_frames->items);
    *stack_frames = (struct stack_frames){0};
}

bool stack_frame_is_unnamed(const Heapwire__Frame *stack_frame)
{
    size_t length = strlen(stack_frame->module);
    return strncmp(stack_frame->name, stack_frame->module, length) == 0 &&
           strncmp(stack_frame->name + length, "+0x", 3) == 0;
}

struct stack stack_innermost(struct stack stack, size_t count)
{
    if (count && count < stack.count) stack.count = count;
    return stack;
}
