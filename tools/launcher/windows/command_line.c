#include "tools/launcher/windows/command_line.h"

#include <stdbool.h>
#include <wchar.h>

#include "tools/launcher/windows/text.h"

/* Returns the word's end. The first word is a path, in which nothing is escaped. */
static wchar_t *read_word(wchar_t *in, bool is_first, wchar_t *out)
{
    bool quoted = false;
    while (*in && (quoted || !wcschr(L" \t", *in))) {
        size_t slash_count = is_first ? 0 : wcsspn(in, L"\\");
        if (slash_count) {
            in += slash_count;
            bool before_quote = *in == L'"';
            for (size_t i = 0; i < (before_quote ? slash_count / 2 : slash_count); i++) *out++ = L'\\';
            if (before_quote && slash_count % 2) *out++ = *in++;
        } else if (*in != L'"') {
            *out++ = *in++;
        } else if (quoted && !is_first && in[1] == L'"') {
            *out++ = L'"';
            in += 2;
        } else {
            quoted = !quoted;
            in++;
        }
    }
    *out = L'\0';
    return in;
}

struct command_line command_line_split(wchar_t *line)
{
    size_t room = wcslen(line) + 1;
    wchar_t *word = text_allocate(room * sizeof *word);
    struct command_line split = {0, text_allocate(room * sizeof(char *)), text_allocate(room * sizeof(wchar_t *))};
    for (; *(line += wcsspn(line, L" \t")); split.count++) {
        split.tails[split.count] = line;
        line = read_word(line, split.count == 0, word);
        split.words[split.count] = text_narrow(word);
    }
    return split;
}
