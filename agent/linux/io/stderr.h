/* stderr.h: platform_print(), which writes only to the file that was stderr at the start. */
#ifndef HEAPWIRE_AGENT_LINUX_IO_STDERR_H
#define HEAPWIRE_AGENT_LINUX_IO_STDERR_H

void stderr_note_file(void); /* Only the first call does anything. */

#endif
