#include "tools/analysis/export/pprof.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "pprof.pb-c.h"
#include "proto/base/numbers.h"
#include "proto/base/text.h"
#include "tools/analysis/base/memory.h"

struct writer {
    ProtobufCBuffer buffer; /* First, so that append() can find the rest. */
    FILE *file;
    const struct profile *profile;
    z_stream gzip;
    json_t *strings, *mappings, *functions, *roots; /* Each gives the number of a key. */
    uint64_t *location_ids;
    size_t location_capacity;
};

static void compress_input(struct writer *w, int flush)
{
    do {
        uint8_t out[1 << 14];
        w->gzip.next_out = out;
        w->gzip.avail_out = sizeof out;
        deflate(&w->gzip, flush);
        fwrite(out, 1, sizeof out - w->gzip.avail_out, w->file);
    } while (!w->gzip.avail_out);
}

static void append(ProtobufCBuffer *buffer, size_t size_bytes, const uint8_t *data)
{
    struct writer *w = (struct writer *)buffer;
    w->gzip.next_in = (uint8_t *)data;
    w->gzip.avail_in = (unsigned)size_bytes;
    compress_input(w, Z_NO_FLUSH);
}

/* Protobuf messages that follow each other read as one, so the profile is written a part at a time. */
#define PUT(w, field, item)                                                                                            \
    do {                                                                                                               \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                                    \
        __typeof__(*part.field) only = (item);                                                                         \
        part.field = &only;                                                                                            \
        part.n_##field = 1;                                                                                            \
        pprof__profile__pack_to_buffer(&part, &(w)->buffer);                                                           \
    } while (0)

/* Numbers the keys from 0, and returns whether this one is new. */
static bool number_key(json_t *numbers, const char *key, uint64_t *out)
{
    const json_t *known = json_object_get(numbers, key);
    *out = known ? (uint64_t)json_integer_value(known) : json_object_size(numbers);
    if (!known && json_object_set_new_nocheck(numbers, key, json_integer((json_int_t)*out)) < 0) memory_check(NULL);
    return !known;
}

/* pprof prints text to a terminal as it is. */
static int64_t put_string(struct writer *w, const char *text)
{
    uint64_t index;
    if (!number_key(w->strings, text, &index)) return (int64_t)index;
    char *printable = memory_check(text_printable(text));
    PUT(w, strings, printable);
    free(printable);
    return (int64_t)index;
}

static Pprof__Measure make_measure(struct writer *w, const char *name, const char *unit)
{
    Pprof__Measure measure = PPROF__MEASURE__INIT;
    measure.name = put_string(w, name);
    measure.unit = put_string(w, unit);
    return measure;
}

static const char *find_build_id(const Heapwire__Session *session, const char *module)
{
    size_t length = strlen(module);
    for (size_t i = 0; i < session->n_modules; i++) {
        const char *path = session->modules[i]->path, *end = strchr(path, '\0');
        if ((size_t)(end - path) > length && strchr("/\\", *(end - length - 1)) && strcmp(end - length, module) == 0)
            return session->modules[i]->build_id;
    }
    return "";
}

static uint64_t put_mapping(struct writer *w, const char *module)
{
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    if (!*module) return 0;
    bool is_new = number_key(w->mappings, module, &mapping.id);
    mapping.id++;
    if (!is_new) return mapping.id;
    mapping.file = put_string(w, module);
    mapping.build_id = put_string(w, find_build_id(w->profile->session, module));
    mapping.has_functions = mapping.has_files = mapping.has_lines = mapping.has_inlined_frames = true;
    PUT(w, mappings, &mapping);
    return mapping.id;
}

static uint64_t put_function(struct writer *w, const Heapwire__Frame *stack_frame)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.name = put_string(w, stack_frame->name);
    function.file = put_string(w, stack_frame->file);
    char key[48];
    snprintf(key, sizeof key, "%" PRId64 " %" PRId64, function.name, function.file);
    bool is_new = number_key(w->functions, key, &function.id);
    function.id++;
    if (is_new) PUT(w, functions, &function);
    return function.id;
}

static void put_location(struct writer *w, uint64_t id, const Heapwire__Frame *stack_frame)
{
    Pprof__Line line = PPROF__LINE__INIT;
    line.function_id = put_function(w, stack_frame);
    line.number = stack_frame->line;
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = id;
    location.mapping_id = put_mapping(w, stack_frame->module);
    location.line = &line;
    PUT(w, locations, &location);
}

/* The location of a frame that stands for an allocator. These follow those of the answer's frames. */
static uint64_t put_root(struct writer *w, const char *allocator)
{
    uint64_t id;
    bool is_new = number_key(w->roots, allocator, &id);
    id += w->profile->stack_frames.count + 1;
    if (!is_new) return id;
    Heapwire__Frame stack_frame = HEAPWIRE__FRAME__INIT;
    stack_frame.name = memory_format("[%s]", allocator);
    put_location(w, id, &stack_frame);
    free(stack_frame.name);
    return id;
}

