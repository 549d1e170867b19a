/* A title that fills a cache, says "ready", and waits for a line. Then it replaces a tenth of the cache in each of 8
 * cycles, and leaks once in 100 replacements.
 *
 * usage: late_title fixed|varied|same-size|new-first|realloc|own-stack|slow-leak|step|shrink|unload|drain */
#include <heapwire.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ENTRIES = 20000, ENTRY_BYTES = 4096, CYCLES = 8, NOTE_BYTES = 100 };

static void *volatile entries[ENTRIES];
static void *volatile note;
static const char *scene;
static bool is_filled;

static int is(const char *name)
{
    return strcmp(scene, name) == 0;
}

/* Most are small and a few are large, as assets are. */
static size_t entry_bytes(void)
{
    static unsigned seed = 1;
    if (!is("varied")) return ENTRY_BYTES;
    size_t least = (size_t)16 << rand_r(&seed) % 10;
    return least + (size_t)rand_r(&seed) % least;
}

__attribute__((noinline)) static void fill_entry(int i)
{
    void *old = entries[i];
    if (is("realloc")) {
        entries[i] = realloc(old, ENTRY_BYTES);
        return;
    }
    if (!is("new-first")) free(old);
    entries[i] = is("shrink") && i % 2 && is_filled ? NULL : malloc(entry_bytes());
    if (is("new-first")) free(old);
}

__attribute__((noinline)) static void drop_entry(int i)
{
    free(entries[i]);
    entries[i] = NULL;
}

__attribute__((noinline)) static void note_request(void)
{
    note = malloc(is("same-size") || is("unload") || is("drain") ? ENTRY_BYTES : NOTE_BYTES);
}

__attribute__((noinline)) static void run_cycle(int cycle)
{
    for (int i = cycle * ENTRIES / 10; i < (cycle + 1) * ENTRIES / 10; i++) {
        bool adds_one = is("own-stack") ? i % 2 : is("slow-leak") ? i % (ENTRIES / 10) == 0 : is("step") && cycle == 1;
        for (int round = 0; !is("unload") && !is("drain") && round <= adds_one; round++) {
            if (round) entries[i] = NULL;
            fill_entry(i);
        }
        if (i % 100 == 0) note_request();
        if (i % 50 == 0 && is("drain")) drop_entry(i);
    }
    for (int i = 0; is("unload") && cycle == 0 && i < 200; i++) free(entries[i]);
}

int main(int argc, char **argv)
{
    if (argc != 2) return 2;
    scene = argv[1];
    for (int i = 0; i < ENTRIES; i++) fill_entry(i);
    is_filled = true;
    puts("ready");
    if (fflush(stdout) || getchar() != '\n') return 1;
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        heapwire_mark("cycle");
        run_cycle(cycle);
    }
    heapwire_mark("cycle");
    return 0;
}
