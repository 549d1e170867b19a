/* old_glibc.c: linked with --wrap=dlsym, it shows the stack walk a C library without _dl_find_object(). */
#include <stddef.h>
#include <string.h>

void *__real_dlsym(void *handle, const char *name);

void *__wrap_dlsym(void *handle, const char *name)
{
    return strcmp(name, "_dl_find_object") == 0 ? NULL : __real_dlsym(handle, name);
}
