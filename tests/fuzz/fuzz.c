#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <unistd.h>

static char folder[PATH_MAX / 2];

static void remove_files(void)
{
    static const char *const endings[] = {"", "-wal", "-shm", "-journal"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/1.heapwire%s", folder, endings[i]);
        unlink(path);
    }
}

static void remove_folder(void)
{
    remove_files();
    rmdir(folder);
}

const char *fuzz_fresh_path(void)
{
    static char path[PATH_MAX];
    if (!*folder) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/heapwire-fuzz-XXXXXX", parent ? parent : "/tmp");
        REQUIRE(mkdtemp(folder), folder);
        atexit(remove_folder);
        snprintf(path, sizeof path, "%s/1.heapwire", folder);
    }
    remove_files();
    return path;
}

uint64_t input_number(struct input *in, unsigned size_bytes)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < size_bytes && in->next < in->end; i++) value |= (uint64_t)*in->next++ << 8 * i;
    return value;
}

struct input input_take(struct input *in, size_t size_bytes)
{
    const uint8_t *start = in->next;
    in->next += size_bytes < input_bytes(*in) ? size_bytes : input_bytes(*in);
    return (struct input){start, in->next};
}
