#include "agent/warning.h"

#include "agent/platform.h"

enum { MAX_NOTICES = 16 };

static char line[512];
static atomic_bool line_taken;
static atomic_size_t unprinted_bytes;

static struct {
    _Atomic(const char *) text;
    unsigned kinds;
} notices[MAX_NOTICES];
static atomic_uint notice_count;

/* Parts come from the collector and the environment too, so only printable ASCII gets through. */
static size_t append(size_t length, const char *text)
{
    for (; *text && length < sizeof line - 1; text++) line[length++] = *text >= ' ' && *text <= '~' ? *text : '?';
    return length;
}

void warning_print(const char *const *parts)
{
    if (atomic_exchange(&line_taken, true)) return;
    size_t length = append(0, "heapwire: ");
    for (; *parts; parts++) length = append(length, *parts);
    line[length++] = '\n';
    atomic_store(&unprinted_bytes, length);
    warning_flush();
}

void warning_flush(void)
{
    size_t length = atomic_exchange(&unprinted_bytes, 0);
    if (length && !platform_print(line, length)) atomic_store(&unprinted_bytes, length);
}

void warning_add_notice(unsigned kinds, const char *text)
{
    for (unsigned i = 0; i < MAX_NOTICES; i++)
        if (atomic_load(&notices[i].text) == text) return;
    unsigned index = atomic_fetch_add(&notice_count, 1);
    if (index >= MAX_NOTICES) return;
    notices[index].kinds = kinds;
    atomic_store(&notices[index].text, text);
}

const char *warning_notice_at(unsigned index, unsigned *kinds)
{
    const char *text = index < MAX_NOTICES ? atomic_load(&notices[index].text) : NULL;
    if (text) *kinds = notices[index].kinds;
    return text;
}
