/* start.c: starts a program through the first version of __libc_start_main(). Before glibc 2.34 that runs no
 * constructors by itself, so a program that is linked with this must have none. */
typedef int start_function(void *main, int count, char **arguments, void *init, void *fini, void *loader_fini,
                           void *stack_end);

start_function first_start_main, __wrap___libc_start_main;
__asm__(".symver first_start_main, __libc_start_main@" FIRST_VERSION);

int __wrap___libc_start_main(void *main, int count, char **arguments, void *init, void *fini, void *loader_fini,
                             void *stack_end)
{
    return first_start_main(main, count, arguments, init, fini, loader_fini, stack_end);
}
