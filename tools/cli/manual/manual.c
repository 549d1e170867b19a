#include "tools/cli/manual/manual.h"

#include <string.h>

#include "proto/base/numbers.h"
#include "tools/analysis/base/exit_status.h"
#include "tools/cli/manual/completion.h"
#include "tools/cli/manual/roff.h"

static int write_format(const char *format, const struct outline *outline, struct heapwire_error *err)
{
    static const struct {
        const char *name;
        void (*write)(const struct outline *outline);
    } formats[] = {{"roff", roff_write},
                   {"bash", completion_write_bash},
                   {"zsh", completion_write_zsh},
                   {"fish", completion_write_fish}};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(format, formats[i].name) != 0) continue;
        formats[i].write(outline);
        fflush(stdout);
        return terminal_check_stdout(err);
    }
    return error_set(err, HEAPWIRE_EINVALID, "usage: make_manual roff|bash|zsh|fish DATE");
}

int manual_main(const struct command_row *table, int argc, char **argv)
{
    struct heapwire_error err;
    struct outline outline = outline_make(table, argv[argc - 1]);
    int rc = write_format(argc == 3 ? argv[1] : "", &outline, &err);
    outline_release(&outline);
    if (rc < 0) fprintf(stderr, "%s\n", err.message);
    return rc < 0 ? EXIT_FAILED : 0;
}
