/* absent.c: takes the place of this folder's other files where CMake finds that it cannot build the viewer. */
#include "tools/viewer/server/server.h"

int viewer_server_start(const char *listen, struct upstream upstream, struct viewer_server **out,
                        struct heapwire_error *err)
{
    (void)listen, (void)upstream, (void)out;
    return error_set(err, HEAPWIRE_EFAILED, VIEWER_SERVER_ABSENT "%s", HEAPWIRE_VIEWER_ABSENCE);
}

const char *viewer_server_url(const struct viewer_server *s)
{
    (void)s;
    return "";
}

void viewer_server_stop(struct viewer_server *s)
{
    (void)s;
}
