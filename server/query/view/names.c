#include "server/query/view/names.h"

#include <inttypes.h>
#include <stdio.h>
#include <uv.h>

#include "server/query/view/names_loader.h"
#include "server/query/view/view.h"

struct coming_names {
    uv_thread_t thread;
    struct store *store;
    struct names *names; /* NULL if that failed. */
    struct heapwire_error failure;
};

static void load_in_background(void *coming_names)
{
    struct coming_names *c = coming_names;
    (void)names_load(c->store, &c->names, &c->failure);
}

int view_expect_names(struct view *v, struct heapwire_error *err)
{
    enum { LEAST_SITES = 4096 }; /* With fewer, the names take no longer than starting a thread. */
    TRY(view_need_contents(v, err));
    if (v->names || v->coming_names || v->sites.count < LEAST_SITES) return 0;
    struct coming_names *c = calloc(1, sizeof *c);
    if (!c) return error_no_memory(err);
    c->store = v->store;
    if (uv_thread_create(&c->thread, load_in_background, c) == 0)
        v->coming_names = c;
    else
        free(c);
    return 0;
}

static int take_coming_names(struct view *v, struct names **out, struct heapwire_error *err)
{
    struct coming_names *c = v->coming_names;
    uv_thread_join(&c->thread);
    *out = c->names;
    int rc = c->names ? 0 : (*err = c->failure).code;
    free(c);
    v->coming_names = NULL;
    return rc;
}

static int check_sites(const struct view *v, const struct names *n, struct heapwire_error *err)
{
    for (size_t i = 0; i < v->sites.count; i++)
        if (v->sites.items[i].stack >= n->nodes.count) return store_damaged(v->store, err, "a stack is missing");
    return 0;
}

int view_need_names(struct view *v, struct heapwire_error *err)
{
    if (v->names) return 0;
    struct names *n;
    TRY(view_need_contents(v, err)); /* On a live session, the sites are read before the nodes that they refer to. */
    TRY(v->coming_names ? take_coming_names(v, &n, err) : names_load(v->store, &n, err));
    int rc = check_sites(v, n, err);
    if (rc == 0) rc = view_warn_of_symbols(v, err);
    if (rc < 0)
        names_free(n);
    else
        v->names = n;
    return rc;
}

void view_drop_names(struct view *v)
{
    if (v->coming_names) (void)take_coming_names(v, &v->names, &(struct heapwire_error){0});
    names_free(v->names);
    v->names = NULL;
}

void names_free(struct names *n)
{
    if (!n) return;
    free(n->nodes.items);
    free(n->code_starts.items);
    free(n->code_modules.items);
    free(n->frames.items);
    free(n->texts.items);
    arena_free(&n->arena);
    free(n);
}

const char *stack_frame_name(const struct stack_frame *f, char scratch[STACK_FRAME_NAME_BYTES])
{
    enum { MAX_MODULE_BYTES = STACK_FRAME_NAME_BYTES - 32 };
    if (f->name) return f->name;
    size_t length = strnlen(f->module, MAX_MODULE_BYTES);
    while ((f->module[length] & 0xc0) == 0x80) length--; /* Not in the middle of a character. */
    snprintf(scratch, STACK_FRAME_NAME_BYTES, "%.*s%s0x%" PRIx64, (int)length, f->module, length ? "+" : "",
             f->address);
    return scratch;
}

int names_list_modules(const struct names *n, uint32_t node, struct frame_list *out, struct heapwire_error *err)
{
    uint32_t innermost = 0;
    out->count = 0;
    for (; node; node = n->nodes.items[node].parent) {
        uint32_t module = n->code_modules.items[n->nodes.items[node].code];
        if (!innermost) innermost = module;
        if (!module || n->frames.items[module].is_runtime) continue;
        if (!out->count || out->items[out->count - 1] != module) TRY(array_push(out, err, module));
    }
    return out->count ? 0 : array_push(out, err, innermost);
}
