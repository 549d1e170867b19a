#include "tools/analysis/base/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "heapwire.pb-c.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/os/system.h"
#include "tools/analysis/base/memory.h"

#define NS_PER_SECOND UINT64_C(1000000000)

__attribute__((format(printf, 1, 2))) static struct formatted make(const char *format, ...)
{
    struct formatted f;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(f.text, sizeof f.text, format, arguments);
    va_end(arguments);
    return f;
}

struct formatted format_id(uint64_t id)
{
    return make("%" PRIu64, id);
}

struct formatted format_count(uint64_t count)
{
    struct formatted digits = format_id(count), f = {0};
    size_t length = strlen(digits.text), at = 0;
    for (size_t i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0) f.text[at++] = ',';
        f.text[at++] = digits.text[i];
    }
    return f;
}

struct formatted format_counted(uint64_t count, const char *noun)
{
    return make("%s %s%s", format_count(count).text, noun, count == 1 ? "" : "s");
}

struct formatted format_hex(uint64_t value)
{
    return make("0x%" PRIx64, value);
}

struct formatted format_size(uint64_t size_bytes)
{
    struct formatted f;
    units_format_size(f.text, size_bytes);
    return f;
}

struct formatted format_exact_size(uint64_t size_bytes)
{
    if (size_bytes < 1024) return format_counted(size_bytes, "byte");
    return make("%s (%s bytes)", format_size(size_bytes).text, format_count(size_bytes).text);
}

struct formatted format_change(int64_t change, format_fn *format)
{
    uint64_t size = change < 0 ? 0 - (uint64_t)change : (uint64_t)change;
    return make("%s%s", change < 0 ? "-" : change ? "+" : "", format(size).text);
}

struct formatted format_estimate(struct formatted figure, uint64_t error)
{
    return error ? make("~%.62s", figure.text) : figure;
}

struct formatted format_duration(uint64_t duration_ns)
{
    struct formatted f;
    units_format_duration(f.text, duration_ns);
    return f;
}

struct formatted format_time(uint64_t time_ns)
{
    return make("%" PRIu64 ".%06" PRIu64 "s", time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND / 1000);
}

struct formatted format_exact_time(uint64_t time_ns)
{
    struct formatted f;
    units_format_exact_time(f.text, time_ns);
    return f;
}

struct formatted format_date(uint64_t unix_ns)
{
    struct formatted f = {0};
    time_t seconds = (time_t)(unix_ns / NS_PER_SECOND);
    struct tm local;
    if (system_local_time(seconds, &local)) strftime(f.text, sizeof f.text, "%Y-%m-%d %H:%M", &local);
    return f;
}

struct formatted format_kinds(uint64_t kinds)
{
    struct formatted f = make("%s%s%s", kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP ? ",heap" : "",
                              kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL ? ",virtual" : "",
                              kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_CUSTOM ? ",custom" : "");
    return make("%s", f.text[0] ? f.text + 1 : "none");
}

char *format_shell_word(const char *word)
{
    static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    if (*word && !word[strspn(word, harmless)]) return memory_copy(word);
    char *quoted = memory_zeroed(4 * strlen(word) + 3, 1), *end = quoted;
    *end++ = '\'';
    for (; *word; word++) {
        if (*word == '\'')
            end = text_append(end, "'\\''");
        else
            *end++ = *word;
    }
    *end = '\'';
    return quoted;
}

char *format_allocator(const char *allocator, const char *name)
{
    return *name && strcmp(name, allocator) != 0 ? memory_format("%s %s", allocator, name) : memory_copy(allocator);
}
