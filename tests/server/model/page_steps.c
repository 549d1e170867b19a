/* page_steps STEP...: makes page calls on one range, and prints the length in bytes that the kernel then gives the
 * mapping at its start. A step is a name and a number of pages, such as "reserve 8". One such as "ENOMEM open 8"
 * must fail with that error. It exits with 77 if the kernel or the processor lacks what a step needs. */
#include <errno.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { NO_KEY = -1 }; /* Which a processor without protection keys takes too. */
enum { UNSUPPORTED = 77, OPEN = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

static char *start;
static size_t mapped_bytes;

static bool is_now(void *address, size_t size_bytes)
{
    start = address;
    mapped_bytes = size_bytes;
    return address != MAP_FAILED;
}

static bool map(size_t size_bytes, int protection, int flags, int file)
{
    return is_now(mmap(NULL, size_bytes, protection, flags, file, 0), size_bytes);
}

static bool remap(size_t size_bytes, int flags, void *target)
{
    return is_now(mremap(start, mapped_bytes, size_bytes, flags, target), size_bytes);
}

static bool supported(bool succeeded)
{
    if (!succeeded) exit(UNSUPPORTED);
    return true;
}

static bool map_huge_file(size_t size_bytes, unsigned size_flag)
{
    return supported(map(size_bytes, OPEN, MAP_SHARED | MAP_NORESERVE, memfd_create("huge", MFD_HUGETLB | size_flag)));
}

static bool replace(void *address, size_t size_bytes, int protection, int flags, int file)
{
    return mmap(address, size_bytes, protection, flags | MAP_FIXED, file, 0) == address;
}

/* Some kernels unmap what is there before they find that they have no huge pages. Prints 1 if it is still mapped. */
static bool fail_to_replace(size_t size_bytes)
{
    supported(!replace(start, size_bytes, OPEN, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1));
    return printf("%d\n", msync(start, 1, MS_ASYNC) == 0) > 0;
}

static bool posix_advise(size_t size_bytes, int advice)
{
    errno = 0;
    int error = posix_madvise(start, size_bytes, advice);
    if (errno) abort();
    errno = error;
    return !error;
}

/* These make one page unlike the rest. Their number is that page's index. */
static bool take_page_step(const char *name, char *page)
{
    size_t page_bytes = (size_t)getpagesize();
    if (!strcmp(name, "hole_at")) return munmap(page, page_bytes) == 0;
    if (!strcmp(name, "lock_at")) return supported(mlock(page, page_bytes) == 0);
    if (!strcmp(name, "open_at")) return mprotect(page, page_bytes, OPEN) == 0;
    if (!strcmp(name, "private_at")) return replace(page, page_bytes, OPEN, ANONYMOUS, -1);
    if (!strcmp(name, "file_at"))
        return replace(page, page_bytes, PROT_READ, MAP_SHARED, open("/proc/self/exe", O_RDONLY));
    return false;
}

static bool take_step(const char *name, size_t size_bytes)
{
    char *elsewhere = (char *)0x1000000000;
    if (!strcmp(name, "reserve")) return map(size_bytes, PROT_NONE, ANONYMOUS, -1);
    if (!strcmp(name, "map")) return map(size_bytes, OPEN, ANONYMOUS, -1);
    if (!strcmp(name, "share")) return map(size_bytes, OPEN, MAP_SHARED | MAP_ANONYMOUS, -1);
    if (!strcmp(name, "huge")) return supported(map(size_bytes, OPEN, ANONYMOUS | MAP_HUGETLB, -1));
    if (!strcmp(name, "huge_file")) return map_huge_file(size_bytes, 0);
    if (!strcmp(name, "gigabyte_file")) return map_huge_file(size_bytes, MFD_HUGE_1GB);
    if (!strcmp(name, "open")) return mprotect(start, size_bytes, OPEN) == 0;
    if (!strcmp(name, "close")) return mprotect(start, size_bytes, PROT_NONE) == 0;
    if (!strcmp(name, "open_with_key")) return pkey_mprotect(start, size_bytes, OPEN, NO_KEY) == 0;
    if (!strcmp(name, "close_with_key")) return pkey_mprotect(start, size_bytes, PROT_NONE, NO_KEY) == 0;
    if (!strcmp(name, "dontneed")) return madvise(start, size_bytes, MADV_DONTNEED) == 0;
    if (!strcmp(name, "locked")) return supported(madvise(start, size_bytes, MADV_DONTNEED_LOCKED) == 0);
    if (!strcmp(name, "free")) return madvise(start, size_bytes, MADV_FREE) == 0;
    if (!strcmp(name, "remove")) return madvise(start, size_bytes, MADV_REMOVE) == 0;
    if (!strcmp(name, "posix_free")) return posix_advise(size_bytes, MADV_FREE);
    if (!strcmp(name, "posix_dontneed")) return posix_madvise(start, size_bytes, POSIX_MADV_DONTNEED) == 0;
    if (!strcmp(name, "posix_refused")) return errno = 0, posix_madvise(start, size_bytes, -1) == EINVAL && !errno;
    if (!strcmp(name, "resize")) return remap(size_bytes, MREMAP_MAYMOVE, NULL);
    if (!strcmp(name, "move")) return remap(size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere);
    if (!strcmp(name, "move_out")) return supported(remap(size_bytes, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL));
    if (!strcmp(name, "reserve_aligned"))
        return is_now(mmap(elsewhere, size_bytes, PROT_NONE, ANONYMOUS, -1, 0), size_bytes);
    if (!strcmp(name, "fail_to_replace")) return fail_to_replace(size_bytes);
    if (!strcmp(name, "limit_data")) return setrlimit(RLIMIT_DATA, &(struct rlimit){size_bytes, size_bytes}) == 0;
    if (!strcmp(name, "limit_files")) return setrlimit(RLIMIT_NOFILE, &(struct rlimit){size_bytes, size_bytes}) == 0;
    return take_page_step(name, start + size_bytes);
}

static int error_named(const char *name)
{
    return !strcmp(name, "ENOMEM") ? ENOMEM : !strcmp(name, "EINVAL") ? EINVAL : !strcmp(name, "EACCES") ? EACCES : 0;
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        int expected = error_named(argv[i]);
        if (expected && ++i + 1 == argc) return 2;
        bool succeeded = take_step(argv[i], strtoull(argv[i + 1], NULL, 10) * (size_t)getpagesize());
        if (expected ? !succeeded && errno == expected : succeeded) continue;
        perror(argv[i]);
        return 1;
    }
    char line[4096], *end;
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps) return errno != EMFILE;
    while (fgets(line, sizeof line, maps))
        if (strtoull(line, &end, 16) == (size_t)start) printf("%llu\n", strtoull(end + 1, NULL, 16) - (size_t)start);
    return fclose(maps);
}
