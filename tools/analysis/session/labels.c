#include "tools/analysis/session/labels.h"

#include <string.h>

static bool has_label(const Heapwire__Session *s, const char *wanted)
{
    size_t length = strlen(wanted);
    for (size_t i = 0; i < s->n_labels; i++)
        if (strncmp(s->labels[i], wanted, length) == 0 &&
            (!s->labels[i][length] || (s->labels[i][length] == '=' && !strchr(wanted, '='))))
            return true;
    return false;
}

bool labels_match(const Heapwire__Session *s, char *const *wanted, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!has_label(s, wanted[i])) return false;
    return true;
}
