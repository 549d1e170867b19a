#include "agent/send/definitions.h"

#include <string.h>

#include "agent/record/names.h"
#include "agent/record/tags.h"
#include "agent/record/threads.h"
#include "agent/send/link.h"
#include "agent/stack/stack.h"

enum { MAX_ROWS = 16 << 10, MAX_RECORDS = 64, MAX_TAGS = 512 };

static struct stack_counts sent;
static unsigned sent_names_version;

/* The message being filled, and what it points to. */
static Heapwire__Definitions pending;
static struct {
    Heapwire__ModuleLoad modules[MAX_RECORDS], *module_list[MAX_RECORDS];
    uint32_t code_modules[MAX_ROWS], node_parents[MAX_ROWS], node_codes[MAX_ROWS], node_tags[MAX_ROWS];
    Heapwire__TagName tags[MAX_TAGS], *tag_list[MAX_TAGS];
    uint64_t code_addresses[MAX_ROWS];
    Heapwire__ThreadInfo threads[MAX_RECORDS], *thread_list[MAX_RECORDS];
    char thread_names[MAX_RECORDS][PLATFORM_THREAD_NAME_BYTES];
    Heapwire__AllocatorName allocators[MAX_RECORDS], *allocator_list[MAX_RECORDS];
    char allocator_names[MAX_RECORDS][NAMES_MAX_BYTES];
} space;

static void clear_pending(void)
{
    heapwire__definitions__init(&pending);
    pending.modules = space.module_list;
    pending.code_modules = space.code_modules;
    pending.code_addresses = space.code_addresses;
    pending.node_parents = space.node_parents;
    pending.node_codes = space.node_codes;
    pending.node_tags = space.node_tags;
    pending.tags = space.tag_list;
    pending.threads = space.thread_list;
    pending.allocator_names = space.allocator_list;
}

static void send_pending(void)
{
    pending.n_code_addresses = pending.n_code_modules;
    pending.n_node_codes = pending.n_node_parents;
    if (pending.n_modules + pending.n_code_modules + pending.n_node_parents + pending.n_threads +
        pending.n_allocator_names + pending.n_tags)
        LINK_SEND(DEFINITIONS, definitions, &pending);
    clear_pending();
}

/* The index of a new entry in a list of the pending message, which is first sent if that list is full. */
static size_t add_entry(size_t *count, size_t capacity)
{
    if (*count == capacity) send_pending();
    return (*count)++;
}

static void add_tags(uint32_t count)
{
    while (sent.tags < count) {
        const struct stack_tag *tag = stack_tag_at(++sent.tags);
        size_t i = add_entry(&pending.n_tags, MAX_TAGS);
        Heapwire__TagName *entry = space.tag_list[i] = &space.tags[i];
        heapwire__tag_name__init(entry);
        entry->parent = tag->parent ? tag->parent->number : 0;
        entry->name = link_text(tags_name(tag));
    }
}

static void add_module(struct stack_module module)
{
    size_t i = add_entry(&pending.n_modules, MAX_RECORDS);
    Heapwire__ModuleLoad *load = space.module_list[i] = &space.modules[i];
    heapwire__module_load__init(load);
    load->path = link_text(module.path);
    load->build_id = (ProtobufCBinaryData){module.build_id_bytes, (uint8_t *)module.build_id};
    load->load_address = module.load_address;
    load->inode = module.inode;
    if (!module.symbols) return;
    load->symbols = (ProtobufCBinaryData){module.symbols->entries_bytes, module.symbols->entries};
    load->symbol_names = (ProtobufCBinaryData){module.symbols->names_bytes, module.symbols->names};
    load->only_exports = module.symbols->only_exports;
    load->file = (ProtobufCBinaryData){module.symbols->file_bytes, module.symbols->file};
    send_pending(); /* Several tables could be too much for one message. */
}

static void add_stacks(void)
{
    struct stack_counts defined = stack_defined();
    add_tags(defined.tags);
    while (sent.modules < defined.modules) add_module(stack_module_at(++sent.modules));
    while (sent.codes < defined.codes) {
        struct stack_code code = stack_code_at(++sent.codes);
        size_t i = add_entry(&pending.n_code_modules, MAX_ROWS);
        space.code_modules[i] = code.module;
        space.code_addresses[i] = code.address;
    }
    while (sent.nodes < defined.nodes) {
        struct stack_node node = stack_node_at(++sent.nodes);
        size_t i = add_entry(&pending.n_node_parents, MAX_ROWS);
        space.node_parents[i] = node.parent ? sent.nodes - node.parent : 0;
        space.node_codes[i] = node.code & STACK_TAG_BIT ? 0 : node.code;
        if (node.code & STACK_TAG_BIT) space.node_tags[pending.n_node_tags++] = node.code - STACK_TAG_BIT;
    }
}

static void add_threads(void)
{
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        unsigned version = atomic_load(&thread->name_version);
        if (!thread->in_capture || thread->sent_name_version == version) continue;
        thread->sent_name_version = version;
        size_t i = add_entry(&pending.n_threads, MAX_RECORDS);
        Heapwire__ThreadInfo *info = space.thread_list[i] = &space.threads[i];
        heapwire__thread_info__init(info);
        info->id = thread->id;
        info->os_id = thread->os.os_id;
        memcpy(space.thread_names[i], thread->os.name, PLATFORM_THREAD_NAME_BYTES - 1);
        info->name = link_text(space.thread_names[i]);
    }
}

static void add_allocator_names(void)
{
    unsigned version = names_version();
    if (version == sent_names_version) return;
    char name[NAMES_MAX_BYTES];
    int length;
    for (uint32_t id = 0; (length = names_next(&id, sent_names_version, name)) >= 0; id++) {
        size_t i = add_entry(&pending.n_allocator_names, MAX_RECORDS);
        Heapwire__AllocatorName *entry = space.allocator_list[i] = &space.allocators[i];
        heapwire__allocator_name__init(entry);
        entry->id = id;
        entry->name = (ProtobufCBinaryData){(size_t)length, memcpy(space.allocator_names[i], name, (size_t)length)};
    }
    sent_names_version = version;
}

void definitions_restart(void)
{
    sent = (struct stack_counts){0};
    sent_names_version = 0;
    clear_pending();
    for (struct thread *thread = threads_first(); thread; thread = thread->next) thread->in_capture = false;
}

void definitions_send(void)
{
    add_stacks();
    add_threads();
    add_allocator_names();
    send_pending();
}
