/* port.h: what a port provides for recording to a file. There is one file at a time.
 *
 * For the sender's thread. Only opening may wait for a lock of the title's. A function that returns text returns NULL,
 * or the cause of its failure, such as "No space left on device". */
#ifndef HEAPWIRE_AGENT_FILE_PORT_H
#define HEAPWIRE_AGENT_FILE_PORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Makes a new file that only the user can read. Anything that has the name already is left alone. */
const char *platform_file_create(const char *path, bool *is_taken);

/* Opens a regular file of the user's own that has `size_bytes`, and reads its start. */
bool platform_file_reopen(const char *path, void *start, size_t start_bytes, uint64_t *size_bytes);

const char *platform_file_write(uint64_t offset, const void *bytes, size_t size_bytes); /* It raises no signal. */
void platform_file_close(void);

/* Stands in for a look at the connection that finds nothing within the timeout. */
void platform_file_idle(unsigned timeout_ms);

uint64_t platform_unix_ns(void);

#endif
