#include "agent/base/settings.h"

#include <stddef.h>
#include <string.h>

#include "agent/base/clock.h"
#include "agent/base/warning.h"
#include "proto/wire/pool_list.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { DEFAULT_BUFFER_BYTES = 64 << 20, DEFAULT_STACK_DEPTH = 256, DEFAULT_EXIT_WAIT_S = 5 };

const char *settings_find(const char *const *list, const char *name)
{
    size_t length = strlen(name);
    for (; list && *list; list++)
        if (strncmp(*list, name, length) == 0 && (*list)[length] == '=') return *list + length + 1;
    return NULL;
}

static bool copy_text(char *out, size_t capacity, const char *text, size_t length)
{
    if (length >= capacity) return false;
    memcpy(out, text, length);
    out[length] = '\0';
    return true;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *out)
{
    uint64_t value = 0;
    for (; is_digit(*text) && value <= max; text++) value = value * 10 + (uint64_t)(*text - '0');
    *out = value;
    return !*text && value >= min && value <= max;
}

static bool parse_choice(const char *text, const char *no, const char *yes, bool *out)
{
    *out = strcmp(text, yes) == 0;
    return *out || strcmp(text, no) == 0;
}

static bool parse_collector(struct settings *s, const char *text)
{
    const char *host = text, *host_end = strrchr(text, ':'), *rest = host_end;
    if (*text == '[') {
        host++;
        host_end = strchr(text, ']');
        if (!host_end) return false;
        rest = host_end + 1;
    } else if (!host_end) {
        rest = host_end = text + strlen(text);
    }
    uint64_t port = WIRE_DEFAULT_PORT;
    if (*rest && (*rest != ':' || !parse_number(rest + 1, 1, UINT16_MAX, &port))) return false;
    s->port = (uint16_t)port;
    return host_end > host && copy_text(s->host, sizeof s->host, host, (size_t)(host_end - host)) &&
           copy_text(s->collector, sizeof s->collector, text, strlen(text));
}

static bool parse_capture(struct settings *s, const char *text)
{
    static const struct {
        const char *name;
        unsigned kinds;
    } words[] = {{"heap", KIND_HEAP}, {"virtual", KIND_VIRTUAL}, {"custom", KIND_CUSTOM}, {"all", KIND_ALL}};

    s->kinds = 0;
    s->kinds_given = true;
    if (strcmp(text, "none") == 0) return true;
    for (;; text++) {
        size_t length = strcspn(text, ","), i = 0;
        while (i < COUNT_OF(words) && (strncmp(text, words[i].name, length) != 0 || words[i].name[length])) i++;
        if (i == COUNT_OF(words)) return false;
        s->kinds |= words[i].kinds;
        text += length;
        if (!*text) return true;
    }
}

/* The C library's own parsers follow the title's locale. */
static double take_decimal(const char **cursor)
{
    const char *text = *cursor;
    double number = 0, place = 1;
    for (; is_digit(*text); text++) number = number * 10 + (*text - '0');
    if (*text == '.')
        for (text++; is_digit(*text); text++) number += (place /= 10) * (*text - '0');
    *cursor = *text == ' ' ? text + 1 : text;
    return number;
}

static bool parse_exit_wait(struct settings *s, const char *text)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"", 1e9}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};

    if (!is_digit(*text)) return false;
    double number = take_decimal(&text);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(text, units[i].name) != 0 || number * units[i].ns > 168 * 3600e9) continue;
        s->exit_wait_ns = (uint64_t)(number * units[i].ns);
        return true;
    }
    return false;
}

static bool parse_size(const char *text, double min_bytes, double max_bytes, uint64_t *out)
{
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1},          {"b", 1},       {"kb", 1e3},      {"mb", 1e6},    {"gb", 1e9},     {"k", 1 << 10},
                 {"kib", 1 << 10}, {"m", 1 << 20}, {"mib", 1 << 20}, {"g", 1 << 30}, {"gib", 1 << 30}};

    double number = take_decimal(&text);
    char unit[4];
    if (!copy_text(unit, sizeof unit, text, strlen(text))) return false;
    for (char *c = unit; *c; c++)
        if (*c >= 'A' && *c <= 'Z') *c = (char)(*c - 'A' + 'a');
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double bytes = number * units[i].bytes;
        if (strcmp(unit, units[i].name) != 0 || bytes < min_bytes || bytes > max_bytes) continue;
        *out = (uint64_t)bytes;
        return true;
    }
    return false;
}

