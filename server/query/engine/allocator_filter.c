#include "server/query/engine/allocator_filter.h"

#include <stdio.h>
#include <string.h>

#include "proto/base/units.h"

/* Reads the spellings that mean the same in every session. *any_key is set for a whole kind. */
static bool parse_allocator(const char *text, struct allocator *out, bool *any_key)
{
    *any_key = strcasecmp(text, "custom") == 0;
    uint64_t key = 0;
    if (*any_key || (strncasecmp(text, "custom:", 7) == 0 && units_read_id(text + 7, &key) && key <= UINT16_MAX)) {
        *out = allocator_make(ALLOCATOR_CUSTOM, key);
        return true;
    }
    if (strncasecmp(text, "heap:", 5) == 0 && units_read_id(text + 5, &key)) {
        *out = allocator_make(ALLOCATOR_HEAP_HANDLE, key);
        return true;
    }
    for (int kind = 0; kind < ALLOCATOR_FIXED_COUNT; kind++) {
        *out = allocator_make(kind, 0);
        if (strcasecmp(text, out->text) == 0) return true;
    }
    return false;
}

static int no_such_allocator(struct query *q, const char *text)
{
    char known[400] = "";
    size_t length = 0;
    for (size_t id = 0; id < q->view->allocators.count && length < sizeof known / 2; id++) {
        const char *name = q->view->allocators.items[id].name;
        if (*name && strlen(name) < sizeof known / 4)
            length += (size_t)snprintf(known + length, sizeof known - length, ", \"%s\"", name);
    }
    return error_set(q->err, HEAPWIRE_ENOTFOUND,
                     "no allocator is called \"%s\": use heap, virtual, reserved, mapped, custom, custom:ID%s", text,
                     known);
}

static bool select_by_name(struct query *q, const char *text, int (*compare)(const char *, const char *), bool *chosen)
{
    bool found = false;
    for (size_t id = 0; id < q->view->allocators.count; id++)
        if (*text && compare(q->view->allocators.items[id].name, text) == 0) found = chosen[id] = true;
    return found;
}

int query_find_allocators(struct query *q, const char *text, bool *chosen)
{
    static const uint32_t captured_by[ALLOCATOR_KINDS] = {
        HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP,    HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL,
        HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL, HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL,
        HEAPWIRE__CAPTURE_KIND__CAPTURE_CUSTOM,  HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP};
    struct view *v = q->view;
    struct allocator wanted;
    bool any_key;
    if (!parse_allocator(text, &wanted, &any_key))
        return select_by_name(q, text, strcmp, chosen) || select_by_name(q, text, strcasecmp, chosen)
                   ? 0
                   : no_such_allocator(q, text);
    for (size_t id = 0; id < v->allocators.count; id++) {
        const struct allocator *a = &v->allocators.items[id];
        chosen[id] |= (a->kind == wanted.kind && (any_key || a->key == wanted.key)) ||
                      (a->kind == ALLOCATOR_HEAP_HANDLE && wanted.kind == ALLOCATOR_HEAP);
    }
    if (v->session.kinds & captured_by[wanted.kind]) return 0;
    return view_warn(v, q->err, "%s was not captured in this session", any_key ? "custom" : wanted.text);
}
