#include "agent/linux/code/code_module.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/linux/os/filters.h"
#include "agent/linux/stack/maps.h"
#include "agent/linux/stack/module_file.h"
#include "agent/stack/lock.h"
#include "proto/base/text.h"

typedef void symbol_visitor(const char *name, uintptr_t address, size_t size_bytes);

const ElfW(Sym) * code_module_export(const struct code_module *module, const char *name)
{
    const ElfW(Sym) *symbol = dynamic_symbols_find(&module->exports, name);
    return symbol && symbol->st_shndx != SHN_UNDEF ? symbol : NULL;
}

bool code_module_imports(const struct code_module *module, const char *name)
{
    const ElfW(Sym) *symbol = dynamic_symbols_find(&module->exports, name);
    return symbol && symbol->st_shndx == SHN_UNDEF;
}

/* The kernel's path is absolute, whatever the working directory has become since the load. Returns the inode. */
static uint64_t find_mapped_file(uintptr_t address, char path[PATH_MAX])
{
    struct mapping mapping;
    if (!lock_acquire()) return 0;
    bool is_found = maps_find(address, &mapping, &(uintptr_t){0});
    if (is_found && mapping.path[0] && path) snprintf(path, PATH_MAX, "%s", mapping.path);
    lock_release();
    return is_found ? mapping.inode : 0;
}

void code_module_describe(const struct dl_phdr_info *listed, struct code_module *out)
{
    static char path[PATH_MAX];
    struct image image;
    image_read_listed(listed, &image);
    const char *name = listed->dlpi_name;
    snprintf(path, sizeof path, "%s", name[0] ? name : platform_process()->path);
    if (name[0] != '/' || text_starts_with(name, "/proc/") || text_starts_with(name, "/dev/fd/"))
        find_mapped_file(image.start, path);
    *out = (struct code_module){.code = {image.start, image.end, image.load_bias, path, image.build_id,
                                         image.build_id_bytes, .is_executable = !name[0], .port_data = out},
                                .listed = listed,
                                .exports = dynamic_symbols_of(&image)};
    out->code.is_c_library = code_module_export(out, "gnu_get_libc_version") != NULL;
    out->code.is_of_system = out->code.is_c_library || (name[0] && module_file_is_of_system(path));
}

bool platform_is_code(const struct platform_code *module, uintptr_t address, size_t size_bytes)
{
    const struct dl_phdr_info *listed = ((const struct code_module *)module->port_data)->listed;
    for (const ElfW(Phdr) *segment = listed->dlpi_phdr; segment < listed->dlpi_phdr + listed->dlpi_phnum; segment++) {
        uintptr_t offset = address - listed->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && offset < segment->p_filesz)
            return size_bytes <= segment->p_filesz - offset;
    }
    return false;
}

static void visit_table(const struct platform_code *module, const struct dynamic_symbols *table, symbol_visitor *visit)
{
    enum { AHEAD = 16 }; /* The names lie in another order, so that nearly each is a cache miss. */
    const ElfW(Sym) *end = table->entries + table->count;
    for (const ElfW(Sym) *symbol = table->entries; symbol < end; symbol++) {
        if (end - symbol > AHEAD) __builtin_prefetch((const char *)((uintptr_t)table->names + symbol[AHEAD].st_name));
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_name >= table->names_bytes) continue;
        uintptr_t address = symbol->st_shndx == SHN_UNDEF ? 0 : module->load_bias + symbol->st_value;
        if (!address || platform_is_code(module, address, symbol->st_size))
            visit(table->names + symbol->st_name, address, symbol->st_size);
    }
}

/* The path may lead to a later build by now, whose addresses would have the agent patch the wrong bytes. */
static bool is_loaded_file(const struct code_module *module, long file, uint64_t inode)
{
    const struct dl_phdr_info *listed = module->listed;
    if (!module->code.build_id_bytes) return inode == find_mapped_file(module->code.start, NULL);
    for (const ElfW(Phdr) *segment = listed->dlpi_phdr; segment < listed->dlpi_phdr + listed->dlpi_phnum; segment++) {
        uintptr_t offset = (uintptr_t)module->code.build_id - listed->dlpi_addr - segment->p_vaddr;
        if (segment->p_type != PT_NOTE || offset >= segment->p_filesz || !lock_acquire()) continue;
        bool is_same =
            module_file_has(file, segment->p_offset + offset, module->code.build_id, module->code.build_id_bytes);
        lock_release();
        return is_same;
    }
    return false;
}

