/* mlockall() is refused when the whole address space is larger than RLIMIT_MEMLOCK, and the agent's part of that is
 * alone larger than the usual limit. So the title's mappings are locked one by one, and the agent's are left out. */
#include <sys/resource.h>
#include <sys/syscall.h>

#include "agent/linux/confine.h"
#include "agent/linux/next.h"
#include "agent/linux/pages.h"
#include "agent/linux/processor.h"
#include "agent/linux/sender_thread.h"
#include "agent/stack/lock.h"
#include "agent/stack/maps.h"

enum { OWN_RANGES = 2, LOCK_ON_FAULT = 1, MAX_PROBES = 1 << 18 };

struct survey {
    struct range own[OWN_RANGES]; /* In the order of their addresses. */
    void (*act)(struct survey *survey, uintptr_t begin, size_t size_bytes);
    bool on_fault, by_probing;
    uint64_t title_bytes, probe_count;
};

static struct survey new_survey(int flags)
{
    uintptr_t page_mask = (uintptr_t)getpagesize() - 1;
    struct range pages = pages_own_range();
    struct range module = {next_own_module.begin & ~page_mask,
                           (next_own_module.begin + next_own_module.size_bytes + page_mask) & ~page_mask};
    bool pages_first = pages.begin < module.begin;
    return (struct survey){{pages_first ? pages : module, pages_first ? module : pages},
                           .on_fault = flags & MCL_ONFAULT};
}

static void act_on_titles_part(struct survey *survey, uintptr_t at, uintptr_t end)
{
    for (const struct range *own = survey->own; own < survey->own + OWN_RANGES; own++) {
        if (own->end <= at || own->begin >= end) continue;
        if (at < own->begin) survey->act(survey, at, own->begin - at);
        at = own->end;
    }
    if (at < end) survey->act(survey, at, end - at);
}

static bool visit(const struct mapping *mapping, void *survey)
{
    /* The kernel does not count its own page. */
    if ((intptr_t)mapping->start >= 0) act_on_titles_part(survey, mapping->start, mapping->end);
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
static void probe(struct survey *survey, uintptr_t begin, size_t size_bytes)
{
    if (++survey->probe_count > MAX_PROBES) return;
    if (linux_pages_are_mapped((void *)begin, size_bytes)) {
        act_on_titles_part(survey, begin, begin + size_bytes);
    } else if (size_bytes > (size_t)getpagesize() && !is_vacant(begin, size_bytes)) {
        probe(survey, begin, size_bytes / 2);
        probe(survey, begin + size_bytes / 2, size_bytes / 2);
    }
}

/* A kernel before 4.17 finds every place vacant. */
static bool can_probe(void)
{
    return !is_vacant(next_own_module.begin, (size_t)getpagesize());
}

static bool run_survey(struct survey *survey, void (*act)(struct survey *survey, uintptr_t begin, size_t size_bytes))
{
    survey->act = act;
    if (survey->by_probing) {
        survey->probe_count = 0;
        probe(survey, 0, (size_t)1 << processor_address_bits());
        return survey->probe_count <= MAX_PROBES;
    }
    if (!lock_acquire()) return false;
    bool is_done = maps_each(visit, survey);
    lock_release();
    return is_done;
}

static void count(struct survey *survey, uintptr_t begin, size_t size_bytes)
{
    (void)begin;
    survey->title_bytes += size_bytes;
}

/* Pages that cannot be brought in give an error and are locked all the same, as by mlockall(). */
static void lock(struct survey *survey, uintptr_t begin, size_t size_bytes)
{
    if (syscall(survey->on_fault ? SYS_mlock2 : SYS_mlock, begin, size_bytes, (long)LOCK_ON_FAULT) == 0) return;
    /* A probe's range can have further mappings behind those pages. It is no larger than the limit. */
    size_t page_bytes = (size_t)getpagesize();
    for (size_t done = 0; survey->by_probing && done < size_bytes; done += page_bytes)
        syscall(SYS_mlock, begin + done, page_bytes);
}

static bool may_lock(uint64_t size_bytes, bool on_fault)
{
    struct rlimit limit;
    if (gate_judge(NULL, &(struct system_call){.number = on_fault ? SYS_mlock2 : SYS_mlock}) != VERDICT_ALLOWED ||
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
    struct survey survey = new_survey(flags);
    if (!run_survey(&survey, count)) { /* There is no /proc. */
        long result = step->make(&step->call);
        if (result == 0 || errno != ENOMEM) return result;
        survey.by_probing = true;
        if (!can_probe() || !run_survey(&survey, count)) return step->make(&step->call);
    }
    if (!may_lock(survey.title_bytes, survey.on_fault)) return step->make(&step->call);
    if ((flags & MCL_FUTURE) && make_with_flags(step, flags & ~MCL_CURRENT) < 0) return -1;
    if (!(flags & MCL_FUTURE) && was_locking_future) syscall(SYS_munlockall);
    run_survey(&survey, lock);
    return 0;
}

long confine_lock_memory(const struct confinement *step)
{
    int flags = (int)step->call.arguments[0];
    platform_launch();
    if ((flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)) || !linux_settle_into_child() || !sender_thread_lock(true))
        return step->make(&step->call);
    struct linux_errand errand;
    linux_errand_begin(&errand);
    bool was_locking_future = pages_expect_locking(true);
    long result = lock_memory(step, flags, was_locking_future);
    if (result < 0) errand.saved_errno = errno;
    pages_expect_locking(result < 0 ? was_locking_future : flags & MCL_FUTURE);
    linux_errand_end(&errand);
    sender_thread_unlock();
    return result;
}
