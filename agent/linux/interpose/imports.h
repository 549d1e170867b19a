/* imports.h: binds the agent's own calls straight to the C library, past whatever wraps its functions. */
#ifndef HEAPWIRE_AGENT_LINUX_INTERPOSE_IMPORTS_H
#define HEAPWIRE_AGENT_LINUX_INTERPOSE_IMPORTS_H

/* It calls nothing that a sanitizer wraps, so it can run while one is starting. */
void imports_bind_to_c_library(void);

#endif
