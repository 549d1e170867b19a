#include "tools/cli/output/stack.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"
#include "tools/cli/output/names.h"

/* Longer names do not push the other frames' locations to the right. */
enum { ALIGNED_NAME_COLUMNS = 72, GAP = 2 };

void frames_add(struct frames *frames, const Heapwire__Response *page)
{
    frames->items =
        memory_reserve(frames->items, &frames->capacity, frames->count + page->n_frames, sizeof *frames->items);
    for (size_t i = 0; i < page->n_frames; i++) {
        const Heapwire__Frame *from = page->frames[i];
        Heapwire__Frame *to = &frames->items[frames->count++];
        heapwire__frame__init(to);
        to->name = memory_copy(from->name);
        to->module = memory_copy(from->module);
        to->file = memory_copy(from->file);
        to->line = from->line;
        to->inlined = from->inlined;
    }
}

const Heapwire__Frame *frames_get(const struct frames *frames, uint32_t index)
{
    static const Heapwire__Frame undefined = {.name = "[undefined frame]", .module = "", .file = ""};
    return index < frames->count ? &frames->items[index] : &undefined;
}

void frames_release(struct frames *frames)
{
    for (size_t i = 0; i < frames->count; i++) {
        free(frames->items[i].name);
        free(frames->items[i].module);
        free(frames->items[i].file);
    }
    free(frames->items);
    *frames = (struct frames){0};
}

bool frame_is_unnamed(const Heapwire__Frame *frame)
{
    size_t length = strlen(frame->module);
    return strncmp(frame->name, frame->module, length) == 0 && strncmp(frame->name + length, "+0x", 3) == 0;
}

void frames_print_symbol_advice(const struct terminal *t, const struct frames *frames)
{
    size_t unnamed_count = 0;
    for (size_t i = 0; i < frames->count; i++) unnamed_count += frame_is_unnamed(&frames->items[i]);
    if (unnamed_count > frames->count / 2)
        terminal_paragraph(t, STYLE_DIM, 0,
                           "Frames that read MODULE+0xOFFSET have no symbols. Record an unstripped build, or give "
                           "symbolize, run or serve the folder of its debug files with --symbols DIR.");
}

char *frame_location(const Heapwire__Frame *frame, bool with_folder)
{
    if (!*frame->file) return memory_copy(frame_is_unnamed(frame) ? "" : frame->module);
    const char *file = frame->file;
    for (const char *at = frame->file; *at && !with_folder; at++)
        if (*at == '/' || *at == '\\') file = at + 1;
    return frame->line ? memory_format("%s:%u", file, frame->line) : memory_copy(file);
}

void frame_emit_fields(struct json_writer *w, const Heapwire__Frame *frame)
{
    emit_string(w, "name", frame->name);
    emit_string(w, "module", frame->module);
    if (*frame->file) emit_string(w, "file", frame->file);
    if (frame->line) emit_number(w, "line", frame->line);
    if (frame->inlined) emit_bool(w, "inlined", true);
}

void stack_emit(struct json_writer *w, const struct frames *frames, struct stack stack)
{
    emit_array(w, "stack");
    for (size_t i = 0; i < stack.count; i++) {
        emit_object(w, NULL);
        frame_emit_fields(w, frames_get(frames, stack.indexes[i]));
        emit_object_end(w);
    }
    emit_array_end(w);
}

/* A frame, or a note in place of some. */
struct line {
    const Heapwire__Frame *frame;
    size_t skipped_count;
    const char *skipped_noun;
};

static bool is_plumbing_at(const struct frames *frames, struct stack stack, size_t at)
{
    const Heapwire__Frame *frame = frames_get(frames, stack.indexes[at]);
    /* The main that Rust's compiler writes only starts the library, which calls the title's own. */
    return names_is_plumbing(frame) ||
           (at > 0 && strcmp(frame->name, "main") == 0 &&
            text_starts_with(frames_get(frames, stack.indexes[at - 1])->name, "std::rt::lang_start"));
}

static size_t choose_lines(const struct frames *frames, struct stack stack, size_t max_frames, bool brief,
                           struct line *lines)
{
    size_t count = 0, shown = 0;
    for (size_t at = 0; at < stack.count;) {
        size_t run = 0, left = stack.count - at;
        while (brief && run < left && is_plumbing_at(frames, stack, at + run)) run++;
        if (run == left && at > 0) break; /* How a program or thread starts tells nothing. */
        if (max_frames && shown == max_frames) {
            lines[count++] = (struct line){NULL, left, "more frame"};
            break;
        }
        /* The outermost frame of a run is the one that the title called. */
        if (run > 2 && run < left) {
            lines[count++] = (struct line){NULL, run - 1, "library frame"};
            at += run - 1;
        }
        lines[count++] = (struct line){.frame = frames_get(frames, stack.indexes[at++])};
        shown++;
    }
    return count;
}

struct layout {
    size_t room, name_width, short_location_width, long_location_width;
};

static void widen(size_t *width, char *owned_text)
{
    size_t needed = terminal_text_width(owned_text);
    if (needed > *width) *width = needed;
    free(owned_text);
}

static void print_frame(const struct terminal *t, const Heapwire__Frame *frame, const struct layout *layout)
{
    size_t location_room = layout->short_location_width;
    if (location_room > layout->room * 2 / 5) location_room = layout->room * 2 / 5;
    size_t name_room = layout->room - GAP - location_room;
    size_t column = layout->name_width < name_room ? layout->name_width : name_room;
    if (column > ALIGNED_NAME_COLUMNS && t->width == TERMINAL_UNLIMITED) column = ALIGNED_NAME_COLUMNS;
    location_room = layout->room - GAP - column;

    char *name = names_shorten(t, frame->name, t->width == TERMINAL_UNLIMITED ? name_room : column, name_room);
    char *location = frame_location(frame, layout->long_location_width <= location_room);
    char *fitted = terminal_fit(t, location, location_room);
    terminal_write(t, STYLE_PLAIN, name);
    if (*fitted) {
        size_t width = terminal_text_width(name);
        terminal_spaces(t, GAP + (width < column ? column - width : 0));
        terminal_write(t, STYLE_DIM, fitted);
    }
    terminal_newline(t);
    free(fitted);
    free(location);
    free(name);
}

bool stack_print(const struct terminal *t, const struct frames *frames, struct stack stack, size_t indent,
                 size_t max_frames, bool brief)
{
    if (!stack.count) {
        terminal_spaces(t, indent);
        terminal_line(t, STYLE_DIM, "(no stack was recorded)");
        return false;
    }
    struct line *lines = memory_zeroed(stack.count + 1, sizeof *lines);
    size_t count = choose_lines(frames, stack, max_frames, brief, lines);
    struct layout layout = {.room = terminal_room(t, indent, 30)};
    for (size_t i = 0; i < count; i++) {
        if (!lines[i].frame) continue;
        widen(&layout.name_width, names_shorten(t, lines[i].frame->name, layout.room * 3 / 5, layout.room));
        widen(&layout.short_location_width, frame_location(lines[i].frame, false));
        widen(&layout.long_location_width, frame_location(lines[i].frame, true));
    }
    bool left_out = false;
    for (size_t i = 0; i < count; i++) {
        terminal_spaces(t, indent);
        if (lines[i].frame) {
            print_frame(t, lines[i].frame, &layout);
            continue;
        }
        terminal_line(t, STYLE_DIM, "%s %s", terminal_ellipsis(t),
                      format_counted(lines[i].skipped_count, lines[i].skipped_noun).text);
        left_out = true;
    }
    free(lines);
    return left_out;
}
