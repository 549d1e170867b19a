#include "agent/stack/modules.h"

#include "agent/stack/intern.h"
#include "agent/stack/list.h"
#include "agent/stack/maps.h"
#include "agent/stack/symbol_copy.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#include "proto/base/text.h"

/* glibc's struct dl_find_object on 64-bit machines, which older headers lack. */
struct found_object {
    uint64_t flags;
    void *map_start, *map_end;
    struct link_map *link_map;
    void *unwind_table;
    uint64_t reserved[7];
};

struct image modules_loader;

static int (*find_object)(void *address, struct found_object *found);
static struct module own; /* The agent's hidden code, if any. */
static struct list all;   /* Of struct module, by number. */
static _Atomic(struct module *) loaded;

static struct module *module_at(uint32_t number)
{
    return list_at(&all, number, sizeof(struct module));
}

static bool holds(const struct module *module, uintptr_t address)
{
    return address >= module->image.start && address < module->image.end;
}

void modules_init(void)
{
    int saved = errno;
    /* A direct reference would keep the agent from loading on an older glibc. */
    find_object = (int (*)(void *, struct found_object *))dlsym(RTLD_DEFAULT, "_dl_find_object");
    if (!find_object) dlerror();
    /* AT_BASE is 0 if the loader was run as the program. */
    image_read(getauxval(AT_BASE) ? getauxval(AT_BASE) : _r_debug.r_ldbase, &modules_loader);
    /* Where segments are 64 KiB apart, the kernel leaves a hole after the loader's code and puts the vDSO in it. */
    modules_loader.end = modules_loader.code_end;
    errno = saved;
}

void modules_hide(uintptr_t begin, uintptr_t end)
{
    extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));
    image_read((uintptr_t)&__ehdr_start, &own.image);
    own.image.start = begin;
    own.image.end = end;
}

static bool names_a_descriptor(const char *name)
{
    return text_starts_with(name, "/proc/") || text_starts_with(name, "/dev/fd/");
}

/* Returns the module's path, or NULL if the address is in no module. */
static const char *describe(uintptr_t address, struct module *module, struct mapping *mapping)
{
    struct found_object found = {0};
    if (find_object && find_object((void *)address, &found) != 0) return NULL;
    uintptr_t file_start = 0;
    maps_find(address, mapping, &file_start);
    *module = (struct module){.known_address = address, .inode = mapping->inode, .next_loaded = loaded};
    uint64_t offset_bytes = mapping->offset_bytes + (address - mapping->start);
    if (!found.link_map)
        return image_read_by_code(file_start, address, offset_bytes, &module->image) ? mapping->path : NULL;

    module->link_map = found.link_map;
    const char *name = found.link_map->l_name;
    if (!name[0]) {
        image_read_executable(found.link_map->l_addr, &module->image);
        name = (const char *)getauxval(AT_EXECFN);
    } else if (!image_read((uintptr_t)found.map_start, &module->image) &&
               !image_read_by_code(file_start, address, offset_bytes, &module->image)) {
        return NULL;
    } else if (name[0] == '/' && !names_a_descriptor(name)) {
        return name;
    }
    /* The kernel's path is absolute, whatever the working directory has become since the load. */
    return mapping->path[0] ? mapping->path : name;
}

/* Another name by which the module's file may open, even if it has no path. */
static const char *loaded_as(const struct module *module)
{
    const struct link_map *map = module->link_map;
    return map && map->l_name[0] ? map->l_name : "/proc/self/exe";
}

bool modules_find(uintptr_t address, const struct module **out)
{
    *out = &own;
    if (holds(&own, address)) return true;
    for (*out = loaded; *out; *out = (*out)->next_loaded)
        if (holds(*out, address)) return true;

    struct module module;
    struct mapping mapping = {.path = ""};
    const char *path = describe(address, &module, &mapping);
    if (path && module.image.start == modules_loader.start) module.image = modules_loader;
    if (!path || !holds(&module, address)) return true;
    module.entry = getauxval(AT_ENTRY);
    const struct image *image = &module.image;
    const struct stack_symbols *symbols = symbol_copy_take(image, &mapping, path, loaded_as(&module));
    module.number = intern_module(
        (struct stack_module){path, image->build_id, image->build_id_bytes, image->load_bias, mapping.inode, symbols});
    if (!module.number) return false;
    /* An addition that was cut short has left a number without an entry. */
    static const struct module never_loaded;
    while (list_count(&all) + 1 < module.number)
        if (!list_add(&all, &never_loaded, sizeof never_loaded)) return false;
    if (!list_add(&all, &module, sizeof module)) return false;
    loaded = module_at(module.number);
    *out = loaded;
    return true;
}

static bool mark_mapped(const struct mapping *mapping, void *context)
{
    (void)context;
    for (struct module *module = loaded; module; module = module->next_loaded) {
        if (module->inode == mapping->inode && module->known_address >= mapping->start &&
            module->known_address < mapping->end)
            module->is_in_maps = true;
    }
    return true;
}

/* Reads nothing of the module itself, which another thread may be unloading. */
static bool loader_still_has(const struct module *module)
{
    struct found_object found;
    return find_object((void *)module->known_address, &found) == 0 && found.link_map == module->link_map &&
           (!module->image.unwind_table || found.unwind_table == module->image.unwind_table);
}

void modules_check(enum modules_check how, void (*unloaded)(const struct image *image))
{
    for (struct module *module = loaded; module; module = module->next_loaded) module->is_in_maps = false;
    bool read_maps = loaded && (how == MODULES_THOROUGH || !find_object) && maps_each(mark_mapped, NULL);
    for (_Atomic(struct module *) *link = &loaded; *link;) {
        struct module *module = *link;
        if ((read_maps && module->inode && !module->is_in_maps) || (find_object && !loader_still_has(module))) {
            unloaded(&module->image);
            *link = module->next_loaded;
        } else {
            link = &module->next_loaded;
        }
    }
}

const uint8_t *modules_unwind_table(uint32_t number)
{
    return (number ? module_at(number) : &own)->image.unwind_table;
}

bool modules_quick_check_is_cheap(void)
{
    return find_object != NULL;
}
