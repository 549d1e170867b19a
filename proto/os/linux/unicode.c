#include "proto/os/unicode.h"

#include <errno.h>
#include <locale.h>
#include <stdatomic.h>
#include <wchar.h>
#include <wctype.h>

/* Loaded on first use, and kept. 0 if memory ran out. */
static locale_t tables(void)
{
    static _Atomic(locale_t) kept;
    locale_t first = kept;
    if (first) return first;
    locale_t loaded = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!loaded && errno != ENOMEM) loaded = newlocale(LC_CTYPE_MASK, "C", (locale_t)0);
    if (!loaded || atomic_compare_exchange_strong(&kept, &first, loaded)) return loaded;
    freelocale(loaded);
    return first;
}

int unicode_fold(uint32_t *character, struct heapwire_error *err)
{
    locale_t locale = tables();
    if (!locale) return error_no_memory(err);
    *character = towlower_l(towupper_l(*character, locale), locale);
    return 0;
}

unsigned unicode_columns(uint32_t character)
{
    locale_t before = uselocale(tables());
    int columns = wcwidth((wchar_t)character);
    uselocale(before);
    return columns < 0 ? 1 : (unsigned)columns;
}
