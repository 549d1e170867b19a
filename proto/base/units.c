#include "proto/base/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NS_PER_SECOND UINT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)

enum outcome { PARSED, MALFORMED, TOO_LARGE, TOO_FINE };

/* Names are in lower case, each followed by a space. */
struct unit {
    const char *names;
    uint64_t scale;
};

static const struct unit time_units[] = {
    {"d day days ", 24 * NS_PER_HOUR},
    {"h hr hour hours ", NS_PER_HOUR},
    {"m min mins minute minutes ", NS_PER_MINUTE},
    {"s sec secs second seconds ", NS_PER_SECOND},
    {"ms msec ", 1000000},
    {"us usec \xc2\xb5s \xce\xbcs ", 1000},
    {"ns nsec ", 1},
    {NULL, 0},
};

static const struct unit size_units[] = {
    {"b byte bytes ", 1},
    {"kib ki k ", UINT64_C(1) << 10},
    {"mib mi m ", UINT64_C(1) << 20},
    {"gib gi g ", UINT64_C(1) << 30},
    {"tib ti t ", UINT64_C(1) << 40},
    {"pib ", UINT64_C(1) << 50},
    {"eib ", UINT64_C(1) << 60},
    {"kb ", 1000},
    {"mb ", 1000000},
    {"gb ", 1000000000},
    {"tb ", UINT64_C(1000000000000)},
    {NULL, 0},
};

/* A number as it was written, so that no digit is lost to floating point. */
struct decimal {
    const char *whole, *fraction;
    size_t whole_length, fraction_length;
};

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* The C library's comparison depends on the locale. */
static bool starts_with(const char *text, const char *lower_case, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        int letter = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
        if (letter != lower_case[i]) return false;
    }
    return true;
}

static bool take_word(const char **cursor, const char *word)
{
    if (!starts_with(*cursor, word, strlen(word))) return false;
    *cursor += strlen(word);
    return true;
}

static bool is_word(const char *text, const char *word)
{
    return take_word(&text, word) && !*skip_blanks(text);
}

static bool take_decimal(const char **cursor, struct decimal *out)
{
    *out = (struct decimal){.whole = *cursor, .whole_length = count_digits(*cursor)};
    *cursor += out->whole_length;
    if (**cursor == '.') {
        out->fraction = *cursor + 1;
        out->fraction_length = count_digits(out->fraction);
        *cursor = out->fraction + out->fraction_length;
    }
    return out->whole_length + out->fraction_length > 0;
}

/* Returns the unit's scale, or 0 if there is no such unit. */
static uint64_t take_unit(const char **cursor, const struct unit *units)
{
    size_t length = strcspn(*cursor, "0123456789. \t");
    for (; units->names; units++) {
        for (const char *name = units->names; *name; name += strcspn(name, " ") + 1) {
            if (strcspn(name, " ") != length || !starts_with(*cursor, name, length)) continue;
            *cursor += length;
            return units->scale;
        }
    }
    return 0;
}

/* Adds number * scale to *total, rounded down. */
static enum outcome add_scaled(uint64_t *total, const struct decimal *number, uint64_t scale)
{
    uint64_t whole = 0, part = 0;
    for (size_t i = 0; i < number->whole_length; i++) {
        unsigned digit = (unsigned)(number->whole[i] - '0');
        if (whole > (UINT64_MAX - digit) / 10) return TOO_LARGE;
        whole = whole * 10 + digit;
    }
    for (size_t i = number->fraction_length; i-- > 0;) {
        unsigned digit = (unsigned)(number->fraction[i] - '0');
        if (digit && scale == 1) return TOO_FINE;
        part = (digit * scale + part) / 10;
    }
    if (whole > (UINT64_MAX - part) / scale || whole * scale + part > UINT64_MAX - *total) return TOO_LARGE;
    *total += whole * scale + part;
    return PARSED;
}

static enum outcome read_count(const char *text, uint64_t *out)
{
    struct decimal number;
    if (!take_decimal(&text, &number) || number.fraction || *skip_blanks(text)) return MALFORMED;
    *out = 0;
    return add_scaled(out, &number, 1);
}

/* M:SS or H:MM:SS, where the seconds may have a fraction. */
static enum outcome read_clock(const char *text, uint64_t *total_ns)
{
    uint64_t first_scale = strchr(text, ':') == strrchr(text, ':') ? NS_PER_MINUTE : NS_PER_HOUR;
    for (uint64_t scale = first_scale;; scale /= 60) {
        struct decimal number;
        if (!take_decimal(&text, &number) || !number.whole_length) return MALFORMED;
        if (scale != first_scale && (number.whole_length != 2 || number.whole[0] > '5')) return MALFORMED;
        enum outcome outcome = add_scaled(total_ns, &number, scale);
        if (outcome != PARSED) return outcome;
        if (scale == NS_PER_SECOND) return *skip_blanks(text) ? MALFORMED : PARSED;
        if (number.fraction || *text++ != ':') return MALFORMED;
    }
}

