/* file_link.h: takes the collector's place when the agent records to a file.
 *
 * It is given the bytes that would go to the collector. It puts the messages into the file, and answers them as a
 * collector would, so that the rest of the sender is the same for both. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_FILE_FILE_LINK_H
#define HEAPWIRE_AGENT_FILE_FILE_LINK_H

#include <stddef.h>

#include "agent/base/settings.h"

void file_link_init(void); /* For new settings, and for a forked child, whose parent keeps the file. */

/* A failure here or of a write is told on stderr. No file is opened after it. */
bool file_link_open(const struct settings *settings);
bool file_link_is_open(void);
void file_link_close(void);

/* As platform_send() and platform_receive(), but a send takes as long as the disk makes it. */
ptrdiff_t file_link_send(const void *bytes, size_t size_bytes);
ptrdiff_t file_link_receive(void *bytes, size_t size_bytes, unsigned timeout_ms);

#endif
