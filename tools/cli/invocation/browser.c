#include "tools/cli/invocation/browser.h"

#include <stdlib.h>
#include <uv.h>

#include "proto/os/system.h"

int browser_open(const char *url, struct heapwire_error *err)
{
    const char *program = getenv("BROWSER");
    if (!program || !*program) program = "xdg-open";

    /* Detached, so that Ctrl-C here does not close it. libuv gives it no streams of ours, and signals as by default. */
    uv_process_options_t options = {
        .file = program, .args = (char *[]){(char *)program, (char *)url, NULL}, .flags = UV_PROCESS_DETACHED};
    uv_loop_t loop;
    uv_process_t process;
    int rc = uv_loop_init(&loop);
    if (rc == 0) {
        rc = uv_spawn(&loop, &process, &options);
        uv_close((uv_handle_t *)&process, NULL);
        uv_run(&loop, UV_RUN_DEFAULT);
        uv_loop_close(&loop);
    }
    return rc < 0 ? error_set(err, HEAPWIRE_EFAILED, "cannot run %.200s: %s", program, system_error_text(rc)) : 0;
}
