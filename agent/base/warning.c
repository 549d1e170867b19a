#include "agent/base/warning.h"

#include <string.h>

#include "agent/base/settings.h"
#include "agent/platform.h"

enum { MAX_NOTICES = 32 };

static char line[2048];
static char *diverted;
static size_t diverted_capacity;
static atomic_bool line_taken;
static atomic_size_t unprinted_bytes;

static struct {
    _Atomic(const char *) text;
    unsigned kinds;
    bool calls_unseen;
} notices[MAX_NOTICES];
static atomic_uint notice_count;

/* Parts come from the collector and the environment too, so only printable ASCII gets through. */
static size_t append(size_t length, const char *text)
{
    for (; *text && length < sizeof line - 1; text++) line[length++] = *text >= ' ' && *text <= '~' ? *text : '?';
    return length;
}

bool warning_print(const char *const *parts)
{
    if (atomic_exchange(&line_taken, true)) return false;
    size_t length = append(0, diverted ? "" : "heapwire: ");
    for (; *parts; parts++) length = append(length, *parts);
    if (diverted) {
        if (length >= diverted_capacity) length = diverted_capacity - 1;
        memcpy(diverted, line, length);
        diverted[length] = '\0';
        return true;
    }
    line[length++] = '\n';
    atomic_store(&unprinted_bytes, length);
    warning_flush();
    return true;
}

void warning_allow_another(void)
{
    warning_flush();
    atomic_store(&line_taken, false);
}

const char *warning_number(char digits[WARNING_NUMBER_BYTES], uint64_t number)
{
    char *first = digits + WARNING_NUMBER_BYTES;
    *--first = '\0';
    do {
        *--first = (char)('0' + number % 10);
    } while (number /= 10);
    return first;
}

void warning_divert(char *text, size_t capacity)
{
    text[0] = '\0';
    diverted_capacity = capacity;
    diverted = text;
    atomic_store(&line_taken, false);
}

void warning_flush(void)
{
    size_t length = atomic_exchange(&unprinted_bytes, 0);
    if (length && !platform_print(line, length)) atomic_store(&unprinted_bytes, length);
}

static void add(struct notice notice)
{
    for (unsigned i = 0; i < MAX_NOTICES; i++) {
        const char *text = atomic_load(&notices[i].text);
        if (text && (text == notice.text || strcmp(text, notice.text) == 0)) return;
    }
    unsigned index = atomic_fetch_add(&notice_count, 1);
    if (index >= MAX_NOTICES) return;
    notices[index].kinds = notice.kinds;
    notices[index].calls_unseen = notice.calls_unseen;
    atomic_store(&notices[index].text, notice.text);
}

void warning_add_notice(unsigned kinds, const char *text)
{
    add((struct notice){text, kinds, .calls_unseen = false});
}

void warning_add_unseen_calls(const char *text)
{
    add((struct notice){text, KIND_HEAP, .calls_unseen = true});
}

bool warning_notice_at(unsigned index, struct notice *out)
{
    const char *text = index < MAX_NOTICES ? atomic_load(&notices[index].text) : NULL;
    if (text) *out = (struct notice){text, notices[index].kinds, notices[index].calls_unseen};
    return text != NULL;
}
