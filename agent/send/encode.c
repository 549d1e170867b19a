#include "agent/send/encode.h"

#include <string.h>

#include "agent/record/record.h"
#include "agent/send/link.h"
#include "proto/wire/varint.h"

enum {
    COLUMN_BYTES = (ENCODE_MAX_SLOTS + 1) * VARINT_MAX_BYTES,
    HEAP_ALIGNMENT_BITS = 4,
    PREFETCH_SLOTS = 48,
};

/* Large, but only the first few pages of each part are ever touched. */
static struct space {
    uint8_t kinds[ENCODE_MAX_SLOTS], times[COLUMN_BYTES], stacks[COLUMN_BYTES], addresses[COLUMN_BYTES],
        sizes[COLUMN_BYTES];
    uint8_t extras[2 * COLUMN_BYTES], text[ENCODE_MAX_SLOTS * SLOT_PAYLOAD_BYTES], scratch[COLUMN_BYTES];
    ProtobufCBinaryData texts[ENCODE_MAX_SLOTS];
    Heapwire__EventRun runs[ENCODE_MAX_SLOTS], *run_list[ENCODE_MAX_SLOTS];
} * space;

/* Where each column goes on. The runs of a message lie end to end. */
struct columns {
    uint8_t *kinds, *times, *stacks, *addresses, *sizes, *extras, *text;
    ProtobufCBinaryData *texts;
};

static struct encoder {
    struct timeline line;
    uint64_t before_ticks;
    size_t run_count;
    struct columns at, run_start;

    /* Of the run. */
    int64_t last_ns, floor_ns;
    uint64_t last_address;
    uint32_t last_stacks[2];
    unsigned shift;
} encoder;

bool encode_init(void)
{
    if (!space) space = platform_map(sizeof *space);
    return space != NULL;
}

static void begin_run(struct encoder *e)
{
    e->run_start = e->at;
    e->last_ns = 0;
    e->floor_ns = e->line.floor_ns;
    e->last_address = e->last_stacks[0] = e->last_stacks[1] = 0;
    e->shift = HEAP_ALIGNMENT_BITS;
}

void encode_begin(const struct timeline *line, uint64_t before_ticks)
{
    encoder = (struct encoder){
        .line = *line,
        .before_ticks = before_ticks,
        .at = {space->kinds, space->times, space->stacks, space->addresses, space->sizes, space->extras, space->text,
               space->texts},
    };
    begin_run(&encoder);
}

/* Each run bets on aligned addresses, which spares it a first pass. This recodes the column when the bet is lost. */
static PLATFORM_COLD void lower_shift(struct encoder *e, uint64_t address)
{
    unsigned shift = bits_lowest(address);
    size_t size_bytes = (size_t)(e->at.addresses - e->run_start.addresses);
    memcpy(space->scratch, e->run_start.addresses, size_bytes);
    e->at.addresses = e->run_start.addresses;
    for (const uint8_t *in = space->scratch; in < space->scratch + size_bytes;)
        e->at.addresses =
            varint_put(e->at.addresses, zigzag_encode(zigzag_decode(varint_get(&in)) << (e->shift - shift)));
    e->last_address <<= e->shift - shift;
    e->shift = shift;
}

static void encode_more(struct encoder *e, const struct slot *slot)
{
    if (slot->kind == EVENT(MARK)) {
        *e->at.texts++ = (ProtobufCBinaryData){(size_t)slot->size_bytes, e->at.text};
        for (unsigned i = 1; i <= slot->more; i++, e->at.text += SLOT_PAYLOAD_BYTES)
            memcpy(e->at.text, slot[i].text, SLOT_PAYLOAD_BYTES);
    }
    for (int i = 0; i < slot->kind >> WIRE_KIND_BITS; i++) e->at.extras = varint_put(e->at.extras, slot[1].extras[i]);
}

/* The sender spends its time here. It works on copies, which the stores through byte pointers cannot be taken to
 * change, and has no branch that depends on whether an event is an allocation or a free. */
