#include "agent/linux/confine/unhooked.h"

#include <linux/capability.h>
#include <sys/syscall.h>

#include "agent/linux/os/filters.h"
#include "agent/linux/os/proc.h"
#include "agent/platform.h"

/* Only what has left the permitted set is given up. The title may take the others into effect again. */
void unhooked_drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, (int)platform_process()->id};
    struct __user_cap_data_struct titles[_LINUX_CAPABILITY_U32S_3], own[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, titles) < 0) return;
    header.pid = 0;
    if (syscall(SYS_capget, &header, own) < 0) return;
    bool has_more = false;
    for (int i = 0; i < _LINUX_CAPABILITY_U32S_3; i++) {
        has_more |= (own[i].permitted & ~titles[i].permitted) != 0;
        own[i].permitted &= titles[i].permitted;
        own[i].effective &= titles[i].permitted;
        own[i].inheritable &= titles[i].inheritable;
    }
    if (has_more) syscall(SYS_capset, &header, own);
}

/* Before Linux 5.9 it tells only whether there is any. -1 if the file cannot be read. */
static int64_t filter_count(const char *status_path)
{
    static char status[16 << 10];
    if (!proc_read_file(status_path, status, sizeof status)) return -1;
    return (int64_t)(proc_number(status, "\nSeccomp:") + proc_number(status, "\nSeccomp_filters:"));
}

bool unhooked_filter_exists(void)
{
    /* In this order, a filter that comes to all threads in between makes no difference. */
    int64_t own, titles = filters_exist() ? 0 : filter_count("/proc/self/status");
    return titles > 0 && (own = filter_count("/proc/thread-self/status")) >= 0 && titles > own;
}
