/* runtime.c: the calls of PIX's runtime that are not about memory. They answer as it does while PIX is not capturing.
 * WinPixEventRuntime.def gives them their names, and sends the two memory calls straight to the agent.
 *
 * On x64 the caller cleans up the arguments, so one function can stand for many, whatever they take. */
#include <stdint.h>

/* PIX's headers write events into this block themselves, from `destination` up to `limit`. They write nothing, here or
 * there, while `limit` is NULL, so all threads can share one. */
struct pix_thread_info {
    void *block;
    uint64_t *limit, *destination;
};

struct pix_thread_info *pix_get_thread_info(void)
{
    static struct pix_thread_info no_block;
    return &no_block;
}

/* Zero is S_OK, "no capture is running" and "no block for you" alike. */
uint64_t pix_do_nothing(void)
{
    return 0;
}
