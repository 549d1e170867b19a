/* An input is text as a user or a peer gives it: a time, a duration, a size, or a name that need not be UTF-8. */
#include <inttypes.h>
#include <string.h>

#include "proto/base/text.h"
#include "proto/base/units.h"
#include "tests/fuzz/fuzz.h"

typedef int parse_fn(const char *text, uint64_t *out, struct heapwire_error *err);
typedef const char *format_fn(char text[UNITS_TEXT_BYTES], uint64_t value);

static void check_amount(const char *text, parse_fn *parse, format_fn *format, const char *least_unit)
{
    struct heapwire_error err;
    uint64_t value, again;
    int rc = parse(text, &value, &err);
    REQUIRE(rc == 0 || rc == HEAPWIRE_EINVALID, text);
    if (rc < 0) return;
    char printed[UNITS_TEXT_BYTES];
    snprintf(printed, sizeof printed, "%" PRIu64 "%s", value, least_unit);
    REQUIRE(parse(printed, &again, &err) == 0 && again == value, printed);

    /* What is printed has three digits, so the largest values are rounded to more than can be read. */
    if (value >> 63) return;
    REQUIRE(parse(format(printed, value), &again, &err) == 0, err.message);
    REQUIRE((again > value ? again - value : value - again) <= value / 100 + 1, printed);
}

static void check_time(const char *text)
{
    struct heapwire_error err;
    struct time_spec time;
    int rc = units_parse_time(text, &time, &err);
    REQUIRE(rc == 0 || rc == HEAPWIRE_EINVALID, text);
    if (rc == 0 && time.kind == TIME_MARK)
        REQUIRE(time.value >= 1 && time.mark > text && time.mark + time.mark_length <= text + strlen(text), text);
    uint64_t duration_ns;
    if (units_parse_duration(text, &duration_ns, &err) == 0)
        REQUIRE(rc == 0 && time.kind == TIME_AFTER_START && time.value == duration_ns, text);
}

static void check_name(const uint8_t *data, size_t size_bytes)
{
    char *valid = text_to_utf8(data, size_bytes), *again = text_to_utf8(valid, strlen(valid));
    REQUIRE(strcmp(valid, again) == 0, valid);
    free(valid);
    free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    char *text = strndup((const char *)data, size_bytes);
    check_time(text);
    check_amount(text, units_parse_duration, units_format_duration, "ns");
    check_amount(text, units_parse_size, units_format_size, "B");
    check_name(data, size_bytes);
    free(text);
    return 0;
}
