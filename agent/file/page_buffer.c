#include "agent/file/page_buffer.h"

#include <string.h>

#include "agent/platform.h"

enum { FIRST_BYTES = 64 << 10 };

bool page_buffer_reserve(struct page_buffer *buffer, size_t more_bytes)
{
    if (buffer->bytes && more_bytes <= buffer->capacity - buffer->used_bytes) return true;
    struct page_buffer larger = {NULL, buffer->used_bytes, FIRST_BYTES};
    while (larger.capacity < buffer->used_bytes + more_bytes) larger.capacity *= 2;
    larger.bytes = platform_map(larger.capacity);
    if (!larger.bytes) return false;
    if (buffer->bytes) memcpy(larger.bytes, buffer->bytes, buffer->used_bytes);
    page_buffer_release(buffer);
    *buffer = larger;
    return true;
}

bool page_buffer_append(struct page_buffer *buffer, const void *bytes, size_t size_bytes)
{
    if (!page_buffer_reserve(buffer, size_bytes)) return false;
    memcpy(buffer->bytes + buffer->used_bytes, bytes, size_bytes);
    buffer->used_bytes += size_bytes;
    return true;
}

void page_buffer_release(struct page_buffer *buffer)
{
    if (buffer->bytes) platform_unmap(buffer->bytes, buffer->capacity);
    *buffer = (struct page_buffer){0};
}
