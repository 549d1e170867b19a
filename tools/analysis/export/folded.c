#include "tools/analysis/export/folded.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/base/sort.h"

struct folder {
    const struct profile *profile;
    char **names; /* By frame, and one more for any that the answer lacks. */
};

/* The format has no escapes. */
static char *make_name(const char *text)
{
    char *name = memory_check(text_printable(*text ? text : "?"));
    for (char *c = name; (c = strchr(c, ';'));) *c = ':';
    return name;
}

static const char *name_at(const struct folder *f, const Heapwire__StackTotals *stack, size_t from_outermost)
{
    size_t stack_frame = stack->stack[stack->n_stack - 1 - from_outermost], count = f->profile->stack_frames.count;
    return f->names[stack_frame < count ? stack_frame : count];
}

static int compare_stacks(const void *left, const void *right, void *folder)
{
    const Heapwire__StackTotals *a = *(Heapwire__StackTotals *const *)left, *b = *(Heapwire__StackTotals *const *)right;
    int order = strcmp(profile_allocator(a), profile_allocator(b));
    for (size_t i = 0; !order && i < a->n_stack && i < b->n_stack; i++) {
        const char *a_name = name_at(folder, a, i), *b_name = name_at(folder, b, i);
        if (a_name != b_name) order = strcmp(a_name, b_name);
    }
    return order ? order : (a->n_stack > b->n_stack) - (a->n_stack < b->n_stack);
}

static void write_line(FILE *file, const struct folder *f, const Heapwire__StackTotals *stack, uint64_t value)
{
    if (f->profile->has_several_allocators) {
        char *allocator = make_name(profile_allocator(stack));
        fprintf(file, "[%s];", allocator);
        free(allocator);
    }
    for (size_t i = 0; i < stack->n_stack; i++) {
        if (i) putc(';', file);
        fputs(name_at(f, stack, i), file);
    }
    fprintf(file, " %" PRIu64 "\n", value);
}

void folded_write(FILE *file, const struct profile *p)
{
    struct folder f = {p, memory_zeroed(p->stack_frames.count + 1, sizeof(char *))};
    for (size_t i = 0; i <= p->stack_frames.count; i++)
        f.names[i] = make_name(stack_frames_get(&p->stack_frames, (uint32_t)i)->name);
    const Heapwire__StackTotals **stacks = memory_zeroed(p->answer->n_stacks + 1, sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; i < p->answer->n_stacks; i++)
        if (profile_value(p->answer->stacks[i]->totals, p->value)) stacks[count++] = p->answer->stacks[i];
    sort_items(stacks, count, sizeof(void *), compare_stacks, &f);

    /* Stacks that differ only in their lines are one here. */
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += profile_value(stacks[i]->totals, p->value);
        if (i + 1 < count && compare_stacks(&stacks[i], &stacks[i + 1], &f) == 0) continue;
        write_line(file, &f, stacks[i], sum);
        sum = 0;
    }
    for (size_t i = 0; i <= p->stack_frames.count; i++) free(f.names[i]);
    free(f.names);
    free(stacks);
}
