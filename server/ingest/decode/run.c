#include "server/ingest/decode/run.h"

#include <inttypes.h>

#include "proto/base/numbers.h"
#include "server/store/varints.h"

/* Over a century. It leaves room to add times up. */
enum { TIME_BITS = 62 };

size_t run_column_bytes(const Heapwire__EventRun *message)
{
    return message->times.len + message->stacks.len + message->addresses.len + message->sizes.len + message->extras.len;
}

size_t run_window_events(const Heapwire__EventRun *message)
{
    return min_u64(message->kinds.len, RUN_WINDOW_EVENTS);
}

int run_start(struct run *run, const Heapwire__EventRun *message, uint8_t *columns, struct event *window,
              struct heapwire_error *err)
{
    if (message->address_shift > 63)
        return error_set(err, HEAPWIRE_EPROTO, "an address shift of %" PRIu32 " is above 63", message->address_shift);
    *run = (struct run){.window = window, .message = message};
    const ProtobufCBinaryData *sources[RUN_COLUMNS] = {&message->times, &message->stacks, &message->addresses,
                                                       &message->sizes, &message->extras};
    for (int i = 0; i < RUN_COLUMNS; i++) {
        if (sources[i]->len) memcpy(columns, sources[i]->data, sources[i]->len);
        run->cursors[i] = columns;
        run->ends[i] = columns += sources[i]->len;
    }
    return 0;
}

static __attribute__((noinline)) bool decode_extras(struct run *run, struct event *e, unsigned extra_count)
{
    memset(e->extras, 0, sizeof e->extras);
    for (unsigned i = 0; i < extra_count; i++) {
        uint64_t value = varint_get_small(&run->cursors[RUN_EXTRAS]);
        if (i < EVENT_EXTRAS) e->extras[i] = value;
    }
    if (e->kind != EVENT(MARK)) return true;
    if (run->text_count == run->message->n_texts) return false;
    e->text = &run->message->texts[run->text_count++];
    return true;
}

static size_t count_sizes(const uint8_t *kinds, size_t count)
{
    enum { STRIDE = 32 }; /* Whole strides become vector instructions. */
    size_t size_count = 0, done = 0;
    for (; done + STRIDE <= count; done += STRIDE) {
        uint8_t in_stride = 0;
        for (size_t i = 0; i < STRIDE; i++) in_stride += wire_has_size(kinds[done + i]);
        size_count += in_stride;
    }
    while (done < count) size_count += wire_has_size(kinds[done++]);
    return size_count;
}

static int check_column(const struct run *run, int column, struct heapwire_error *err)
{
    if (run->cursors[column] <= run->ends[column]) return 0;
    return error_set(err, HEAPWIRE_EPROTO, "a column of thread %" PRIu32 "'s events has too few values",
                     run->message->thread);
}

typedef uint64_t window_values[RUN_EXTRAS][RUN_WINDOW_EVENTS + 1];

/* These two are apart so that each has registers enough. Both prefetch what the model will need, since misses that are
 * started together overlap, and those taken one event at a time do not. */

static __attribute__((noinline)) int fill_calls(struct run *run, const uint8_t *kinds, window_values values,
                                                size_t count, const struct model *m, struct heapwire_error *err)
{
    const struct heap_table heap = m->heap;
    const uint64_t *sizes = values[RUN_SIZES];
    uint64_t address = run->address, unit = (uint64_t)1 << run->message->address_shift;
    struct event *e = run->window;
    for (size_t i = 0; i < count; i++, e++) {
        unsigned kind = kinds[i];
        e->address = address += zigzag_decode(values[RUN_ADDRESSES][i]) * unit;
        e->hash = heap_hash(address);
        __builtin_prefetch(heap_home(&heap, e->hash), 1);
        e->kind_byte = (uint16_t)kind;
        /* A heap free has no size. Reading one anyway and not moving on spares a branch that is hard to predict. */
        e->size = *sizes;
        if (__builtin_expect(kind <= EVENT(HEAP_FREE), true)) {
            e->kind = (uint16_t)kind;
            sizes += EVENT(HEAP_FREE) - kind;
            continue;
        }
        e->kind = kind & WIRE_KIND_MASK;
        sizes += wire_has_size(kind);
        if (!decode_extras(run, e, kind >> WIRE_KIND_BITS))
            return error_set(err, HEAPWIRE_EPROTO, "a mark has no name");
    }
    run->address = address;
    return 0;
}

static __attribute__((noinline)) int fill_origins(struct run *run, const uint8_t *kinds, window_values values,
                                                  size_t count, const struct recorder *r, struct heapwire_error *err)
{
    const struct stack_site *stack_sites = r->stack_sites.items;
    const struct site_totals *site_totals = r->site_totals.items;
    uint64_t time_ns = run->time_ns, all_times = 0, stack_count = r->stack_sites.count;
    uint32_t thread = run->message->thread;
    struct event *e = run->window;
    for (size_t i = 0; i < count; i++, e++) {
        all_times |= time_ns += values[RUN_TIMES][i];
        uint64_t stack = run->stacks[wire_is_release(kinds[i])] += zigzag_decode(values[RUN_STACKS][i]);
        if (stack >= stack_count)
            return error_set(err, HEAPWIRE_EPROTO, "an event has the unknown stack %" PRIu64, stack);
        e->origin = (struct origin){time_ns, thread, (uint32_t)stack};
        __builtin_prefetch(&site_totals[stack_sites[stack].site], 1);
    }
    run->time_ns = time_ns;
    return all_times >> TIME_BITS ? error_set(err, HEAPWIRE_EPROTO, "an event's time is more than a century away") : 0;
}

int run_refill(struct run *run, struct model *m, struct heapwire_error *err)
{
    const Heapwire__EventRun *message = run->message;
    size_t first = run->decoded_count, count = min_u64(message->kinds.len - first, RUN_WINDOW_EVENTS);
    const uint8_t *kinds = count ? message->kinds.data + first : NULL;
    window_values values;
    size_t size_count = count_sizes(kinds, count);
    for (int i = 0; i < RUN_EXTRAS; i++)
        run->cursors[i] = varints_get(run->cursors[i], values[i], i == RUN_SIZES ? size_count : count);
    values[RUN_SIZES][size_count] = 0;
    for (int i = 0; i < RUN_EXTRAS; i++) TRY(check_column(run, i, err));
    TRY(fill_calls(run, kinds, values, count, m, err));
    TRY(fill_origins(run, kinds, values, count, &m->recorder, err));
    run->decoded_count += count;
    run->next = run->window;
    run->end = run->window + count;
    return check_column(run, RUN_EXTRAS, err);
}
