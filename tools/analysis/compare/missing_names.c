#include "tools/analysis/compare/missing_names.h"

#include <stdlib.h>

#include "tools/analysis/base/memory.h"

static int look_up(const struct source *source, bool is_tag, char *name, struct heapwire_error *err)
{
    Heapwire__Selection selection = HEAPWIRE__SELECTION__INIT;
    selection.to_time = "start";
    *(is_tag ? &selection.tags : &selection.allocators) = &name;
    *(is_tag ? &selection.n_tags : &selection.n_allocators) = 1;
    Heapwire__Response *answer;
    TRY(source_ask_peaks(source, &selection, &answer, err));
    source_release(answer);
    return 0;
}

static int narrow_list(const struct source *own, const struct source *other, bool is_tag,
                       const Heapwire__Selection *given, struct narrowed *out, struct heapwire_error *err)
{
    char **names = is_tag ? given->tags : given->allocators;
    char **kept = is_tag ? out->selection.tags : out->selection.allocators;
    size_t count = is_tag ? given->n_tags : given->n_allocators, kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        int rc = look_up(own, is_tag, names[i], err);
        if (rc == 0) kept[kept_count++] = names[i];
        if (rc == HEAPWIRE_ENOTFOUND) {
            rc = look_up(other, is_tag, names[i], err);
            memory_append(&out->lacking, "%s%s \"%s\"", out->lacking ? " or " : "", is_tag ? "tag" : "allocator",
                          names[i]);
        }
        TRY(rc);
    }
    *(is_tag ? &out->selection.n_tags : &out->selection.n_allocators) = kept_count;
    if (!count || kept_count) return 0;
    out->selection.from_time = out->selection.to_time = "start";
    /* No allocators at all would mean every one. */
    if (!is_tag) kept[out->selection.n_allocators++] = "custom:65535";
    return 0;
}

int missing_names_remove(const struct source *own, const struct source *other, const Heapwire__Selection *given,
                         struct narrowed *out, struct heapwire_error *err)
{
    *out = (struct narrowed){.selection = *given};
    out->selection.tags = memory_zeroed(given->n_tags, sizeof(char *));
    out->selection.allocators = memory_zeroed(given->n_allocators, sizeof(char *));
    TRY(narrow_list(own, other, true, given, out, err));
    return narrow_list(own, other, false, given, out, err);
}

void missing_names_release(struct narrowed *n)
{
    free(n->selection.tags);
    free(n->selection.allocators);
    free(n->lacking);
}
