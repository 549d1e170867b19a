#include "tools/analysis/export/csv.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/base/text.h"
#include "tools/analysis/base/memory.h"

/* Excel's cell holds 32,767 characters, and a longer one spills into further rows. */
enum { MAX_CELL_BYTES = 32000 };

/* What follows makes a formula at the start of a cell. Spreadsheets for East Asia take the wide forms too. */
static bool starts_formula(const char *text)
{
    static const char *const starts[] = {"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"};
    text += strspn(text, " \"");
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts_with(text, starts[i])) return true;
    return false;
}

/* A spreadsheet that is set to split at semicolons does so inside the quotes too. */
static void put_text(FILE *file, const char *raw, const char *separator)
{
    char *text = memory_check(text_printable(raw));
    char cell[2 * MAX_CELL_BYTES + 32], *end = cell;
    if (*text) *end++ = '"';
    size_t length = 0;
    for (const char *c = text; *c; c++, length++) {
        if (length >= MAX_CELL_BYTES && (*c & 0xc0) != 0x80) {
            end = text_append(end, "...");
            break;
        }
        bool is_guarded = (c == text || c[-1] == ';') && starts_formula(c);
        if (is_guarded) *end++ = '\'';
        length += is_guarded;
        if (*c == '"') *end++ = '"';
        *end++ = *c;
    }
    if (*text) *end++ = '"';
    fwrite(cell, 1, (size_t)(text_append(end, separator) - cell), file);
    free(text);
}

/* Where it was allocated, and the whole stack on one line. */
static void put_stack(FILE *file, const struct stack_frames *stack_frames, struct stack stack, bool has_more)
{
    const Heapwire__Frame *innermost = stack_frames_get(stack_frames, stack.count ? stack.indexes[0] : UINT32_MAX);
    put_text(file, innermost->name, ",");
    put_text(file, innermost->module, ",");
    put_text(file, innermost->file, ",");
    if (innermost->line) fprintf(file, "%" PRIu32, innermost->line);
    putc(',', file);

    char text[MAX_CELL_BYTES + 16];
    size_t length = 0;
    text[0] = '\0';
    for (size_t i = 0; i < stack.count && length < sizeof text; i++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%s", i ? " < " : "",
                                   stack_frames_get(stack_frames, stack.indexes[i])->name);
    put_text(file, text, has_more ? "," : "\r\n");
}

/* The columns of a sampled session come last, so that the others keep their places. */
static void put_headings(FILE *file, const char *own, const char *of_sample)
{
    fprintf(file, "%s,function,module,file,line,stack%s\r\n", own, of_sample);
}

void csv_write_stacks(FILE *file, const struct profile *p)
{
    bool is_sampled = p->session->sample_bytes;
    put_headings(file, "allocator,allocator_name,tag,allocation_count,allocated_bytes,unfreed_count,unfreed_bytes",
                 is_sampled ? ",allocation_count_error,allocated_bytes_error,unfreed_count_error,unfreed_bytes_error"
                            : "");
    for (size_t i = 0; i < p->answer->n_stacks; i++) {
        const Heapwire__StackTotals *stack = p->answer->stacks[i];
        put_text(file, stack->allocator, ",");
        put_text(file, profile_allocator_name(p, stack->allocator), ",");
        put_text(file, stack->tag, ",");
        for (int value = 0; value < PROFILE_VALUES; value++)
            fprintf(file, "%" PRIu64 ",", profile_value(stack->totals, value));
        put_stack(file, &p->stack_frames, (struct stack){stack->stack, stack->n_stack}, is_sampled);
        for (int value = 0; is_sampled && value < PROFILE_VALUES; value++)
            fprintf(file, "%" PRIu64 "%s", profile_error(stack->totals, value),
                    value + 1 < PROFILE_VALUES ? "," : "\r\n");
    }
}

void csv_write_allocation_headings(FILE *file, const struct profile *p)
{
    put_headings(file,
                 "id,allocator,allocator_name,tag,time_ns,thread,thread_name,address,size,unfreed_bytes,user_data",
                 p->session->sample_bytes ? ",stands_for_count,stands_for_bytes" : "");
}

void csv_write_allocation(FILE *file, const struct profile *p, const Heapwire__Allocation *a)
{
    fprintf(file, "%" PRIu64 ",", a->id);
    put_text(file, a->allocator, ",");
    put_text(file, a->allocator_name, ",");
    put_text(file, a->tag, ",");
    fprintf(file, "%" PRIu64 ",%" PRIu32 ",", a->time_ns, a->thread);
    put_text(file, a->thread_name, ",");
    fprintf(file, "0x%" PRIx64 ",%" PRIu64 ",%" PRIu64 ",0x%" PRIx64 ",", a->address, a->size, a->unfreed_bytes,
            a->user_data);
    put_stack(file, &p->stack_frames, (struct stack){a->stack, a->n_stack}, p->session->sample_bytes);
    if (p->session->sample_bytes)
        fprintf(file, "%" PRIu64 ",%" PRIu64 "\r\n", max_u64(a->stands_for_count, 1),
                max_u64(a->stands_for_bytes, a->size));
}
