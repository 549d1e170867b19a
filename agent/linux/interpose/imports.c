#include "agent/linux/interpose/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "agent/linux/os/filters.h"

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

#define BASE ((uintptr_t)&__ehdr_start)

static uintptr_t dynamic_value(long tag)
{
    const ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) entry++;
    return entry->d_un.d_val;
}

/* The loader has added the base to some entries, and not to others. */
static const void *dynamic_table(long tag)
{
    uintptr_t address = dynamic_value(tag);
    return (const void *)(address < BASE ? BASE + address : address);
}

static const char *text_at(size_t offset)
{
    return (const char *)dynamic_table(DT_STRTAB) + offset;
}

static const char *version_of(size_t symbol)
{
    ElfW(Half) wanted = ((const ElfW(Half) *)dynamic_table(DT_VERSYM))[symbol];
    const ElfW(Verneed) *file = dynamic_table(DT_VERNEED);
    for (size_t files_left = dynamic_value(DT_VERNEEDNUM); files_left; files_left--) {
        const ElfW(Vernaux) *version = (const void *)((const char *)file + file->vn_aux);
        for (unsigned i = 0; i < file->vn_cnt; i++, version = (const void *)((const char *)version + version->vna_next))
            if (version->vna_other == wanted) return text_at(version->vna_name);
        file = (const void *)((const char *)file + file->vn_next);
    }
    return NULL;
}

/* A wrapper has no version, so the loader takes it for any, and dlvsym() passes over it. */
static void bind_all(long table_tag, long size_tag)
{
    const ElfW(Rela) *relocations = dynamic_table(table_tag);
    for (size_t i = 0; i < dynamic_value(size_tag) / sizeof *relocations; i++) {
        size_t index = ELF64_R_SYM(relocations[i].r_info);
        const ElfW(Sym) *symbol = (const ElfW(Sym) *)dynamic_table(DT_SYMTAB) + index;
        const char *version = ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? version_of(index) : NULL;
        void *function = version ? dlvsym(RTLD_NEXT, text_at(symbol->st_name), version) : NULL;
        if (function) *(void **)(BASE + relocations[i].r_offset) = function;
    }
}

static bool protect_relocated_part(long protection)
{
    const ElfW(Phdr) *segments = (const void *)(BASE + __ehdr_start.e_phoff);
    uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);
    for (const ElfW(Phdr) *segment = segments; segment < segments + __ehdr_start.e_phnum; segment++) {
        if (segment->p_type != PT_GNU_RELRO) continue;
        uintptr_t begin = (BASE + segment->p_vaddr) & page_mask;
        uintptr_t end = (BASE + segment->p_vaddr + segment->p_memsz) & page_mask;
        return QUIET_SYSCALL(SYS_mprotect, begin, end - begin, protection) == 0;
    }
    return true;
}

void imports_bind_to_c_library(void)
{
    if (!protect_relocated_part(PROT_READ | PROT_WRITE)) return;
    bind_all(DT_RELA, DT_RELASZ);
    bind_all(DT_JMPREL, DT_PLTRELSZ);
    protect_relocated_part(PROT_READ);
}
