#include "server/symbols/common/folder_walk.h"

#include "proto/base/array.h"
#include "proto/os/files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct folder {
    char *path;
    int depth;
};

struct walk {
    ARRAY(struct folder) queue;
    size_t entry_count, file_count;
    bool (*is_wanted)(const char *name);
    bool (*visit)(const char *path, void *context);
    void *context;
    bool found;
};

static bool may_be_module(const char *name)
{
    /* People name their whole build tree, and these make up most of one. */
    static const char *const endings[] = {".o",   ".obj", ".a",   ".d",     ".dwo", ".c",    ".cc",  ".cpp", ".h",
                                          ".hpp", ".inl", ".txt", ".cmake", ".png", ".json", ".xml", ".py"};
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < sizeof endings / sizeof *endings; i++)
        if (strcmp(ending, endings[i]) == 0) return false;
    /* The sessions of a store would use up the limit of files too. */
    return !isdigit((unsigned char)name[0]) || !strstr(name, ".heapwire");
}

static void enqueue(struct walk *w, const char *path, int depth)
{
    char *copy = strdup(path);
    if (!copy || !array_try_push(&w->queue, (struct folder){copy, depth})) free(copy);
}

static bool within_limits(const struct walk *w)
{
    return w->entry_count < FOLDER_WALK_MAX_ENTRIES && w->file_count < FOLDER_WALK_MAX_FILES;
}

static void read_folder(struct walk *w, struct folder folder)
{
    struct files_listing entry = {.folder = folder.path};
    while (!w->found && within_limits(w) && files_next_entry(&entry)) {
        w->entry_count++;
        if (strcmp(entry.name, ".git") == 0) continue;
        if (!entry.is_folder) {
            if (!w->is_wanted(entry.name)) continue;
            w->file_count++;
            w->found = w->visit(entry.path, w->context);
        } else if (folder.depth < FOLDER_WALK_MAX_DEPTH) {
            enqueue(w, entry.path, folder.depth + 1);
        }
    }
    files_end_listing(&entry);
}

bool folder_walk(const char *root, bool (*visit)(const char *path, void *context), void *context)
{
    return folder_walk_among(root, may_be_module, visit, context);
}

bool folder_walk_among(const char *root, bool (*is_wanted)(const char *name),
                       bool (*visit)(const char *path, void *context), void *context)
{
    struct walk w = {.is_wanted = is_wanted, .visit = visit, .context = context};
    enqueue(&w, root, 0);
    for (size_t i = 0; i < w.queue.count; i++) {
        read_folder(&w, w.queue.items[i]);
        free(w.queue.items[i].path);
    }
    free(w.queue.items);
    return w.found || within_limits(&w);
}
