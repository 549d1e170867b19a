#include "tools/cli/output/allocation.h"

#include <string.h>

#include "tools/analysis/base/memory.h"

void allocation_emit_fields(struct json_writer *w, const Heapwire__Allocation *a)
{
    emit_number(w, "id", a->id);
    emit_string(w, "allocator", a->allocator);
    emit_known_string(w, "allocator_name", a->allocator_name);
    emit_number(w, "time_ns", a->time_ns);
    emit_number(w, "thread", a->thread);
    emit_known_string(w, "thread_name", a->thread_name);
    emit_hex(w, "address", a->address);
    emit_number(w, "size", a->size);
    emit_number(w, "unfreed_bytes", a->unfreed_bytes);
    emit_number(w, "unfreed_reserved_bytes", a->unfreed_reserved_bytes);
    emit_known_string(w, "call", a->call);
    emit_strings(w, "flags", a->flags, a->n_flags);
    emit_hex(w, "user_data", a->user_data);
    emit_known_string(w, "tag", a->tag);
    if (!a->stands_for_count) return;
    emit_number(w, "stands_for_count", a->stands_for_count);
    emit_number(w, "stands_for_bytes", a->stands_for_bytes);
}

bool allocation_has_user_data(const Heapwire__Allocation *a)
{
    return strncmp(a->allocator, "custom:", 7) == 0;
}

char *allocation_thread_text(uint32_t id, const char *name)
{
    return *name ? memory_format("%u %s", id, name) : memory_format("%u", id);
}