struct view {
    long pages; /* Negative if there are none. */
    size_t skipped_bytes, size_bytes;
};

static struct view view_section(long file, const struct stat *status, const ElfW(Shdr) * section)
{
    struct view view = {-1, section->sh_offset % (size_t)getpagesize(), section->sh_size};
    if (section->sh_offset <= (uint64_t)status->st_size &&
        section->sh_size <= (uint64_t)status->st_size - section->sh_offset && section->sh_size)
        view.pages = QUIET_SYSCALL(SYS_mmap, 0L, view.skipped_bytes + view.size_bytes, PROT_READ, MAP_PRIVATE, file,
                                   section->sh_offset - view.skipped_bytes);
    return view;
}

static void end_view(struct view view)
{
    if (view.pages >= 0) QUIET_SYSCALL(SYS_munmap, view.pages, view.skipped_bytes + view.size_bytes);
}

static bool visit_symtab(const struct code_module *module, long file, const struct stat *status, symbol_visitor *visit)
{
    if (!lock_acquire()) return false;
    const struct module_symtab *found = module_file_symtab(file);
    struct module_symtab sections = found ? *found : (struct module_symtab){0};
    lock_release();
    if (!found || sections.entries.sh_offset % _Alignof(ElfW(Sym))) return false;

    struct view entries = view_section(file, status, &sections.entries),
                names = view_section(file, status, &sections.names);
    bool is_readable = entries.pages >= 0 && names.pages >= 0;
    if (is_readable) {
        struct dynamic_symbols table = {(const ElfW(Sym) *)((uintptr_t)entries.pages + entries.skipped_bytes),
                                        (const char *)names.pages + names.skipped_bytes,
                                        entries.size_bytes / sizeof *table.entries, names.size_bytes, NULL};
        is_readable = !table.names[table.names_bytes - 1];
        if (is_readable) visit_table(&module->code, &table, visit);
    }
    end_view(entries);
    end_view(names);
    return is_readable;
}

/* Negative unless that name leads to the module's file. */
static long open_by(const struct code_module *module, const char *name, struct stat *status)
{
    if (!lock_acquire()) return -1;
    const struct stat *found = module_file_status(name);
    if (found) *status = *found;
    lock_release();
    long file = found ? module_file_open(name) : -1;
    if (file < 0 || is_loaded_file(module, file, status->st_ino)) return file;
    module_file_close(file);
    return -1;
}

static long open_loaded_file(const struct code_module *module, struct stat *status)
{
    long file = open_by(module, module->code.path, status);
    return file >= 0
               ? file
               : open_by(module, module->code.is_executable ? "/proc/self/exe" : module->listed->dlpi_name, status);
}

struct platform_symbols platform_each_symbol(const struct platform_code *code, symbol_visitor *visit)
{
    const struct code_module *module = code->port_data;
    struct platform_symbols symbols = {0};
    struct stat status;
    long file = open_loaded_file(module, &status);
    if (file >= 0) symbols = (struct platform_symbols){visit_symtab(module, file, &status, visit), status.st_ino};
    if (file >= 0) module_file_close(file);
    visit_table(code, &module->exports, visit);
    return symbols;
}

typedef bool constant_visitor(const char *bytes, size_t size_bytes);

/* From the file, so that the title's resident size does not grow. */
static bool visit_segment(long file, const ElfW(Phdr) * segment, constant_visitor *visit)
{
    enum { OVERLAP_BYTES = 64 };
    static char part[32 << 10];
    for (uint64_t at = 0; at < segment->p_filesz; at += sizeof part - OVERLAP_BYTES) {
        size_t size_bytes = segment->p_filesz - at < sizeof part ? segment->p_filesz - at : sizeof part;
        if (!module_file_read(file, segment->p_offset + at, part, size_bytes) || !visit(part, size_bytes)) return false;
    }
    return true;
}

/* Some linkers put constants in the segment of the code. */
void platform_each_constant(const struct platform_code *code, constant_visitor *visit)
{
    const struct code_module *module = code->port_data;
    const ElfW(Phdr) *segments = module->listed->dlpi_phdr, *end = segments + module->listed->dlpi_phnum;
    ElfW(Word) flags = PF_R | PF_X;
    for (const ElfW(Phdr) *segment = segments; segment < end; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags == PF_R) flags = PF_R;
    long file = open_loaded_file(module, &(struct stat){0});
    if (file < 0) return;
    for (const ElfW(Phdr) *segment = segments; segment < end; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags == flags && !visit_segment(file, segment, visit)) break;
    module_file_close(file);
}
