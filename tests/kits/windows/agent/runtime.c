/* Calls each allocating function of the C runtime that it is linked with. Sizes from 7001 stay, and from 7101 go. */
#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static const char *text_of(size_t size_bytes)
{
    static char text[8000];
    memset(text, 0, sizeof text);
    return memset(text, 'x', size_bytes - (size_bytes % 2 ? 1 : 2));
}

/* Returns whether every call gave what it should. */
__declspec(dllexport) bool call_runtime(void)
{
    void *kept[] = {
        malloc(7001),
        calloc(2, 3501),
        realloc(NULL, 7003),
        realloc(malloc(7101), 7004),
        _aligned_malloc(7005, 4096),
        _aligned_offset_malloc(7006, 256, 8),
        _aligned_realloc(_aligned_malloc(7102, 64), 7007, 64),
        _aligned_offset_realloc(_aligned_offset_malloc(7103, 64, 8), 7008, 64, 8),
        _strdup(text_of(7009)),
        _wcsdup((const wchar_t *)text_of(7010)),
        _expand(malloc(7104), 7011),
    };
    bool is_right = true;
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++) is_right &= kept[i] != NULL;
    free(_strdup(text_of(7105)));
    free(calloc(2, 3553));
    _aligned_free(_aligned_malloc(7107, 1024));
    is_right &= !realloc(malloc(7108), 0); /* NOLINT(clang-analyzer-*) */
    free(_fullpath(NULL, ".", 0));         /* The runtime allocates this one by itself. */
    free(NULL);

    volatile size_t too_much = (size_t)1 << 60;
    errno = 0;
    is_right &= !malloc(too_much) && errno == ENOMEM; /* NOLINT(clang-analyzer-*) */
    is_right &= !realloc(kept[0], too_much + 1);      /* NOLINT(clang-analyzer-*) */
    errno = EDOM;
    free(malloc(7109));
    return is_right && errno == EDOM;
}
