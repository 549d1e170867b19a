/* preloaded_sanitizer.c: lets a launcher run with a sanitizer's runtime in LD_PRELOAD, which is there for the title. */
#include <stdlib.h>

/* Such a runtime starts at the first malloc(). Until then, LeakSanitizer's sigaction() crashes. And if that malloc() is
 * inside newlocale(), as in p11-kit's constructor, the runtime's failed dlsym() calls upset glibc's lock on locales,
 * and the process hangs at exit. */
static void start_runtime(void)
{
    void *volatile block = malloc(1);
    free(block);
}

__attribute__((section(".preinit_array"), used)) static void (*const before_libraries)(void) = start_runtime;