static enum outcome read_duration(const char *text, uint64_t *out_ns)
{
    *out_ns = 0;
    text = skip_blanks(text);
    if (strchr(text, ':')) return read_clock(text, out_ns);
    uint64_t last_scale = UINT64_MAX;
    do {
        struct decimal number;
        if (!take_decimal(&text, &number)) return MALFORMED;
        text = skip_blanks(text);
        uint64_t scale = !*text && last_scale == UINT64_MAX ? NS_PER_SECOND : take_unit(&text, time_units);
        if (!scale || scale >= last_scale) return MALFORMED;
        enum outcome outcome = add_scaled(out_ns, &number, scale);
        if (outcome != PARSED) return outcome;
        last_scale = scale;
        text = skip_blanks(text);
    } while (*text);
    return PARSED;
}

static enum outcome read_size(const char *text, uint64_t *out_bytes)
{
    struct decimal number;
    *out_bytes = 0;
    text = skip_blanks(text);
    if (!take_decimal(&text, &number)) return MALFORMED;
    text = skip_blanks(text);
    uint64_t scale = *text ? take_unit(&text, size_units) : 1;
    if (!scale || *skip_blanks(text)) return MALFORMED;
    return add_scaled(out_bytes, &number, scale);
}

static enum outcome read_mark(const char *name, struct time_spec *out)
{
    *out = (struct time_spec){.kind = TIME_MARK, .value = 1, .mark = name, .mark_length = strlen(name)};
    const char *hash = strrchr(name, '#');
    if (!hash || hash == name || !hash[1] || hash[1 + count_digits(hash + 1)]) return *name ? PARSED : MALFORMED;
    out->mark_length = (size_t)(hash - name);
    return read_count(hash + 1, &out->value);
}

static int report(enum outcome outcome, const char *text, const char *what, const char *least, const char *examples,
                  struct heapwire_error *err)
{
    switch (outcome) {
    case PARSED: return 0;
    case TOO_LARGE: return error_set(err, HEAPWIRE_EINVALID, "the %s '%.200s' is too large", what, text);
    case TOO_FINE: return error_set(err, HEAPWIRE_EINVALID, "the %s '%.200s' splits a %s", what, text, least);
    default: return error_set(err, HEAPWIRE_EINVALID, "'%.200s' is not a %s; write it like %s", text, what, examples);
    }
}

int units_parse_time(const char *text, struct time_spec *out, struct heapwire_error *err)
{
    const char *rest = skip_blanks(text);
    enum outcome outcome = PARSED;
    *out = (struct time_spec){.kind = TIME_AFTER_START};
    if (is_word(rest, "start")) {
        out->kind = TIME_START;
    } else if (is_word(rest, "end")) {
        out->kind = TIME_END;
    } else if (is_word(rest, "window")) {
        out->kind = TIME_WINDOW;
    } else if (is_word(rest, "peak")) {
        out->kind = TIME_PEAK;
    } else if (take_word(&rest, "peak:")) {
        out->kind = is_word(rest, "resident")  ? TIME_PEAK_RESIDENT
                    : is_word(rest, "private") ? TIME_PEAK_PRIVATE
                                               : TIME_PEAK;
        out->allocator = rest;
        if (!*rest) outcome = MALFORMED;
    } else if (take_word(&rest, "frame:")) {
        out->kind = TIME_FRAME;
        outcome = read_count(skip_blanks(rest), &out->value);
    } else if (take_word(&rest, "failure:")) {
        out->kind = TIME_FAILURE;
        outcome = read_count(skip_blanks(rest), &out->value);
        if (outcome == PARSED && out->value == 0)
            return error_set(err, HEAPWIRE_EINVALID, "'%.200s' is not a time: failed allocations count from 1", text);
    } else if (take_word(&rest, "snapshot:")) {
        out->kind = TIME_SNAPSHOT;
        outcome = read_count(skip_blanks(rest), &out->value);
        if (outcome == PARSED && out->value == 0)
            return error_set(err, HEAPWIRE_EINVALID, "'%.200s' is not a time: snapshots count from 1", text);
    } else if (take_word(&rest, "mark:")) {
        outcome = read_mark(rest, out);
        if (outcome == PARSED && out->value == 0)
            return error_set(err, HEAPWIRE_EINVALID, "'%.200s' is not a time: the uses of a mark count from #1", text);
    } else {
        if (take_word(&rest, "-")) out->kind = TIME_BEFORE_END;
        outcome = read_duration(rest, &out->value);
    }
    return report(outcome, text, "time", "nanosecond",
                  "1.5s, 250ms, 2m30s, 1:30, -5s, start, end, window, peak, peak:ALLOCATOR, peak:resident, "
                  "peak:private, frame:N, failure:N, snapshot:N, mark:NAME or mark:NAME#3",
                  err);
}

