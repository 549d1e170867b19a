#include "proto/os/console.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

void console_prepare(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0) return;
}

bool console_measure(FILE *file, size_t *columns, size_t *rows)
{
    if (!isatty(fileno(file))) return false;
    struct winsize size = {0};
    ioctl(fileno(file), TIOCGWINSZ, &size);
    *columns = size.ws_col;
    *rows = size.ws_row;
    return true;
}

void console_put(FILE *file, const char *text)
{
    for (; *text; text++) putc_unlocked(*text, file);
}
