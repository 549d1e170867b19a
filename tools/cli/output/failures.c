#include "tools/cli/output/failures.h"

#include <stdlib.h>

#include "tools/analysis/base/format.h"
#include "tools/cli/output/allocation.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/stack.h"

enum { FIRST_STACKS = 3, INDENT = 4 };

void failures_emit(struct json_writer *w, const Heapwire__Response *answer)
{
    struct stack_frames stack_frames = {0};
    stack_frames_add(&stack_frames, answer);
    emit_array(w, "failed_allocations");
    for (size_t i = 0; i < answer->n_failed_allocations; i++) {
        const Heapwire__FailedAllocation *f = answer->failed_allocations[i];
        emit_object(w, NULL);
        emit_number(w, "number", f->number);
        emit_string(w, "allocator", f->allocator);
        emit_known_string(w, "allocator_name", f->allocator_name);
        emit_number(w, "time_ns", f->time_ns);
        emit_number(w, "size", f->size);
        emit_number(w, "thread", f->thread);
        emit_known_string(w, "thread_name", f->thread_name);
        emit_known_string(w, "tag", f->tag);
        emit_number(w, "repeat", f->repeat);
        emit_number(w, "repeat_count", f->repeat_count);
        stack_emit(w, &stack_frames, (struct stack){f->stack, f->n_stack});
        emit_object_end(w);
    }
    emit_array_end(w);
    stack_frames_release(&stack_frames);
}

static void print_failure(struct invocation *call, const Heapwire__Session *s, const Heapwire__FailedAllocation *f,
                          const struct stack_frames *stack_frames, bool all)
{
    const struct terminal *t = &call->out;
    terminal_newline(t);
    terminal_print(t, STYLE_BOLD, "Failure %s at %s: ", format_id(f->number).text, format_time(f->time_ns).text);
    terminal_line(t, STYLE_UNFREED, "%s",
                  f->size == UINT64_MAX ? "more bytes than can be counted" : format_exact_size(f->size).text);

    char *facts = format_allocator(f->allocator, f->allocator_name);
    memory_append(&facts, ", thread %s",
                  (char *)invocation_keep(call, allocation_thread_text(f->thread, f->thread_name)));
    if (*f->tag) memory_append(&facts, ", tag %s", f->tag);
    if (f->repeat_count > 1)
        memory_append(&facts, "; %s of %s on this stack", format_count(f->repeat).text,
                      format_count(f->repeat_count).text);
    terminal_spaces(t, 2);
    terminal_paragraph(t, STYLE_PLAIN, 2, "%s", facts);
    free(facts);

    stack_print(t, stack_frames, (struct stack){f->stack, f->n_stack}, INDENT,
                stack_choose_style((struct option_number){0}, all));
    const char *rest = invocation_keep(call, memory_format(" --at failure:%s", format_id(f->number).text));
    answer_print_next(t, "  What was live then:", answer_command(call, "unfreed", s->id, rest));
}

void failures_print(struct invocation *call, const Heapwire__Response *answer, bool all)
{
    const Heapwire__Session *s = answer->sessions[0];
    struct stack_frames stack_frames = {0};
    stack_frames_add(&stack_frames, answer);
    size_t shown_count = 0;
    for (size_t i = 0; i < answer->n_failed_allocations && !ferror(call->out.file); i++) {
        const Heapwire__FailedAllocation *f = answer->failed_allocations[i];
        if (!all && (f->repeat > 1 || shown_count == FIRST_STACKS) && i + 1 < answer->n_failed_allocations) continue;
        print_failure(call, s, f, &stack_frames, all);
        shown_count++;
    }
    stack_frames_release(&stack_frames);
    if (shown_count >= s->failed_allocation_count) return;
    const char *ellipsis = terminal_ellipsis(&call->out);
    struct formatted more = format_counted(s->failed_allocation_count - shown_count, "more failure");
    if (shown_count == answer->n_failed_allocations)
        terminal_line(&call->out, STYLE_DIM, "%s %s, only counted", ellipsis, more.text);
    else
        terminal_line(&call->out, STYLE_DIM, "%s %s (--all lists %s)", ellipsis, more.text,
                      answer->n_failed_allocations < s->failed_allocation_count ? "more of them" : "them");
}
