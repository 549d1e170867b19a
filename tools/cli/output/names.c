#include "tools/cli/output/names.h"

#include <stdlib.h>
#include <string.h>

#include "proto/text.h"
#include "tools/cli/memory.h"

/* The length of a token at `at` whose brackets do not nest, or 0. */
static size_t opaque_length(const char *at)
{
    static const char *const tokens[] = {"(anonymous namespace)",
                                         "operator()",
                                         "operator<=>",
                                         "operator<<",
                                         "operator>>",
                                         "operator->",
                                         "operator<",
                                         "operator>"};
    for (size_t i = 0; i < sizeof tokens / sizeof *tokens; i++)
        if (text_starts_with(at, tokens[i])) return strlen(tokens[i]);
    return 0;
}

/* Puts the ellipsis in place of what stands between each outermost pair of brackets, where that is shorter. */
static char *collapse(const char *name, char open, char close, const char *ellipsis)
{
    char *result = memory_zeroed(strlen(name) + 1, 1), *end = result, *inside = NULL;
    size_t depth = 0;
    while (*name) {
        size_t length = opaque_length(name);
        if (length) {
            end = mempcpy(end, name, length);
            name += length;
            continue;
        }
        if (*name == close && depth && --depth == 0 && (size_t)(end - inside) > strlen(ellipsis))
            end = stpcpy(inside, ellipsis);
        if (*name == open && depth++ == 0) inside = end + 1;
        *end++ = *name++;
    }
    *end = '\0';
    return result;
}

char *names_shorten(const struct terminal *t, const char *name, size_t wanted, size_t limit)
{
    char *text = memory_copy(name);
    for (const char *pair = "<>()"; *pair && terminal_text_width(text) > wanted; pair += 2) {
        char *shorter = collapse(text, pair[0], pair[1], terminal_ellipsis(t));
        free(text);
        text = shorter;
    }
    char *fitted = terminal_fit(t, text, limit);
    free(text);
    return fitted;
}

/* A template function's name comes after its return type. */
static const char *skip_return_type(const char *name)
{
    const char *start = name;
    size_t depth = 0;
    for (const char *at = name; *at && !text_starts_with(at, "operator") && (depth || *at != '('); at++) {
        if (*at == '<') depth++;
        if (*at == '>' && depth) depth--;
        if (*at == ' ' && !depth) start = at + 1;
    }
    return start;
}

bool names_is_plumbing(const char *name)
{
    static const char *const starters[] = {
        "_start",
        "start_thread",
        "clone",
        "__clone",
        "clone3",
        "__clone3",
        "invoke_main",
        "RtlUserThreadStart",
        "BaseThreadInitThunk",
        "mainCRTStartup",
        "wmainCRTStartup",
        "WinMainCRTStartup",
        "wWinMainCRTStartup",
        "__tmainCRTStartup",
    };
    for (size_t i = 0; i < sizeof starters / sizeof *starters; i++)
        if (strcmp(name, starters[i]) == 0) return true;
    name = skip_return_type(name);
    return text_starts_with(name, "std::") || text_starts_with(name, "__gnu_cxx::") ||
           text_starts_with(name, "__libc_start_") || text_starts_with(name, "__GI___clone") ||
           text_starts_with(name, "__scrt_") || text_starts_with(name, "operator new");
}