static void add_label(struct writer *w, Pprof__Sample *sample, Pprof__Label *room, const char *key, const char *text)
{
    if (!*text) return;
    Pprof__Label *label = sample->labels[sample->n_labels] = &room[sample->n_labels];
    sample->n_labels++;
    pprof__label__init(label);
    label->key = put_string(w, key);
    label->text = put_string(w, text);
}

static void put_sample(struct writer *w, const Heapwire__StackTotals *stack)
{
    enum { MAX_LABELS = 3 };
    const struct profile *p = w->profile;
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.location_ids = w->location_ids =
        memory_reserve(w->location_ids, &w->location_capacity, stack->n_stack + 1, sizeof *w->location_ids);
    for (size_t i = 0; i < stack->n_stack; i++)
        sample.location_ids[sample.n_location_ids++] = (uint64_t)stack->stack[i] + 1;
    const char *allocator = profile_allocator(stack);
    if (p->has_several_allocators) sample.location_ids[sample.n_location_ids++] = put_root(w, allocator);

    int64_t values[PROFILE_VALUES];
    for (int i = 0; i < PROFILE_VALUES; i++) values[i] = (int64_t)profile_value(stack->totals, i);
    sample.values = values;
    sample.n_values = PROFILE_VALUES;

    Pprof__Label labels[MAX_LABELS], *label_list[MAX_LABELS];
    sample.labels = label_list;
    add_label(w, &sample, labels, "allocator", allocator);
    add_label(w, &sample, labels, "heap", allocator == stack->allocator ? "" : stack->allocator);
    add_label(w, &sample, labels, "tag", stack->tag);
    PUT(w, samples, &sample);
}

static void put_comment(struct writer *w, const char *start, const char *rest)
{
    char *text = memory_format("%s%s", start, rest);
    PUT(w, comments, put_string(w, text));
    free(text);
}

static void put_header(struct writer *w)
{
    static const char *const names[PROFILE_VALUES] = {"alloc_objects", "alloc_space", "inuse_objects", "inuse_space"};
    const struct profile *p = w->profile;
    const Heapwire__Status *status = p->answer->status;
    put_string(w, "");
    put_mapping(w, p->session->program);
    for (int i = 0; i < PROFILE_VALUES; i++) {
        Pprof__Measure type = make_measure(w, names[i], i % 2 ? "bytes" : "count");
        PUT(w, sample_types, &type);
    }
    Pprof__Measure period_type = make_measure(w, "space", "bytes");
    Pprof__Profile header = PPROF__PROFILE__INIT;
    header.unix_ns = (int64_t)(p->session->started_unix_ns + status->from_ns);
    header.duration_ns = (int64_t)(status->to_ns - status->from_ns);
    header.period_type = &period_type;
    header.period = 1;
    for (size_t i = 0; i < p->answer->n_allocators; i++) {
        const Heapwire__AllocatorTotals *a = p->answer->allocators[i];
        if (!profile_error(a->totals, PROFILE_UNFREED_BYTES)) continue;
        /* The values are scaled already, as in Go's own heap profiles. */
        header.period = (int64_t)status->sample_bytes;
        char *errors = memory_format(" has estimates, whose totals have errors of %" PRIu64
                                     " bytes in inuse_space and %" PRIu64 " in alloc_space",
                                     profile_error(a->totals, PROFILE_UNFREED_BYTES),
                                     profile_error(a->totals, PROFILE_ALLOCATED_BYTES));
        put_comment(w, a->allocator, errors);
        free(errors);
    }
    header.default_sample_type = put_string(w, names[p->value]);
    put_comment(w, "heapwire ", p->description);
    for (size_t i = 0; i < p->warning_count; i++) put_comment(w, "warning: ", p->warnings[i]);
    pprof__profile__pack_to_buffer(&header, &w->buffer);
}

void pprof_write(FILE *file, const struct profile *p)
{
    enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };
    struct writer w = {.buffer = {append}, .file = file, .profile = p};
    json_t **tables[] = {&w.strings, &w.mappings, &w.functions, &w.roots};
    for (size_t i = 0; i < COUNT_OF(tables); i++) *tables[i] = memory_check(json_object());
    if (deflateInit2(&w.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        memory_check(NULL);
    put_header(&w);
    for (size_t i = 0; i < p->stack_frames.count; i++) put_location(&w, i + 1, &p->stack_frames.items[i]);
    for (size_t i = 0; i < p->answer->n_stacks; i++) put_sample(&w, p->answer->stacks[i]);
    compress_input(&w, Z_FINISH);
    deflateEnd(&w.gzip);
    for (size_t i = 0; i < COUNT_OF(tables); i++) json_decref(*tables[i]);
    free(w.location_ids);
}
