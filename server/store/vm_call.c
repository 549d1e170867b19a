#include "server/store/vm_call.h"

#include <inttypes.h>
#include <stdio.h>

/* The name applies if the bits under the mask have the value. A mask of 0 stands for the value's own bits. */
struct flag {
    const char *name;
    uint32_t value, mask;
};

static const struct flag linux_protections[] = {
    {"PROT_NONE", 0, LINUX_PROT_ACCESS},
    {"PROT_READ", 1, 0},
    {"PROT_WRITE", 2, 0},
    {"PROT_EXEC", 4, 0},
    {"PROT_GROWSDOWN", 0x1000000, 0},
    {"PROT_GROWSUP", 0x2000000, 0},
    {0},
};

static const struct flag mmap_flags[] = {
    {"MAP_SHARED", 1, 0xf},
    {"MAP_PRIVATE", 2, 0xf},
    {"MAP_SHARED_VALIDATE", 3, 0xf},
    {"MAP_DROPPABLE", 8, 0xf},
    {"MAP_FIXED", LINUX_MAP_FIXED, 0},
    {"MAP_ANONYMOUS", LINUX_MAP_ANONYMOUS, 0},
    {"MAP_32BIT", 0x40, 0},
    {"MAP_GROWSDOWN", 0x100, 0},
    {"MAP_DENYWRITE", 0x800, 0},
    {"MAP_EXECUTABLE", 0x1000, 0},
    {"MAP_LOCKED", 0x2000, 0},
    {"MAP_NORESERVE", 0x4000, 0},
    {"MAP_POPULATE", 0x8000, 0},
    {"MAP_NONBLOCK", 0x10000, 0},
    {"MAP_STACK", 0x20000, 0},
    {"MAP_HUGETLB", LINUX_MAP_HUGETLB, 0},
    {"MAP_SYNC", 0x80000, 0},
    {"MAP_FIXED_NOREPLACE", LINUX_MAP_FIXED_NOREPLACE, 0},
    {"MAP_HUGE_64KB", 16U << LINUX_MAP_HUGE_SHIFT, 63U << LINUX_MAP_HUGE_SHIFT},
    {"MAP_HUGE_2MB", 21U << LINUX_MAP_HUGE_SHIFT, 63U << LINUX_MAP_HUGE_SHIFT},
    {"MAP_HUGE_32MB", 25U << LINUX_MAP_HUGE_SHIFT, 63U << LINUX_MAP_HUGE_SHIFT},
    {"MAP_HUGE_512MB", 29U << LINUX_MAP_HUGE_SHIFT, 63U << LINUX_MAP_HUGE_SHIFT},
    {"MAP_HUGE_1GB", 30U << LINUX_MAP_HUGE_SHIFT, 63U << LINUX_MAP_HUGE_SHIFT},
    {"MAP_HUGE_16GB", 34U << LINUX_MAP_HUGE_SHIFT, 63U << LINUX_MAP_HUGE_SHIFT},
    {0},
};

static const struct flag madvise_flags[] = {
    {"MADV_DONTNEED", LINUX_MADV_DONTNEED, UINT32_MAX},
    {"MADV_FREE", LINUX_MADV_FREE, UINT32_MAX},
    {"MADV_REMOVE", LINUX_MADV_REMOVE, UINT32_MAX},
    {"MADV_DONTNEED_LOCKED", LINUX_MADV_DONTNEED_LOCKED, UINT32_MAX},
    {0},
};

static const struct flag mremap_flags[] = {
    {"MREMAP_MAYMOVE", 1, 0},
    {"MREMAP_FIXED", LINUX_MREMAP_FIXED, 0},
    {"MREMAP_DONTUNMAP", LINUX_MREMAP_DONTUNMAP, 0},
    {0},
};

static const struct flag windows_protections[] = {
    {"PAGE_NOACCESS", 1, 0},
    {"PAGE_READONLY", 2, 0},
    {"PAGE_READWRITE", 4, 0},
    {"PAGE_WRITECOPY", 8, 0},
    {"PAGE_EXECUTE", 0x10, 0},
    {"PAGE_EXECUTE_READ", 0x20, 0},
    {"PAGE_EXECUTE_READWRITE", 0x40, 0},
    {"PAGE_EXECUTE_WRITECOPY", 0x80, 0},
    {"PAGE_GUARD", 0x100, 0},
    {"PAGE_NOCACHE", 0x200, 0},
    {"PAGE_WRITECOMBINE", 0x400, 0},
    {"PAGE_TARGETS_INVALID", 0x40000000, 0},
    {0},
};

