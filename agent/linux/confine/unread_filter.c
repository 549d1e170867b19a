#include "agent/linux/confine/unread_filter.h"

#include <sys/auxv.h>
#include <sys/syscall.h>

#include "agent/base/settings.h"
#include "agent/linux/launch/filter_count.h"
#include "agent/linux/os/facts.h"
#include "agent/linux/os/filters.h"
#include "agent/linux/os/proc.h"
#include "agent/linux/os/token.h"
#include "agent/platform.h"

static atomic_bool has_looked, is_present;
static unsigned long inherited_count; /* Of those that are taken to be harmless. */

/* NULL unless the variable has a number. */
static const char *find_digits(const char *const *environment)
{
    const char *text = settings_find(environment, FILTER_COUNT_VARIABLE);
    return text && strspn(text, "0123456789") == FILTER_COUNT_DIGITS ? text : NULL;
}

/* As the settings would have it, without the calls that reading them takes. */
static bool was_to_record(const char *const *environment, const char *status)
{
    const char *only = settings_find(environment, "HEAPWIRE_ONLY"), *path = (const char *)getauxval(AT_EXECFN);
    if (only && *only)
        return strcmp(program_invocation_short_name, only) == 0 || (path && strcmp(basename(path), only) == 0);
    const char *children = settings_find(environment, "HEAPWIRE_CHILDREN");
    const char *root = settings_find(environment, "HEAPWIRE_ROOT_PID");
    return (children && strcmp(children, "1") == 0) || !root ||
           strtoull(root, NULL, 10) == proc_number(status, "\nPid:");
}

static void look(void)
{
    static const char line[] =
        "heapwire: not recording: the title inherits a seccomp filter that the agent cannot read, and that might kill "
        "it for the agent's calls; set " FILTER_COUNT_VARIABLE "=" FILTER_COUNT_ANY " to record all the same\n";
    static char status[FILTER_COUNT_STATUS_BYTES];
    const char *const *environment = facts_environment();
    const char *digits = find_digits(environment);
    if (!digits) return;
    inherited_count = strtoul(digits, NULL, 10);
    proc_read_file("/proc/self/status", status, sizeof status);
    if (filter_count_in(status) <= inherited_count) return;

    is_present = true;
    token_take(environment);
    /* WARN() takes further calls. */
    if (was_to_record(environment, status)) QUIET_SYSCALL(SYS_write, STDERR_FILENO, line, sizeof line - 1);
    filters_assume_worst_but_mprotect();
}

bool unread_filter_is_present(void)
{
    if (!atomic_exchange(&has_looked, true)) look();
    return is_present;
}

/* Ahead of the constructors that make calls. */
__attribute__((constructor(UNREAD_FILTER_CONSTRUCTOR))) static void at_load(void)
{
    unread_filter_is_present();
}

void unread_filter_vouch(char *const *environment)
{
    char *digits = filters_count() ? (char *)find_digits((const char *const *)environment) : NULL;
    if (digits) filter_count_write(digits, inherited_count + filters_count());
}