void encode_span(struct lane *lane, const struct slot *end)
{
    struct encoder *e = &encoder;
    const struct slot *slot = lane->read;
    uint64_t last_ticks = lane->read_ticks;
    const struct timeline line = e->line;
    const uint64_t before_ticks = e->before_ticks;
    uint8_t *kinds = e->at.kinds, *times = e->at.times, *stacks = e->at.stacks, *sizes = e->at.sizes;
    uint8_t *addresses = e->at.addresses;
    int64_t last_ns = e->last_ns, floor_ns = e->floor_ns;
    uint64_t last_address = e->last_address, low_bits = ((uint64_t)1 << e->shift) - 1;
    unsigned shift = e->shift;

    for (; slot < end && slot->ticks < before_ticks; slot++) {
        platform_prefetch((uintptr_t)(slot + PREFETCH_SLOTS)); /* The title wrote it, on another core. */
        unsigned kind = slot->kind;
        uint64_t address = slot->address;
        if (!PLATFORM_LIKELY(!(address & low_bits))) break;
        *kinds++ = (uint8_t)kind;

        if (!PLATFORM_LIKELY(slot->ticks >= last_ticks)) clock_distrust(before_ticks);
        last_ticks = slot->ticks;
        int64_t ns = timeline_ns(&line, last_ticks);
        floor_ns = ns > floor_ns ? ns : floor_ns;
        times = varint_put_small(times, (uint64_t)(floor_ns - last_ns));
        last_ns = floor_ns;

        uint32_t stack = slot->stack;
        stacks = varint_put_small(stacks, zigzag_encode((uint64_t)stack - e->last_stacks[wire_is_release(kind)]));
        e->last_stacks[wire_is_release(kind)] = stack;

        addresses = varint_put(addresses, zigzag_encode((address >> shift) - last_address));
        last_address = address >> shift;

        /* A heap free has size 0, which is one byte to take back. */
        sizes = varint_put_small(sizes, slot->size_bytes) - !wire_has_size(kind);

        if (!PLATFORM_LIKELY(kind <= EVENT(HEAP_FREE))) {
            encode_more(e, slot);
            slot += slot->more;
        }
    }

    e->at.kinds = kinds;
    e->at.times = times;
    e->at.stacks = stacks;
    e->at.addresses = addresses;
    e->at.sizes = sizes;
    e->last_ns = last_ns;
    e->floor_ns = floor_ns;
    e->last_address = last_address;
    if (slot < end && (slot->address & low_bits)) lower_shift(e, slot->address);
    lane->read = slot;
    lane->read_ticks = last_ticks;
}

static ProtobufCBinaryData column(uint8_t *begin, const uint8_t *end)
{
    return (ProtobufCBinaryData){(size_t)(end - begin), begin};
}

static void describe_run(const struct encoder *e, uint32_t thread_id, Heapwire__EventRun *run)
{
    heapwire__event_run__init(run);
    run->thread = thread_id;
    run->kinds = column(e->run_start.kinds, e->at.kinds);
    run->times = column(e->run_start.times, e->at.times);
    run->stacks = column(e->run_start.stacks, e->at.stacks);
    run->addresses = column(e->run_start.addresses, e->at.addresses);
    run->address_shift = e->shift;
    run->sizes = column(e->run_start.sizes, e->at.sizes);
    run->extras = column(e->run_start.extras, e->at.extras);
    run->texts = e->run_start.texts;
    run->n_texts = (size_t)(e->at.texts - e->run_start.texts);
}

void encode_end_run(uint32_t thread_id)
{
    Heapwire__EventRun *run = &space->runs[encoder.run_count];
    space->run_list[encoder.run_count++] = run;
    describe_run(&encoder, thread_id, run);
    begin_run(&encoder);
}

void encode_send(void)
{
    Heapwire__Events events = HEAPWIRE__EVENTS__INIT;
    events.runs = space->run_list;
    events.n_runs = encoder.run_count;
    if (events.n_runs) LINK_SEND(EVENTS, events, &events);
}
