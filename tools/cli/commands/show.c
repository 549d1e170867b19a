/* show.c: the `show` command. */
#include <stdlib.h>
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/allocation.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/stack.h"

enum { LABEL_COLUMNS = 13, FIRST_FREES = 10 };

static struct {
    bool all;
} given;

static const struct option_spec options[] = {
    {"all", OPTION_FLAG, &given.all, .help = "Show every free, not just the first 10"},
    {0},
};

static const char *free_kind(const Heapwire__Free *f)
{
    switch (f->kind) {
    case HEAPWIRE__FREE__KIND__KIND_SUPERSEDED: return "superseded";
    case HEAPWIRE__FREE__KIND__KIND_LATE: return "late";
    default: return "free";
    }
}

/* It took only address space from the reservation that the allocation's call made. */
static bool is_reservation_free(const Heapwire__Allocation *a, const Heapwire__Free *f)
{
    return *f->allocator && strcmp(f->allocator, a->allocator) != 0;
}

static void emit_frees(struct json_writer *w, const Heapwire__Response *answer, const struct stack_frames *stack_frames,
                       bool of_reservation)
{
    const Heapwire__Allocation *a = answer->allocations[0];
    emit_array(w, of_reservation ? "reservation_frees" : "frees");
    for (size_t i = 0; i < answer->n_frees; i++) {
        const Heapwire__Free *f = answer->frees[i];
        if (is_reservation_free(a, f) != of_reservation) continue;
        emit_object(w, NULL);
        emit_string(w, "kind", free_kind(f));
        emit_number(w, "time_ns", f->time_ns);
        emit_number(w, "thread", f->thread);
        emit_known_string(w, "thread_name", f->thread_name);
        emit_hex(w, "address", f->address);
        emit_number(w, "size", f->size);
        emit_known_string(w, "call", f->call);
        emit_strings(w, "flags", f->flags, f->n_flags);
        emit_hex(w, "user_data", f->user_data);
        emit_known_string(w, "tag", f->tag);
        stack_emit(w, stack_frames, (struct stack){f->stack, f->n_stack});
        emit_object_end(w);
    }
    emit_array_end(w);
}

static void emit_answer(const Heapwire__Response *answer, const struct stack_frames *stack_frames)
{
    const Heapwire__Allocation *a = answer->allocations[0];
    struct json_writer w = {.file = stdout};
    emit_object(&w, NULL);
    allocation_emit_fields(&w, a);
    stack_emit(&w, stack_frames, (struct stack){a->stack, a->n_stack});
    emit_frees(&w, answer, stack_frames, false);
    emit_frees(&w, answer, stack_frames, true);
    answer_emit_status(&w, answer->status);
    emit_object_end(&w);
}

static void print_field(const struct terminal *t, const char *label, enum style style, const char *value)
{
    terminal_print(t, STYLE_DIM, "  %-*s", LABEL_COLUMNS - 2, label);
    terminal_paragraph(t, style, LABEL_COLUMNS, "%s", value);
}

static void take_field(const struct terminal *t, const char *label, char *value)
{
    print_field(t, label, STYLE_PLAIN, value);
    free(value);
}

static void take_name(const struct terminal *t, const char *label, char *name)
{
    take_field(t, label, terminal_fit(t, name, terminal_room(t, LABEL_COLUMNS, 20)));
    free(name);
}

static void print_call(const struct terminal *t, const char *function, char *const *flags, size_t flag_count)
{
    if (!*function) return;
    char *joined = memory_join(flags, flag_count, " | ");
    take_field(t, "Call", memory_format(flag_count ? "%s(%s)" : "%s%s", function, joined));
    free(joined);
}

static void print_stack(const struct terminal *t, const struct stack_frames *stack_frames, struct stack stack)
{
    terminal_line(t, STYLE_DIM, "  Stack");
    stack_print(t, stack_frames, stack, 4, (struct stack_style){0});
}