static bool parse_buffer(struct settings *s, const char *text)
{
    return parse_size(text, 64 << 10, 64.0 * (1 << 30), &s->buffer_bytes);
}

static bool parse_sample(struct settings *s, const char *text)
{
    return parse_size(text, 1, WIRE_MAX_SAMPLE_BYTES, &s->sample_bytes);
}

static bool parse_sample_seed(struct settings *s, const char *text)
{
    return parse_number(text, 1, UINT32_MAX, &s->sample_seed);
}

static bool parse_stack_depth(struct settings *s, const char *text)
{
    uint64_t depth;
    if (!parse_number(text, 1, WIRE_MAX_STACK_DEPTH, &depth)) return false;
    /* The marker of a truncated stack counts as a stack frame too. */
    s->stack_depth = depth < WIRE_MAX_STACK_DEPTH ? (unsigned)depth : WIRE_MAX_STACK_DEPTH - 1;
    return true;
}

static bool parse_root_pid(struct settings *s, const char *text)
{
    return parse_number(text, 1, UINT32_MAX, &s->root_pid);
}

static bool parse_on_full(struct settings *s, const char *text)
{
    return parse_choice(text, "wait", "drop", &s->drop_when_full);
}

static bool parse_free_stacks(struct settings *s, const char *text)
{
    return parse_choice(text, "0", "1", &s->free_stacks);
}

static bool parse_children(struct settings *s, const char *text)
{
    return parse_choice(text, "0", "1", &s->children);
}

static bool parse_clock(struct settings *s, const char *text)
{
    return parse_choice(text, "auto", "os", &s->os_clock);
}

static bool parse_hooks(struct settings *s, const char *text)
{
    if (!copy_text(s->hooks, sizeof s->hooks, text, strlen(text))) return false;
    struct hook_spec spec;
    for (size_t length, count = 0; (length = hook_spec_next(&text)); text += length)
        if (++count > HOOK_SPEC_MAX_COUNT || hook_spec_parse(text, length, &spec)) return false;
    return true;
}

static bool parse_scan_pools(struct settings *s, const char *text)
{
    for (struct pool_list_reader r = pool_list_read(text); pool_list_next(&r);)
        if (pool_list_add(s->scan_pools, r.pool, r.length)) return false;
    return true;
}

static bool parse_snapshot(struct settings *s, const char *text)
{
    return parse_choice(text, "0", "1", &s->exit_snapshot);
}

#define TEXT_FIELD(field) NULL, offsetof(struct settings, field), sizeof((struct settings *)0)->field

static const struct setting {
    const char *name, *expected;
    bool (*parse)(struct settings *s, const char *text); /* NULL for text that is copied to the field below. */
    size_t offset, capacity;
} table[] = {
    {"HEAPWIRE_COLLECTOR", "HOST:PORT", parse_collector, 0, 0},
    {"HEAPWIRE_OUTPUT", "a path of at most 4095 bytes", TEXT_FIELD(output)},
    {"HEAPWIRE_TOKEN", "at most 4096 bytes", TEXT_FIELD(token)},
    {"HEAPWIRE_NAME", "at most 4096 bytes", TEXT_FIELD(name)},
    {"HEAPWIRE_LABELS", "under 64 KiB", TEXT_FIELD(labels)},
    {"HEAPWIRE_RUN_ID", "at most 255 bytes", TEXT_FIELD(run_id)},
    {"HEAPWIRE_ONLY", "a file name", TEXT_FIELD(only)},
    {"HEAPWIRE_CAPTURE", "a list out of heap,virtual,custom, or none", parse_capture, 0, 0},
    {"HEAPWIRE_HOOKS", "at most 64 hooks such as 7:alloc:PoolAlloc:2, with ; between them", parse_hooks, 0, 0},
    {"HEAPWIRE_SNAPSHOT", "0 or 1", parse_snapshot, 0, 0},
    {"HEAPWIRE_SCAN_POOL", "a list of custom allocators such as custom:7,Particles", parse_scan_pools, 0, 0},
    {"HEAPWIRE_SAMPLE", "a size from 1 to 1GiB", parse_sample, 0, 0},
    {"HEAPWIRE_SAMPLE_SEED", "a number from 1 to 4294967295", parse_sample_seed, 0, 0},
    {"HEAPWIRE_KEEP", "a time such as 10m or a size such as 2GiB", TEXT_FIELD(keep)},
    {"HEAPWIRE_BUFFER", "a size from 64KiB to 64GiB", parse_buffer, 0, 0},
    {"HEAPWIRE_EXIT_WAIT", "a time such as 30s or 10m, up to 168h", parse_exit_wait, 0, 0},
    {"HEAPWIRE_ON_FULL", "wait or drop", parse_on_full, 0, 0},
    {"HEAPWIRE_FREE_STACKS", "0 or 1", parse_free_stacks, 0, 0},
    {"HEAPWIRE_STACK_DEPTH", "a number from 1 to 4096", parse_stack_depth, 0, 0},
    {"HEAPWIRE_CLOCK", "auto or os", parse_clock, 0, 0},
    {"HEAPWIRE_CHILDREN", "0 or 1", parse_children, 0, 0},
    {"HEAPWIRE_ROOT_PID", "a process id", parse_root_pid, 0, 0},
};

