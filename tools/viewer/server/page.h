/* page.h: the files of the viewer's page. tools/viewer/build.js writes their definition into the build folder. */
#ifndef HEAPWIRE_TOOLS_VIEWER_SERVER_PAGE_H
#define HEAPWIRE_TOOLS_VIEWER_SERVER_PAGE_H

#include <stddef.h>

struct page_file {
    const char *path, *media_type;
    const unsigned char *bytes;
    size_t size_bytes;
};

extern const struct page_file page_files[]; /* Ends with an entry that has no path. */
extern const char *const page_absence;      /* Why the build could not make the page, or NULL if it did. */

#endif