static void print_allocation(const struct invocation *call, const Heapwire__Allocation *a,
                             const struct stack_frames *stack_frames)
{
    const struct terminal *t = &call->out;
    terminal_line(t, STYLE_BOLD, "Allocation %s", format_id(a->id).text);
    take_name(t, "Allocator", format_allocator(a->allocator, a->allocator_name));
    print_field(t, "Time", STYLE_PLAIN, format_exact_time(a->time_ns).text);
    take_name(t, "Thread", allocation_thread_text(a->thread, a->thread_name));
    if (*a->tag) print_field(t, "Tag", STYLE_PLAIN, a->tag);
    print_field(t, "Address", STYLE_PLAIN, format_hex(a->address).text);
    print_field(t, "Size", STYLE_PLAIN, format_exact_size(a->size).text);
    if (a->stands_for_count)
        take_field(t, "Stands for",
                   memory_format("~%s in ~%s", format_size(a->stands_for_bytes).text,
                                 format_counted(a->stands_for_count, "allocation").text));
    print_field(t, answer_unfreed_words(call).capitalized, a->unfreed_bytes ? STYLE_UNFREED : STYLE_PLAIN,
                format_exact_size(a->unfreed_bytes).text);
    if (a->unfreed_reserved_bytes)
        take_field(t, "Reserved", memory_format("%s left", format_exact_size(a->unfreed_reserved_bytes).text));
    if (allocation_has_user_data(a)) print_field(t, "User data", STYLE_PLAIN, format_hex(a->user_data).text);
    print_call(t, a->call, a->flags, a->n_flags);
    print_stack(t, stack_frames, (struct stack){a->stack, a->n_stack});
}

static void print_free(const struct terminal *t, const Heapwire__Response *answer, size_t index,
                       const struct stack_frames *stack_frames)
{
    const Heapwire__Allocation *a = answer->allocations[0];
    const Heapwire__Free *f = answer->frees[index];
    terminal_newline(t);
    terminal_line(t, STYLE_BOLD, "Free %zu of %zu%s", index + 1, answer->n_frees,
                  is_reservation_free(a, f) ? ", of address space only" : "");
    if (f->kind == HEAPWIRE__FREE__KIND__KIND_SUPERSEDED)
        print_field(t, "Superseded", STYLE_WARNING, "No free was recorded. This call allocated over the bytes.");
    if (f->kind == HEAPWIRE__FREE__KIND__KIND_LATE)
        print_field(t, "Late", STYLE_WARNING, "It was recorded after another thread had reused the bytes.");
    take_field(t, "Time",
               memory_format("%s, %s later", format_exact_time(f->time_ns).text,
                             format_duration(f->time_ns - a->time_ns).text));
    take_name(t, "Thread", allocation_thread_text(f->thread, f->thread_name));
    if (*f->tag) print_field(t, "Tag", STYLE_PLAIN, f->tag);
    if (f->address != a->address || f->size != a->size)
        print_field(t, "Address", STYLE_PLAIN, format_hex(f->address).text);
    print_field(t, "Size", STYLE_PLAIN, format_exact_size(f->size).text);
    if (allocation_has_user_data(a)) print_field(t, "User data", STYLE_PLAIN, format_hex(f->user_data).text);
    print_call(t, f->call, f->flags, f->n_flags);
    print_stack(t, stack_frames, (struct stack){f->stack, f->n_stack});
}

static void print_answer(const struct invocation *call, const Heapwire__Response *answer,
                         const struct stack_frames *stack_frames)
{
    const struct terminal *t = &call->out;
    answer_print_heading(t, answer->status);
    print_allocation(call, answer->allocations[0], stack_frames);
    size_t count = given.all || answer->n_frees < FIRST_FREES ? answer->n_frees : FIRST_FREES;
    for (size_t i = 0; i < count; i++) print_free(t, answer, i, stack_frames);
    if (!count || count < answer->n_frees) terminal_newline(t);
    if (!count)
        terminal_line(t, STYLE_PLAIN, "%s",
                      *call->selection->at_time ? "Nothing had freed any of it by then."
                                                : "Nothing has freed any of it.");
    if (count < answer->n_frees)
        terminal_line(t, STYLE_DIM, "The first %zu of %s. Add --all for every one.", count,
                      format_counted(answer->n_frees, "free").text);
    answer_print_warnings(t, answer->status);
}

static int run(struct invocation *call)
{
    Heapwire__ShowQuery query = HEAPWIRE__SHOW_QUERY__INIT;
    TRY(option_parse_number("allocation id", call->words.items[call->words.count - 1], &query.allocation_id,
                            call->err));
    const Heapwire__Response *answer = NULL;
    TRY(connection_ask_range(call, &query.base, &answer));
    if (!answer->n_allocations)
        return error_set(call->err, HEAPWIRE_EPROTO, "the collector's answer has no allocation");

    struct stack_frames stack_frames = {0};
    stack_frames_add(&stack_frames, answer);
    if (call->json)
        emit_answer(answer, &stack_frames);
    else
        print_answer(call, answer, &stack_frames);
    stack_frames_release(&stack_frames);
    return 0;
}

const struct command command_show = {
    .name = "show",
    .arguments = "[S] ID",
    .min_words = 1,
    .max_words = 2,
    .summary = "Show one allocation and its frees, with their stacks",
    .details = "ID is from 'heapwire allocations' or 'heapwire virtual'.",
    .examples = "heapwire show game 1207",
    .options = options,
    .selection = SELECTION_MOMENT,
    .run = run,
};
