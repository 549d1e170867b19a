/* page_buffer.h: bytes that can grow, in pages of the agent's own. A zeroed buffer is empty. */
#ifndef HEAPWIRE_AGENT_FILE_PAGE_BUFFER_H
#define HEAPWIRE_AGENT_FILE_PAGE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct page_buffer {
    uint8_t *bytes;
    size_t used_bytes, capacity;
};

/* Makes room for so many bytes after the used ones, which may move. */
bool page_buffer_reserve(struct page_buffer *buffer, size_t more_bytes);
bool page_buffer_append(struct page_buffer *buffer, const void *bytes, size_t size_bytes);
void page_buffer_release(struct page_buffer *buffer); /* Leaves it empty. */

#endif