int units_parse_duration(const char *text, uint64_t *out_ns, struct heapwire_error *err)
{
    return report(read_duration(text, out_ns), text, "duration", "nanosecond", "1.5s, 250ms, 80us, 2m30s or 1:30", err);
}

bool units_read_id(const char *text, uint64_t *out)
{
    if (text[0] < '0' || text[0] > '9') return false;
    bool is_hex = text[0] == '0' && (text[1] == 'x' || text[1] == 'X');
    char *end;
    errno = 0;
    *out = strtoull(text, &end, is_hex ? 16 : 10);
    return !*end && !errno;
}

int units_parse_size(const char *text, uint64_t *out_bytes, struct heapwire_error *err)
{
    return report(read_size(text, out_bytes), text, "size", "byte", "4096, 64KiB, 1.5GiB or 200MB", err);
}

/* Writes three significant digits, or fails if the value rounds to limit units or more. scale is at most 2^60. */
static bool format_scaled(char text[UNITS_TEXT_BYTES], uint64_t value, uint64_t scale, uint64_t limit, const char *unit)
{
    uint64_t thousandths = value / scale, rest = value % scale;
    if (thousandths >= limit) return false;
    for (int i = 0; i < 3; i++) {
        thousandths = thousandths * 10 + rest * 10 / scale;
        rest = rest * 10 % scale;
    }
    unsigned hundredths = (unsigned)(thousandths + 5) / 10, tenths = (unsigned)(thousandths + 50) / 100;
    unsigned whole = (unsigned)(thousandths + 500) / 1000;
    if (hundredths < 1000)
        snprintf(text, UNITS_TEXT_BYTES, "%u.%02u %s", hundredths / 100, hundredths % 100, unit);
    else if (tenths < 1000)
        snprintf(text, UNITS_TEXT_BYTES, "%u.%u %s", tenths / 10, tenths % 10, unit);
    else
        snprintf(text, UNITS_TEXT_BYTES, "%u %s", whole, unit);
    return tenths < 1000 ? tenths < limit * 10 : whole < limit;
}

const char *units_format_size(char text[UNITS_TEXT_BYTES], uint64_t size_bytes)
{
    static const char *const names[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    snprintf(text, UNITS_TEXT_BYTES, "%" PRIu64 " B", size_bytes);
    if (size_bytes < 1024) return text;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (format_scaled(text, size_bytes, UINT64_C(1024) << (10 * i), 1024, names[i])) break;
    return text;
}

const char *units_format_exact_time(char text[UNITS_TEXT_BYTES], uint64_t time_ns)
{
    int end =
        snprintf(text, UNITS_TEXT_BYTES, "%" PRIu64 ".%09" PRIu64, time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND);
    while (text[end - 1] == '0') end--;
    end -= text[end - 1] == '.';
    memcpy(text + end, "s", sizeof "s");
    return text;
}

const char *units_format_duration(char text[UNITS_TEXT_BYTES], uint64_t duration_ns)
{
    if (duration_ns < 1000) {
        snprintf(text, UNITS_TEXT_BYTES, "%" PRIu64 " %s", duration_ns, duration_ns ? "ns" : "s");
        return text;
    }
    if (format_scaled(text, duration_ns, 1000, 1000, "us") || format_scaled(text, duration_ns, 1000000, 1000, "ms") ||
        format_scaled(text, duration_ns, NS_PER_SECOND, 60, "s"))
        return text;
    uint64_t seconds = (duration_ns / (NS_PER_SECOND / 2) + 1) / 2;
    unsigned hours = (unsigned)(seconds / 3600), minutes = (unsigned)(seconds / 60 % 60);
    if (hours)
        snprintf(text, UNITS_TEXT_BYTES, "%uh %02um %02us", hours, minutes, (unsigned)(seconds % 60));
    else
        snprintf(text, UNITS_TEXT_BYTES, "%um %02us", minutes, (unsigned)(seconds % 60));
    return text;
}
