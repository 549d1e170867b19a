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

/* Nothing refers to it, so the build names it to the linker. */
__attribute__((section(".preinit_array"), used)) void (*const preloaded_sanitizer_start)(void) = start_runtime;
