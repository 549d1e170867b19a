#include "server/ingest/model/arenas.h"

struct arena_member {
    struct live_block block; /* Its id is 0 once it is freed. */
    uint64_t arena;
    uint32_t older, newer; /* An arena's members form a ring. `newer` also links the unused ones. */
    uint32_t freed_by;
};

static struct arena_member *member_at(const struct arenas *a, uint64_t number)
{
    return &a->members.items[number - 1];
}

static void remove_member(struct arenas *a, uint32_t number)
{
    struct arena_member *m = member_at(a, number);
    if (m->block.id) {
        map_remove(&a->live_by_id, m->block.id);
    } else {
        map_remove(&a->freed_by_address, m->block.address);
        map_remove(&a->freed_by_thread, m->freed_by);
    }
    struct heapwire_error impossible; /* Replacing a value cannot fail. */
    if (m->newer == number)
        map_remove(&a->first_by_arena, m->arena);
    else if (map_get(&a->first_by_arena, m->arena) == number)
        map_put(&a->first_by_arena, m->arena, m->newer, &impossible);
    member_at(a, m->older)->newer = m->newer;
    member_at(a, m->newer)->older = m->older;
    m->newer = a->unused_member;
    a->unused_member = number;
    a->member_count--;
}

int arenas_insert(struct arenas *a, uint64_t arena, struct live_block block, struct heapwire_error *err)
{
    if (!a->unused_member) {
        if (a->members.count == UINT32_MAX)
            return error_set(err, HEAPWIRE_ELIMIT, "the title has 2^32 blocks live in arenas at once");
        TRY(array_push(&a->members, err, (struct arena_member){0}));
        a->unused_member = (uint32_t)a->members.count;
    }
    uint32_t number = a->unused_member, first = (uint32_t)map_get(&a->first_by_arena, arena);
    TRY(map_put(&a->live_by_id, block.id, number, err));
    if (!first) TRY(map_put(&a->first_by_arena, arena, number, err));
    struct arena_member *m = member_at(a, number);
    a->unused_member = m->newer;
    a->member_count++;
    *m = (struct arena_member){block, arena, first ? member_at(a, first)->older : number, first ? first : number, 0};
    member_at(a, m->older)->newer = member_at(a, m->newer)->older = number;
    return 0;
}

int arenas_add(struct arenas *a, uint64_t arena, struct live_block block, struct heapwire_error *err)
{
    uint32_t before = (uint32_t)map_get(&a->freed_by_address, block.address);
    if (arena == ARENA_AS_BEFORE) arena = before ? member_at(a, before)->arena : ARENA_NONE;
    if (before) remove_member(a, before);
    return arena == ARENA_NONE ? 0 : arenas_insert(a, arena, block, err);
}

int arenas_end(struct arenas *a, uint64_t id, const uint32_t *freed_by, struct heapwire_error *err)
{
    uint32_t number = (uint32_t)map_get(&a->live_by_id, id), displaced;
    if (!number) return 0;
    if (!freed_by) {
        remove_member(a, number);
        return 0;
    }
    struct arena_member *m = member_at(a, number);
    if ((displaced = (uint32_t)map_get(&a->freed_by_thread, *freed_by))) remove_member(a, displaced);
    if ((displaced = (uint32_t)map_get(&a->freed_by_address, m->block.address))) remove_member(a, displaced);
    map_remove(&a->live_by_id, id);
    m->block.id = 0;
    m->freed_by = *freed_by;
    TRY(map_put(&a->freed_by_thread, *freed_by, number, err));
    return map_put(&a->freed_by_address, m->block.address, number, err);
}

bool arenas_take(struct arenas *a, uint64_t arena, struct live_block *out)
{
    for (uint32_t first; (first = (uint32_t)map_get(&a->first_by_arena, arena));) {
        *out = member_at(a, first)->block;
        remove_member(a, first);
        if (out->id) return true;
    }
    return false;
}

static void pass_freed_member(struct arena_member *m, struct state_stream *s)
{
    STATE_PASS(s, m->arena);
    STATE_PASS(s, m->block.address);
    STATE_PASS(s, m->freed_by);
}

void arenas_pass_freed(struct arenas *a, struct state_stream *s)
{
    const struct map *freed = &a->freed_by_thread;
    uint64_t count = state_number(s, freed->count);
    for (size_t i = 0; !s->reads && i < freed->capacity; i++)
        if (freed->slots[i].value) pass_freed_member(member_at(a, freed->slots[i].value), s);
    while (s->reads && count-- && state_is_sound(s)) {
        struct arena_member m = {.block.id = UINT64_MAX};
        pass_freed_member(&m, s);
        if (arenas_insert(a, m.arena, m.block, &s->failure) == 0) arenas_end(a, m.block.id, &m.freed_by, &s->failure);
    }
}

/* An arena with new members has its number, the differences of their ids from the newest on, and a 0. */
void arenas_write_members(const struct arenas *a, uint64_t first_id, struct state_stream *s)
{
    for (size_t i = 0; i < a->first_by_arena.capacity; i++) {
        uint64_t oldest = a->first_by_arena.slots[i].value, last_id = 0;
        for (uint64_t number = oldest; number;) {
            const struct arena_member *m = member_at(a, number = member_at(a, number)->older);
            if (m->block.id && m->block.id < first_id) break;
            if (m->block.id && !last_id) state_number(s, m->arena);
            if (m->block.id) state_step(s, m->block.id, &last_id);
            if (number == oldest) break;
        }
        if (last_id) state_number(s, 0);
    }
}

void arenas_read_members(struct map *out, struct state_stream *s)
{
    while (state_has_more(s)) {
        uint64_t arena = state_number(s, 0);
        for (uint64_t id = 0, last_id = 0; state_check(s, arena) && state_step(s, 0, &id) != last_id; last_id = id)
            map_put(out, id, arena, &s->failure);
    }
}

uint64_t arenas_memory_bytes(const struct arenas *a)
{
    size_t slot_count = a->first_by_arena.capacity + a->live_by_id.capacity + a->freed_by_address.capacity +
                        a->freed_by_thread.capacity;
    return a->members.count * sizeof *a->members.items + slot_count * sizeof(struct map_slot);
}

void arenas_free(struct arenas *a)
{
    free(a->members.items);
    map_free(&a->first_by_arena);
    map_free(&a->live_by_id);
    map_free(&a->freed_by_address);
    map_free(&a->freed_by_thread);
    *a = (struct arenas){0};
}
