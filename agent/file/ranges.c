#include "agent/file/ranges.h"

struct node {
    struct live_range range;
    uint32_t children[2]; /* Nodes are numbered from 1. The first child of an unused one is the next unused. */
};

static struct node *node_at(const struct ranges *set, uint32_t number)
{
    return (struct node *)set->nodes.bytes + (number - 1);
}

static uint64_t priority_of(uint32_t number)
{
    uint64_t x = number * 0x9e3779b97f4a7c15U;
    return (x ^ x >> 32) * 0xbf58476d1ce4e5b9U;
}

static bool is_before(const struct live_range *range, uint32_t space, uint64_t address)
{
    return range->space != space ? range->space < space : range->end <= address;
}

static struct live_range *first_from(const struct ranges *set, uint32_t space, uint64_t address)
{
    struct live_range *found = NULL;
    for (uint32_t at = set->root; at;) {
        struct node *node = node_at(set, at);
        bool goes_up = is_before(&node->range, space, address);
        if (!goes_up) found = &node->range;
        at = node->children[goes_up];
    }
    return found;
}

static struct live_range *find(const struct ranges *set, uint32_t space, uint64_t start, uint64_t end)
{
    struct live_range *found = start < end ? first_from(set, space, start) : NULL;
    return found && found->space == space && found->start < end ? found : NULL;
}

const struct live_range *ranges_find(const struct ranges *set, uint32_t space, uint64_t start, uint64_t end)
{
    return find(set, space, start, end);
}

const struct live_range *ranges_next(const struct ranges *set, const struct live_range *last)
{
    return last ? first_from(set, last->space, last->end) : first_from(set, 0, 0);
}

const struct live_range *ranges_made_at(const struct ranges *set, uint32_t space, uint64_t address)
{
    const struct live_range *found = find(set, space, address, UINT64_MAX);
    return found && found->made_start == address ? found : NULL;
}

static uint32_t take_node(struct ranges *set)
{
    uint32_t number = set->unused;
    if (number) {
        set->unused = node_at(set, number)->children[0];
    } else if (set->count < INT32_MAX && page_buffer_reserve(&set->nodes, sizeof(struct node))) {
        set->nodes.used_bytes += sizeof(struct node);
        number = (uint32_t)(set->nodes.used_bytes / sizeof(struct node));
    }
    return number;
}

void ranges_insert(struct ranges *set, struct live_range range)
{
    uint32_t number = take_node(set);
    set->has_failed |= !number;
    if (!number) return;
    set->count++;
    uint32_t *link = &set->root;
    while (*link && priority_of(*link) > priority_of(number)) {
        struct node *above = node_at(set, *link);
        link = &above->children[is_before(&above->range, range.space, range.start)];
    }
    struct node *node = node_at(set, number);
    node->range = range;
    uint32_t *halves[2] = {&node->children[0], &node->children[1]};
    for (uint32_t at = *link; at;) {
        struct node *below = node_at(set, at);
        bool is_lower = is_before(&below->range, range.space, range.start);
        *halves[!is_lower] = at;
        halves[!is_lower] = &below->children[is_lower];
        at = below->children[is_lower];
    }
    *halves[0] = *halves[1] = 0;
    *link = number;
}

static void remove_range(struct ranges *set, const struct live_range *range)
{
    uint32_t *link = &set->root;
    for (struct node *above; &(above = node_at(set, *link))->range != range;)
        link = &above->children[is_before(&above->range, range->space, range->start)];
    uint32_t number = *link;
    struct node *node = node_at(set, number);
    uint32_t halves[2] = {node->children[0], node->children[1]};
    while (halves[0] && halves[1]) {
        bool is_upper = priority_of(halves[1]) > priority_of(halves[0]);
        *link = halves[is_upper];
        link = &node_at(set, *link)->children[!is_upper];
        halves[is_upper] = *link;
    }
    *link = halves[0] | halves[1];
    node->children[0] = set->unused;
    set->unused = number;
    set->count--;
}

void ranges_clear(struct ranges *set, uint32_t space, uint64_t start, uint64_t end)
{
    for (struct live_range *found; (found = find(set, space, start, end));) {
        struct live_range rest = *found;
        rest.start = end;
        if (found->start < start) {
            found->end = start;
            if (rest.start < rest.end) ranges_insert(set, rest);
        } else if (rest.start < rest.end) {
            found->start = end;
        } else {
            remove_range(set, found);
        }
        start = rest.end;
    }
}

void ranges_release(struct ranges *set)
{
    page_buffer_release(&set->nodes);
    *set = (struct ranges){0};
}