/* The placeholder flags have other meanings in VirtualFree, so each function has its own table. */
static const struct flag virtual_alloc_flags[] = {
    {"MEM_RESERVE", WINDOWS_MEM_RESERVE, 0},
    {"MEM_COMMIT", WINDOWS_MEM_COMMIT, 0},
    {"MEM_REPLACE_PLACEHOLDER", WINDOWS_MEM_REPLACE_PLACEHOLDER, 0},
    {"MEM_RESERVE_PLACEHOLDER", 0x40000, 0},
    {"MEM_RESET", 0x80000, 0},
    {"MEM_TOP_DOWN", 0x100000, 0},
    {"MEM_WRITE_WATCH", 0x200000, 0},
    {"MEM_PHYSICAL", 0x400000, 0},
    {"MEM_RESET_UNDO", 0x1000000, 0},
    {"MEM_LARGE_PAGES", 0x20000000, 0},
    {0},
};

static const struct flag virtual_free_flags[] = {
    {"MEM_DECOMMIT", WINDOWS_MEM_DECOMMIT, 0},
    {"MEM_RELEASE", WINDOWS_MEM_RELEASE, 0},
    {"MEM_COALESCE_PLACEHOLDERS", WINDOWS_MEM_COALESCE_PLACEHOLDERS, 0},
    {"MEM_PRESERVE_PLACEHOLDER", WINDOWS_MEM_PRESERVE_PLACEHOLDER, 0},
    {0},
};

static const struct {
    const char *name;
    const struct flag *protections, *flags;
} functions[VM_FUNCTION_END] = {
    {"", NULL, NULL},
    [VM_MMAP] = {"mmap", linux_protections, mmap_flags},
    [VM_MUNMAP] = {"munmap", NULL, NULL},
    [VM_MPROTECT] = {"mprotect", linux_protections, NULL},
    [VM_MADVISE] = {"madvise", NULL, madvise_flags},
    [VM_MREMAP] = {"mremap", NULL, mremap_flags},
    [VM_VIRTUAL_ALLOC] = {"VirtualAlloc", windows_protections, virtual_alloc_flags},
    [VM_VIRTUAL_ALLOC_EX] = {"VirtualAllocEx", windows_protections, virtual_alloc_flags},
    [VM_VIRTUAL_ALLOC_2] = {"VirtualAlloc2", windows_protections, virtual_alloc_flags},
    [VM_VIRTUAL_FREE] = {"VirtualFree", NULL, virtual_free_flags},
    [VM_VIRTUAL_FREE_EX] = {"VirtualFreeEx", NULL, virtual_free_flags},
    [VM_MAP_VIEW] = {"MapViewOfFile", windows_protections, NULL},
    [VM_UNMAP_VIEW] = {"UnmapViewOfFile", NULL, NULL},
    [VM_SBRK] = {"sbrk", linux_protections, NULL},
    [VM_BRK] = {"brk", linux_protections, NULL},
    [VM_SHMAT] = {"shmat", linux_protections, NULL},
    [VM_SHMDT] = {"shmdt", NULL, NULL},
};

uint64_t vm_call_pack(struct vm_call call)
{
    uint64_t protection = (call.protection & 0xffff) | call.protection >> 24 << 16;
    return (uint64_t)call.function | (uint64_t)call.paired << 7 | protection << 8 | (uint64_t)call.flags << 32;
}

struct vm_call vm_call_unpack(uint64_t detail)
{
    unsigned function = detail & 0x7f;
    return (struct vm_call){
        .function = function < VM_FUNCTION_END ? function : 0,
        .paired = detail >> 7 & 1,
        .protection = (uint32_t)(detail >> 8 & 0xffff) | ((uint32_t)detail & 0xff000000),
        .flags = (uint32_t)(detail >> 32),
    };
}

uint64_t vm_call_partner(enum allocator_kind kind, uint64_t id, uint64_t detail)
{
    if ((kind != ALLOCATOR_RESERVED && kind != ALLOCATOR_VIRTUAL) || !vm_call_unpack(detail).paired) return 0;
    return kind == ALLOCATOR_RESERVED ? id + 1 : id - 1;
}

const char *vm_call_name(struct vm_call call)
{
    return functions[call.function].name;
}

static void add_names(struct vm_flag_names *out, const struct flag *flags, uint32_t bits, int which)
{
    if (!flags) return;
    uint32_t unnamed = bits;
    for (const struct flag *f = flags; f->name; f++) {
        uint32_t mask = f->mask ? f->mask : f->value;
        if ((bits & mask) != f->value) continue;
        out->names[out->count++] = f->name;
        unnamed &= ~mask;
    }
    if (!unnamed) return;
    snprintf(out->unknown[which], sizeof out->unknown[which], "0x%" PRIx32, unnamed);
    out->names[out->count++] = out->unknown[which];
}

void vm_call_flags(struct vm_call call, struct vm_flag_names *out)
{
    out->count = 0;
    /* In the order of the function's own parameters. */
    bool is_windows = call.function >= VM_VIRTUAL_ALLOC && call.function <= VM_UNMAP_VIEW;
    if (is_windows) add_names(out, functions[call.function].flags, call.flags, 0);
    add_names(out, functions[call.function].protections, call.protection, 1);
    if (!is_windows) add_names(out, functions[call.function].flags, call.flags, 0);
}
