/* fuzz.h: what the fuzz targets share. */
#ifndef HEAPWIRE_TESTS_FUZZ_FUZZ_H
#define HEAPWIRE_TESTS_FUZZ_FUZZ_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* libFuzzer's names. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size_bytes, size_t max_bytes, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size_bytes, size_t max_bytes);

/* Unlike assert(), it holds in every kind of build. */
#define REQUIRE(condition, detail)                                                                                     \
    ((condition) ? (void)0                                                                                             \
                 : (fprintf(stderr, "%s:%d: not so: %s (%s)\n", __FILE__, __LINE__, #condition, (detail)), abort()))

/* A path in a folder of this process's own under $TMPDIR, with no file there. Each call removes the file before. */
const char *fuzz_fresh_path(void);

/* The next size_bytes of an input as a little-endian number. Past the input's end it reads zeros. */
struct input {
    const uint8_t *next, *end;
};
uint64_t input_number(struct input *in, unsigned size_bytes);

/* Cuts off the next size_bytes, or as many as are left. */
struct input input_take(struct input *in, size_t size_bytes);

static inline size_t input_bytes(struct input in)
{
    return (size_t)(in.end - in.next);
}

#endif
