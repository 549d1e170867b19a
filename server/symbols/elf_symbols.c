/* Names the addresses of an ELF module, from DWARF or else from a symbol table. */
#include "server/symbols/debug_info.h"
#include "server/symbols/demangle.h"
#include "server/symbols/elf_find.h"
#include "server/symbols/format.h"

struct elf_module {
    struct elf_files files;
    bool loaded;
    struct symbol_table *table;
    struct debug_info *debug;
};

static void open_module(struct symbols *s, const struct symbols_request *request)
{
    struct elf_module *m = s->state;
    elf_find(request, &m->files);
    s->source = elf_files_source(&m->files);
    if (m->files.problem[0]) symbols_complain(s, "%s", m->files.problem);
}

static void note_if_changed(struct symbols *s, const struct elf_file *f)
{
    if (f && f->disk.changed) symbols_complain(s, "%s changed while its symbols were being read", f->disk.path);
}

static void load(struct symbols *s, struct elf_module *m)
{
    struct elf_files *files = &m->files;
    m->loaded = true;
    if (files->table) m->table = symbol_table_open(files->table);
    if (files->debug) m->debug = debug_info_open(files->debug, files->shared, m->table, s->memo);
    note_if_changed(s, files->table);
    note_if_changed(s, files->debug);
    if (!m->debug) s->source = m->table ? elf_file_table_source(files->table) : SYMBOLS_NONE;
    if (files->debug && !m->debug)
        symbols_complain(s, "%s has debug info that cannot be read", files->debug->disk.path);
    else if (files->table && !m->table)
        symbols_complain(s, "%s has a symbol table that cannot be read", files->table->disk.path);
}

static size_t lookup(struct symbols *s, uint64_t address, struct symbol out[SYMBOLS_MAX_INLINE_DEPTH])
{
    struct elf_module *m = s->state;
    if (!m->loaded) load(s, m);
    size_t count = m->debug ? debug_info_lookup(m->debug, address, out) : 0;
    note_if_changed(s, m->files.debug);
    if (count) return count;
    const char *name = symbol_table_find(m->table, address);
    if (!name) return 0;
    out[0] = (struct symbol){.name = demangle(s->memo, name)};
    return 1;
}

static void close_module(struct symbols *s)
{
    struct elf_module *m = s->state;
    debug_info_close(m->debug);
    symbol_table_close(m->table);
    elf_files_close(&m->files);
}

const struct symbols_format elf_symbols = {sizeof(struct elf_module), open_module, lookup, close_module};
