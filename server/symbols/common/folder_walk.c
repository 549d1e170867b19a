#include "server/symbols/common/folder_walk.h"

#include "server/symbols/common/memo.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct folder {
    char *path;
    int depth;
};

struct walk {
    struct folder *queue;
    size_t count, capacity;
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
    struct folder *queue = memo_room_for_one(w->queue, w->count, &w->capacity, sizeof *queue);
    if (!queue) return;
    w->queue = queue;
    char *copy = strdup(path);
    if (copy) queue[w->count++] = (struct folder){copy, depth};
}

static bool within_limits(const struct walk *w)
{
    return w->entry_count < FOLDER_WALK_MAX_ENTRIES && w->file_count < FOLDER_WALK_MAX_FILES;
}

static bool is_folder(const struct dirent *entry, const char *path)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN) return entry->d_type == DT_DIR;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void read_folder(struct walk *w, struct folder folder)
{
    DIR *dir = opendir(folder.path);
    if (!dir) return;
    for (const struct dirent *entry; !w->found && within_limits(w) && (entry = readdir(dir));) {
        const char *name = entry->d_name;
        char path[PATH_MAX];
        w->entry_count++;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, ".git") == 0) continue;
        if (snprintf(path, sizeof path, "%s/%s", folder.path, name) >= (int)sizeof path) continue;
        if (!is_folder(entry, path)) {
            if (!w->is_wanted(name)) continue;
            w->file_count++;
            w->found = w->visit(path, w->context);
        } else if (folder.depth < FOLDER_WALK_MAX_DEPTH) {
            enqueue(w, path, folder.depth + 1);
        }
    }
    closedir(dir);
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
    for (size_t i = 0; i < w.count; i++) {
        if (!w.found && within_limits(&w)) read_folder(&w, w.queue[i]);
        free(w.queue[i].path);
    }
    free(w.queue);
    return w.found || within_limits(&w);
}
