#include "agent/linux/hooks/memory_lock.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#include "agent/linux/interpose/next.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/linux/os/filters.h"
#include "agent/linux/os/pages.h"
#include "agent/linux/os/processor.h"
#include "agent/linux/process/process.h"
#include "agent/linux/process/sender_thread.h"
#include "agent/linux/stack/maps.h"
#include "agent/stack/lock.h"

enum { OWN_RANGES = 2, LOCK_ON_FAULT = 1, MAX_PROBES = 1 << 18 };

struct pass {
    struct range own[OWN_RANGES]; /* In the order of their addresses. */
    void (*act)(struct pass *pass, uintptr_t begin, size_t size_bytes);
    bool on_fault, by_probing;
    uint64_t title_bytes, probe_count;
};

static struct pass new_pass(int flags)
{
    uintptr_t page_mask = (uintptr_t)getpagesize() - 1;
    struct range pages = pages_own_range();
    struct range module = {next_own_module.begin & ~page_mask,
                           (next_own_module.begin + next_own_module.size_bytes + page_mask) & ~page_mask};
    bool pages_first = pages.begin < module.begin;
    return (struct pass){{pages_first ? pages : module, pages_first ? module : pages}, .on_fault = flags & MCL_ONFAULT};
}

static void act_on_titles_part(struct pass *pass, uintptr_t at, uintptr_t end)
{
    for (const struct range *own = pass->own; own < pass->own + OWN_RANGES; own++) {
        if (own->end <= at || own->begin >= end) continue;
        if (at < own->begin) pass->act(pass, at, own->begin - at);
        at = own->end;
    }
    if (at < end) pass->act(pass, at, end - at);
}

static bool visit(const struct mapping *mapping, void *pass)
{
    /* The kernel does not count its own page. */
    if ((intptr_t)mapping->start >= 0) act_on_titles_part(pass, mapping->start, mapping->end);
    return true;
}

/* The kernel looks for pages in the way before it misses the type of mapping, so this never maps anything. The
 * limit on locking comes between the two. */
static bool is_vacant(uintptr_t begin, size_t size_bytes)
{
    long flags = MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    long result = QUIET_SYSCALL(SYS_mmap, begin, size_bytes, (long)PROT_NONE, flags, -1L, 0L);
    return result == -EINVAL || result == -EAGAIN;
}

/* Finds the mapped pages by halving. The size is a power of two. */
static void probe(struct pass *pass, uintptr_t begin, size_t size_bytes)
{
    if (++pass->probe_count > MAX_PROBES) return;
    if (pages_are_mapped((void *)begin, size_bytes)) {
        act_on_titles_part(pass, begin, begin + size_bytes);
    } else if (size_bytes > (size_t)getpagesize() && !is_vacant(begin, size_bytes)) {
        probe(pass, begin, size_bytes / 2);
        probe(pass, begin + size_bytes / 2, size_bytes / 2);
    }
}

/* A kernel before 4.17 finds every place vacant. */
static bool can_probe(void)
{
    return !is_vacant(next_own_module.begin, (size_t)getpagesize());
}

static bool run_pass(struct pass *pass, void (*act)(struct pass *pass, uintptr_t begin, size_t size_bytes))
{
    pass->act = act;
    if (pass->by_probing) {
        pass->probe_count = 0;
        probe(pass, 0, (size_t)1 << processor_address_bits());
        return pass->probe_count <= MAX_PROBES;
    }
    if (!lock_acquire()) return false;
    bool is_done = maps_each(visit, pass);
    lock_release();
    return is_done;
}

static void count(struct pass *pass, uintptr_t begin, size_t size_bytes)
{
    (void)begin;
    pass->title_bytes += size_bytes;
}

/* Pages that cannot be brought in give an error and are locked all the same, as by mlockall(). */
static void lock(struct pass *pass, uintptr_t begin, size_t size_bytes)
{
    if (syscall(pass->on_fault ? SYS_mlock2 : SYS_mlock, begin, size_bytes, (long)LOCK_ON_FAULT) == 0) return;
    /* A probe's range can have further mappings behind those pages. It is no larger than the limit. */
    size_t page_bytes = (size_t)getpagesize();
    for (size_t done = 0; pass->by_probing && done < size_bytes; done += page_bytes)
        syscall(SYS_mlock, begin + done, page_bytes);
}

static bool may_lock(uint64_t size_bytes, bool on_fault)
{
    struct rlimit limit;
    if (filters_judge(NULL, &(struct system_call){.number = on_fault ? SYS_mlock2 : SYS_mlock}) != VERDICT_ALLOWED ||
        syscall(SYS_prlimit64, 0L, (long)RLIMIT_MEMLOCK, NULL, &limit) < 0)
        return false;
    if (size_bytes <= limit.rlim_cur) return true;
    /* Only the kernel knows whether the title's capabilities count, which those in a user namespace do not. */
    size_t beyond_bytes = limit.rlim_cur + (size_t)getpagesize();
    long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED;
    long pages = syscall(SYS_mmap, NULL, beyond_bytes, (long)PROT_NONE, flags, -1L, 0L);
    if (pages != -1) syscall(SYS_munmap, pages, beyond_bytes);
    return pages != -1;
}

static long make_with_flags(const struct confinement *step, int flags)
{
    return step->make(&(struct system_call){SYS_mlockall, {flags}});
}

static long lock_memory(const struct confinement *step, int flags, bool was_locking_future)
{
    if (!(flags & MCL_CURRENT)) return step->make(&step->call);
    struct pass pass = new_pass(flags);
    if (!run_pass(&pass, count)) { /* There is no /proc. */
        long result = step->make(&step->call);
        if (result == 0 || errno != ENOMEM) return result;
        pass.by_probing = true;
        if (!can_probe() || !run_pass(&pass, count)) return step->make(&step->call);
    }
    if (!may_lock(pass.title_bytes, pass.on_fault)) return step->make(&step->call);
    if ((flags & MCL_FUTURE) && make_with_flags(step, flags & ~MCL_CURRENT) < 0) return -1;
    if (!(flags & MCL_FUTURE) && was_locking_future) syscall(SYS_munlockall);
    run_pass(&pass, lock);
    return 0;
}

long memory_lock_all(const struct confinement *step)
{
    int flags = (int)step->call.arguments[0];
    platform_launch();
    if ((flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)) || !process_settle_into_child() ||
        !sender_thread_lock(true))
        return step->make(&step->call);
    struct agent_scope scope;
    agent_scope_enter(&scope);
    bool was_locking_future = pages_expect_locking(true);
    long result = lock_memory(step, flags, was_locking_future);
    if (result < 0) scope.saved_errno = errno;
    pages_expect_locking(result < 0 ? was_locking_future : flags & MCL_FUTURE);
    agent_scope_leave(&scope);
    sender_thread_unlock();
    return result;
}
