#include "server/ingest/decode/definitions.h"

#include <inttypes.h>

#include "proto/wire/wire.h"
#include "server/ingest/write/title_text.h"

static int add_module(struct definitions *c, const Heapwire__ModuleLoad *module, struct store *store,
                      struct resolver *resolver, struct heapwire_error *err)
{
    ProtobufCBinaryData path = module->path, id = module->build_id;
    if (path.len > WIRE_MAX_NAME_BYTES || id.len > WIRE_MAX_BUILD_ID_BYTES)
        return error_set(err, HEAPWIRE_EPROTO,
                         "a module has a path of %zu bytes and a build id of %zu: the limits are %d and %d", path.len,
                         id.len, WIRE_MAX_NAME_BYTES, WIRE_MAX_BUILD_ID_BYTES);
    if (c->module_count == MAX_MODULES)
        return error_set(err, HEAPWIRE_ELIMIT, "the title has loaded more than %d modules", MAX_MODULES);
    char *text = title_text(path);
    if (!text) return error_no_memory(err);
    c->module_count++;
    int rc = store_run(store, STMT_INSERT_MODULE, err,
                       VALUES(value_number(c->module_count), value_text(text), value_blob(path.data, path.len),
                              value_blob(id.data, id.len), value_number(module->load_address)));
    free(text);
    return rc < 0 ? rc : resolver_add_load(resolver, module, err);
}

static int add_codes(struct definitions *c, const Heapwire__Definitions *d, struct resolver *resolver,
                     struct heapwire_error *err)
{
    size_t count = d->n_code_modules;
    if (count != d->n_code_addresses)
        return error_set(err, HEAPWIRE_EPROTO, "the columns of code addresses differ in length");
    if (c->code_count + count > MAX_CODES)
        return error_set(err, HEAPWIRE_ELIMIT, "the title has more than %d code addresses", MAX_CODES);
    for (size_t i = 0; i < count; i++)
        if (d->code_modules[i] > c->module_count)
            return error_set(err, HEAPWIRE_EPROTO, "a code address is in the unknown module %" PRIu32,
                             d->code_modules[i]);
    for (size_t i = 0; i < count; i++)
        TRY(chunk_writer_add(&c->new_codes, LIST_CODES,
                             (uint64_t[CODE_COLUMNS]){d->code_modules[i], d->code_addresses[i]}, err));
    c->code_count += count;
    return count ? resolver_add_codes(resolver, d->code_modules, d->code_addresses, count, err) : 0;
}

static int add_tag_node(struct definitions *c, uint32_t back, uint32_t tag, struct recorder *r,
                        struct heapwire_error *err)
{
    uint32_t node = (uint32_t)c->depths.count + 1;
    if (tag == 0 || tag > c->tags.sent.count)
        return error_set(err, HEAPWIRE_EPROTO, "stack node %" PRIu32 " has neither a code address nor a known tag",
                         node);
    TRY(recorder_add_tag_node(r, node, back ? node - back : 0, c->tags.sent.items[tag - 1].id, err));
    c->depths.items[c->depths.count++] = 0;
    return chunk_writer_add(&c->new_nodes, LIST_NODES, (uint64_t[NODE_COLUMNS]){0}, err);
}

static int add_nodes(struct definitions *c, const Heapwire__Definitions *d, struct recorder *r,
                     struct heapwire_error *err)
{
    size_t count = d->n_node_parents, total = c->depths.count + count;
    if (count != d->n_node_codes) return error_set(err, HEAPWIRE_EPROTO, "the columns of stack nodes differ in length");
    if (total > MAX_NODES) return error_set(err, HEAPWIRE_ELIMIT, "the title has more than %d stack nodes", MAX_NODES);
    TRY(array_reserve(&c->depths, total, err));
    for (size_t i = 0, tag_count = 0; i < count; i++) {
        uint32_t back = d->node_parents[i], code = d->node_codes[i];
        if (back > c->depths.count || (back && !c->depths.items[c->depths.count - back]) || code > c->code_count)
            return error_set(err, HEAPWIRE_EPROTO, "stack node %zu has an unknown parent or code address",
                             c->depths.count + 1);
        if (code == 0) {
            TRY(add_tag_node(c, back, tag_count < d->n_node_tags ? d->node_tags[tag_count++] : 0, r, err));
            continue;
        }
        unsigned depth = back ? c->depths.items[c->depths.count - back] + 1U : 1;
        /* One more node says that a stack is cut. */
        if (depth > WIRE_MAX_STACK_DEPTH + 1)
            return error_set(err, HEAPWIRE_EPROTO, "a stack is deeper than the limit of %d frames",
                             WIRE_MAX_STACK_DEPTH);
        c->depths.items[c->depths.count++] = (uint16_t)depth;
        TRY(chunk_writer_add(&c->new_nodes, LIST_NODES, (uint64_t[NODE_COLUMNS]){back, code}, err));
    }
    return array_extend(&r->stack_sites, total + 1, err);
}

static int put_thread(const Heapwire__ThreadInfo *thread, struct store *store, struct heapwire_error *err)
{
    char *name = title_text(thread->name);
    if (!name) return error_no_memory(err);
    int rc = store_run(store, STMT_PUT_THREAD, err,
                       VALUES(value_number(thread->id), value_number(thread->os_id), value_text(name)));
    free(name);
    return rc;
}

static int name_allocator(const Heapwire__AllocatorName *given, struct recorder *r, struct heapwire_error *err)
{
    if (given->id > UINT16_MAX)
        return error_set(err, HEAPWIRE_EPROTO, "allocator id %" PRIu32 " is above 65535", given->id);
    uint32_t allocator;
    TRY(recorder_allocator(r, ALLOCATOR_CUSTOM, given->id, &allocator, err));
    struct allocator_state *a = &r->allocators.items[allocator];
    free(a->row.name);
    a->row.name = title_text(given->name);
    a->unsaved = true;
    return a->row.name ? 0 : error_no_memory(err);
}

int definitions_add(struct definitions *c, const Heapwire__Definitions *d, struct recorder *r,
                    struct resolver *resolver, struct heapwire_error *err)
{
    for (size_t i = 0; i < d->n_modules; i++) TRY(add_module(c, d->modules[i], r->store, resolver, err));
    TRY(add_codes(c, d, resolver, err));
    for (size_t i = 0; i < d->n_tags; i++) TRY(tag_table_add(&c->tags, d->tags[i], r->store, err));
    TRY(add_nodes(c, d, r, err));
    for (size_t i = 0; i < d->n_threads; i++) TRY(put_thread(d->threads[i], r->store, err));
    for (size_t i = 0; i < d->n_allocator_names; i++) TRY(name_allocator(d->allocator_names[i], r, err));
    return 0;
}

int definitions_flush(struct definitions *c, struct recorder *r, struct heapwire_error *err)
{
    TRY(chunk_writer_finish(&c->new_codes, LIST_CODES, r->store, &r->codec, err));
    return chunk_writer_finish(&c->new_nodes, LIST_NODES, r->store, &r->codec, err);
}

void definitions_free(struct definitions *c)
{
    free(c->depths.items);
    tag_table_free(&c->tags);
    chunk_writer_free(&c->new_codes);
    chunk_writer_free(&c->new_nodes);
    *c = (struct definitions){0};
}
