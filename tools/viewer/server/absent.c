/* stand_in.c: takes the place of this folder's other files where CMake finds that it cannot build the viewer. */
#include "tools/viewer/server/server.h"

int view_server_start(const char *listen, struct upstream upstream, struct view_server **out,
                      struct heapwire_error *err)
{
    (void)listen, (void)upstream, (void)out;
    return error_set(err, HEAPWIRE_EFAILED, VIEW_SERVER_ABSENT "%s", HEAPWIRE_VIEWER_ABSENCE);
}

const char *view_server_url(const struct view_server *s)
{
    (void)s;
    return "";
}

void view_server_stop(struct view_server *s)
{
    (void)s;
}
