/* vm_call.h: which virtual memory call made a record, and the OS's names for its flags. The values are the title's
 * OS's, whatever the collector runs on. */
#ifndef HEAPWIRE_SERVER_STORE_VM_CALL_H
#define HEAPWIRE_SERVER_STORE_VM_CALL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "server/store/allocator.h"

/* File format. Each Windows function is followed by its Ex and 2 forms, as the protocol counts them. */
enum vm_function {
    VM_MMAP = 1,
    VM_MUNMAP,
    VM_MPROTECT,
    VM_MADVISE,
    VM_MREMAP,
    VM_VIRTUAL_ALLOC,
    VM_VIRTUAL_ALLOC_EX,
    VM_VIRTUAL_ALLOC_2,
    VM_VIRTUAL_FREE,
    VM_VIRTUAL_FREE_EX,
    VM_MAP_VIEW,
    VM_UNMAP_VIEW,
    VM_SBRK, /* These four are in the order of the protocol's SegmentCall. */
    VM_BRK,
    VM_SHMAT,
    VM_SHMDT,
    VM_FUNCTION_END
};

enum {
    LINUX_PROT_ACCESS = 7,
    LINUX_MAP_FIXED = 0x10,
    LINUX_MAP_ANONYMOUS = 0x20,
    LINUX_MAP_HUGETLB = 0x40000,
    LINUX_MAP_FIXED_NOREPLACE = 0x100000,
    LINUX_MAP_HUGE_SHIFT = 26,
    LINUX_MADV_DONTNEED = 4,
    LINUX_MADV_FREE = 8,
    LINUX_MADV_REMOVE = 9,
    LINUX_MADV_DONTNEED_LOCKED = 24,
    LINUX_MREMAP_FIXED = 2,
    LINUX_MREMAP_DONTUNMAP = 4,

    WINDOWS_MEM_COALESCE_PLACEHOLDERS = 1,
    WINDOWS_MEM_PRESERVE_PLACEHOLDER = 2,
    WINDOWS_MEM_COMMIT = 0x1000,
    WINDOWS_MEM_RESERVE = 0x2000,
    WINDOWS_MEM_DECOMMIT = 0x4000,
    WINDOWS_MEM_REPLACE_PLACEHOLDER = 0x4000,
    WINDOWS_MEM_RELEASE = 0x8000,
};

struct vm_call {
    enum vm_function function;
    bool paired; /* The call made a `reserved` allocation and then a `virtual` one, whose ids follow each other. */
    uint32_t protection, flags;
};

/* As a record's detail. Bits 16 to 23 of the protection, which neither OS uses, are not kept. */
uint64_t vm_call_pack(struct vm_call call);
struct vm_call vm_call_unpack(uint64_t detail);

/* The id of the other allocation that the same call made, or 0. */
uint64_t vm_call_partner(enum allocator_kind kind, uint64_t id, uint64_t detail);

const char *vm_call_name(struct vm_call call);

enum { VM_MAX_FLAGS = 48 };
struct vm_flag_names {
    const char *names[VM_MAX_FLAGS];
    size_t count;
    char unknown[2][12]; /* Bits without a name, in hex. */
};

void vm_call_flags(struct vm_call call, struct vm_flag_names *out);

#endif