static bool names_are_known(const char *const *given)
{
    for (; given && *given; given++) {
        const char *const one[] = {*given, NULL};
        size_t i = 0;
        while (i < COUNT_OF(table) && !settings_find(one, table[i].name)) i++;
        if (i < COUNT_OF(table)) continue;
        /* Only the name is shown, as the value may be a token. */
        char name[64];
        size_t length = strcspn(*given, "= :");
        copy_text(name, sizeof name, *given, length < sizeof name ? length : sizeof name - 1);
        WARN("not recording: heapwire_start takes NAME=VALUE, and has no such setting as \"", name, "\"");
        return false;
    }
    return true;
}

bool settings_name_target(const char *const *list)
{
    return settings_find(list, "HEAPWIRE_COLLECTOR") || settings_find(list, "HEAPWIRE_OUTPUT");
}

static bool is_set(const char *const *list, const char *name)
{
    const char *text = settings_find(list, name);
    return text && *text;
}

static const char *value_of(const char *const *given, const char *const *environment, const char *name)
{
    const char *text = settings_find(given, name);
    if (!text) text = settings_find(environment, name);
    return text && *text ? text : NULL;
}

/* Returns the setting that is passed over, or NULL if there is neither. The variable for a collector is often set for
 * the commands' sake, so a file wins over it, unless the collector alone is in `given`. */
static const char *choose_target(const char *const *given, const char *const *environment)
{
    static const char collector[] = "HEAPWIRE_COLLECTOR", output[] = "HEAPWIRE_OUTPUT";
    if (is_set(given, collector) && !is_set(given, output)) return output;
    if (value_of(given, environment, output)) return collector;
    return value_of(given, environment, collector) ? output : NULL;
}

bool settings_read(struct settings *out, const char *const *given, const char *const *environment)
{
    out->collector[0] = out->token[0] = out->name[0] = out->labels[0] = out->run_id[0] = out->only[0] = '\0';
    out->output[0] = out->host[0] = out->hooks[0] = out->scan_pools[0] = out->keep[0] = '\0';
    out->root_pid = out->sample_bytes = out->sample_seed = 0;
    out->buffer_bytes = DEFAULT_BUFFER_BYTES;
    out->exit_wait_ns = DEFAULT_EXIT_WAIT_S * NS_PER_S;
    out->kinds = KIND_ALL;
    out->stack_depth = DEFAULT_STACK_DEPTH;
    out->kinds_given = out->drop_when_full = out->children = out->os_clock = false;
    out->free_stacks = out->exit_snapshot = true;
    if (!names_are_known(given)) return false;
    const char *passed_over = choose_target(given, environment);
    if (!passed_over) return true; /* The rest is moot. */

    for (const struct setting *s = table; s < table + COUNT_OF(table); s++) {
        const char *text = value_of(given, environment, s->name);
        if (!text || strcmp(s->name, passed_over) == 0) continue;
        if (!s->parse && !copy_text((char *)out + s->offset, s->capacity, text, strlen(text))) {
            WARN("not recording: ", s->name, " must be ", s->expected);
            return false;
        } else if (s->parse && !s->parse(out, text)) {
            WARN("not recording: ", s->name, " must be ", s->expected, ", not \"", text, "\"");
            return false;
        }
    }
    if (out->kinds || !out->output[0]) return true;
    WARN("not recording: HEAPWIRE_CAPTURE=none waits for 'heapwire start', which cannot reach HEAPWIRE_OUTPUT");
    return false;
}
