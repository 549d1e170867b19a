#include "server/symbols/elf/split_find.h"

#include "proto/base/array.h"
#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/os/files.h"
#include "server/symbols/common/folder_walk.h"

#include <dwarf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct list {
    void **items;
    size_t count, capacity;
};

struct split_finder {
    const struct symbols_request *request;
    const char *debug_path;
    char debug_folder[FILES_PATH_BYTES], module_folder[FILES_PATH_BYTES];
    struct list packages, files; /* Of struct split_file. The first may have more units to give. */
    struct list walked;          /* The paths that the walk found. */
    bool packages_opened, has_walked;
    char problem[1024];
};

struct search {
    struct split_finder *finder;
    struct split_skeleton *skeleton;
    struct split_unit *unit;
    char refusal[700]; /* Of the first file that was there and would not do. */
};

static bool add(struct list *list, void *item)
{
    return item && array_try_push(list, item);
}

static bool has_ending(const char *name, const char *ending)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, ending) == 0;
}

static void open_package(struct split_finder *f, const char *folder, const char *name)
{
    char path[FILES_PATH_BYTES];
    const char *why;
    int stem_length = (int)(strlen(name) - (has_ending(name, ".debug") ? strlen(".debug") : 0));
    if (files_path(path, "%s/%.*s.dwp", folder, stem_length, name) < 0) return;
    struct split_file *package = split_file_open(path, &why);
    if (!add(&f->packages, package)) split_file_close(package);
}

static void open_packages(struct split_finder *f)
{
    f->packages_opened = true;
    char real_path[FILES_PATH_BYTES];
    const char *name = path_file_name(f->request->path);
    const char *debug_name = path_file_name(files_real_path(f->debug_path, real_path) == 0 ? real_path : f->debug_path);
    open_package(f, f->debug_folder, debug_name);
    if (strcmp(f->module_folder, f->debug_folder) != 0 || strcmp(name, debug_name) != 0)
        open_package(f, f->module_folder, name);
    for (size_t i = 0; i < f->request->dir_count; i++) open_package(f, f->request->dirs[i], name);
}

__attribute__((format(printf, 2, 3))) static void try_file(struct search *s, const char *format, ...)
{
    char path[FILES_PATH_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (s->unit || length >= (int)sizeof path) return;
    const char *why;
    struct split_file *file = split_file_open(path, &why);
    struct split_unit *unit = file ? split_file_unit(file, s->skeleton) : NULL;
    bool is_package = has_ending(path, ".dwp");
    if (unit && add(is_package ? &s->finder->packages : &s->finder->files, file)) {
        s->unit = unit;
        return;
    }
    if (!is_package && (file || strcmp(why, "is missing") != 0))
        text_note_first(s->refusal, sizeof s->refusal, "%.600s %s", path, file ? "is of another build" : why);
    split_file_close(file);
}

static void try_tails(struct search *s, const char *folder, size_t folder_length, const char *path)
{
    for (const char *tail = path; tail && !s->unit; tail = strchr(tail, '/')) {
        tail += strspn(tail, "/");
        try_file(s, "%.*s/%s", (int)folder_length, folder, tail);
    }
}

static void try_upwards(struct search *s, const char *folder, const char *path)
{
    for (size_t length = strlen(folder) + 1; length-- && !s->unit;)
        if (!folder[length] || folder[length] == '/') try_tails(s, folder, length, path);
}

static bool is_split_file(const char *name)
{
    return has_ending(name, ".dwo") || has_ending(name, ".dwp");
}

static bool note_path(const char *path, void *finder)
{
    char *copy = strdup(path);
    if (!add(&((struct split_finder *)finder)->walked, copy)) free(copy);
    return false;
}

static void try_walked(struct search *s, const char *name)
{
    struct split_finder *f = s->finder;
    for (size_t i = 0; !f->has_walked && i < f->request->dir_count; i++)
        folder_walk_among(f->request->dirs[i], is_split_file, note_path, f);
    f->has_walked = true;
    for (size_t i = 0; i < f->walked.count && !s->unit; i++) {
        char *path = f->walked.items[i];
        bool is_package = has_ending(path, ".dwp");
        if (is_package || strcmp(path_file_name(path), name) == 0) try_file(s, "%s", path);
        /* It is now among the packages, or else another module's. */
        if (is_package) path[0] = '\0';
    }
}

struct split_unit *split_finder_unit(struct split_finder *f, struct split_skeleton *skeleton, const char *dwo_name)
{
    struct search s = {.finder = f, .skeleton = skeleton};
    if (!f->packages_opened) open_packages(f);
    for (size_t i = 0; i < f->packages.count && !s.unit; i++) s.unit = split_file_unit(f->packages.items[i], skeleton);

    char path[FILES_PATH_BYTES];
    const char *dir = dwo_name[0] == '/' ? NULL : debug_text(&skeleton->root, DW_AT_comp_dir);
    snprintf(path, sizeof path, "%s%s%s", dir ? dir : "", dir ? "/" : "", dwo_name);
    if (path[0] == '/') try_file(&s, "%s", path);
    for (size_t i = 0; i < f->request->dir_count; i++)
        try_tails(&s, f->request->dirs[i], strlen(f->request->dirs[i]), path);
    try_upwards(&s, f->debug_folder, path);
    if (strcmp(f->module_folder, f->debug_folder) != 0) try_upwards(&s, f->module_folder, path);
    if (!s.unit) try_walked(&s, path_file_name(path));

    /* clang can leave the inlined functions in the skeleton as well. */
    if (s.unit || f->problem[0] || dwarf_haschildren(&skeleton->root) > 0) return s.unit;
    text_note_first(s.refusal, sizeof s.refusal, "%.600s is missing", path);
    snprintf(f->problem, sizeof f->problem,
             "%s, so frames of %.150s lack their inlined functions, and a line may be that of an inlined function: put "
             "its .dwo files or its .dwp in a --symbols folder",
             s.refusal, path_file_name(f->request->path));
    return NULL;
}

const char *split_finder_problem(const struct split_finder *f)
{
    return f->problem[0] ? f->problem : NULL;
}

struct split_finder *split_finder_open(const struct symbols_request *request, const char *debug_path)
{
    struct split_finder *f = calloc(1, sizeof *f);
    if (!f) return NULL;
    f->request = request;
    f->debug_path = debug_path;
    regular_file_folder_of(debug_path, f->debug_folder);
    regular_file_folder_of(request->path, f->module_folder);
    return f;
}

void split_finder_close(struct split_finder *f)
{
    if (!f) return;
    for (size_t i = 0; i < f->packages.count; i++) split_file_close(f->packages.items[i]);
    for (size_t i = 0; i < f->files.count; i++) split_file_close(f->files.items[i]);
    for (size_t i = 0; i < f->walked.count; i++) free(f->walked.items[i]);
    free(f->packages.items);
    free(f->files.items);
    free(f->walked.items);
    free(f);
}
