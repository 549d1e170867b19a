#include "server/symbols/pe/pe_find.h"

#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/os/files.h"
#include "server/symbols/common/folder_walk.h"

#include <stdio.h>
#include <string.h>

enum { REFUSAL_BYTES = 900 };

struct search {
    const struct symbols_request *request;
    struct pe_files *files;
    const char *image_name;
    char pdb_name[FILES_NAME_BYTES], id[PE_ID_TEXT_BYTES];
    char image_refusal[REFUSAL_BYTES],
        pdb_refusal[REFUSAL_BYTES]; /* Of the first file of each kind that was there and would not do. */
    bool is_system, gave_up;
};

typedef void visitor(struct search *s, const char *path);

static bool has_ending(const char *name, const char *ending)
{
    size_t length = strlen(name), ending_length = strlen(ending);
    return length >= ending_length && strcasecmp(name + length - ending_length, ending) == 0;
}

static bool wants_pdb(const struct search *s)
{
    const struct pe_files *files = s->files;
    return !files->pdb && s->request->build_id_bytes == PE_GUID_ID_BYTES &&
           (!files->image || files->image->pdb_name[0]);
}

static int worth(const struct pe_file *f)
{
    return !f ? 0 : f->has_dwarf ? 3 : f->symbol_count ? 2 : 1;
}

/* An image without a PDB may be the stripped copy of a better one. */
static bool wants_image(const struct search *s)
{
    const struct pe_file *image = s->files->image;
    return !image || (!image->pdb_name[0] && !image->has_dwarf);
}

/* Only a file that was meant for the module, by its name and place, is refused aloud. */
static bool is_right_build(const struct search *s, const char *path, const uint8_t *id, char *refusal)
{
    size_t id_bytes = s->request->build_id_bytes;
    if (id && memcmp(id, s->request->build_id, id_bytes) == 0) return true;
    char text[PE_ID_TEXT_BYTES];
    pe_format_id(id, id ? id_bytes : 0, text);
    if (refusal)
        text_note_first(refusal, REFUSAL_BYTES, "%.500s is of another build: its id is %s, and the module's is %s",
                        path, text, s->id);
    return false;
}

static void try_image(struct search *s, const char *path, char *refusal)
{
    const char *why;
    struct pe_file *f = pe_file_open(path, &why);
    if (!f) {
        if (refusal) text_note_first(refusal, REFUSAL_BYTES, "%.500s %s", path, why);
        return;
    }
    const uint8_t *id = f->guid_offset ? f->guid_id : NULL;
    if (s->request->build_id_bytes == PE_STAMP_ID_BYTES) id = f->stamp_id;
    if (!is_right_build(s, path, id, refusal) || worth(f) <= worth(s->files->image)) {
        pe_file_close(f);
        return;
    }
    pe_file_close(s->files->image);
    s->files->image = f;
    if (f->pdb_name[0]) memcpy(s->pdb_name, f->pdb_name, sizeof s->pdb_name);
}

static void try_pdb(struct search *s, const char *path, char *refusal)
{
    if (s->files->pdb) return;
    const char *why;
    struct pdb_file *f = pdb_file_open(path, &why);
    if (!f && refusal) text_note_first(refusal, REFUSAL_BYTES, "%.500s %s", path, why);
    if (f && is_right_build(s, path, f->id, refusal))
        s->files->pdb = f;
    else
        pdb_file_close(f);
}

/* Visits the entries of dir that have the name in any letter case, or for NULL the first of all its entries. */
static void visit_named(struct search *s, const char *dir, const char *name, visitor *visit)
{
    struct files_listing entry = {.folder = dir};
    for (size_t count = 0; count < FOLDER_WALK_MAX_FILES && files_next_entry(&entry);) {
        if (name && strcasecmp(entry.name, name) != 0) continue;
        count++;
        visit(s, entry.path);
    }
    files_end_listing(&entry);
}

static void visit_stored_image(struct search *s, const char *path)
{
    try_image(s, path, NULL);
}

static void visit_image_build(struct search *s, const char *path)
{
    if (wants_image(s)) visit_named(s, path, s->image_name, visit_stored_image);
}

/* A store files an image by its time stamp, which a module with a GUID does not tell. */
static void visit_image(struct search *s, const char *path)
{
    if (files_is_folder(path))
        visit_named(s, path, s->request->build_id_bytes == PE_STAMP_ID_BYTES ? s->id : NULL, visit_image_build);
    else
        try_image(s, path, s->image_refusal);
}

static void visit_image_tier(struct search *s, const char *path)
{
    visit_named(s, path, s->image_name, visit_image);
}

static void visit_stored_pdb(struct search *s, const char *path)
{
    if (has_ending(path, ".pd_"))
        text_note_first(s->pdb_refusal, REFUSAL_BYTES, "%.500s is compressed: unpack it with cabextract", path);
    else if (has_ending(path, ".pdb"))
        try_pdb(s, path, s->pdb_refusal);
}

static void visit_pdb_build(struct search *s, const char *path)
{
    visit_named(s, path, NULL, visit_stored_pdb);
}

static void visit_pdb(struct search *s, const char *path)
{
    if (files_is_folder(path))
        visit_named(s, path, s->id, visit_pdb_build);
    else
        try_pdb(s, path, s->pdb_refusal);
}

static void visit_pdb_tier(struct search *s, const char *path)
{
    visit_named(s, path, s->pdb_name, visit_pdb);
}

/* Without the image, the PDB's name is only a guess. */
static void visit_any_pdb_folder(struct search *s, const char *path)
{
    char build[FILES_PATH_BYTES];
    if (!s->files->pdb && has_ending(path, ".pdb") && files_path(build, "%s/%s", path, s->id) == 0)
        visit_pdb_build(s, build);
}

static void search_dir(struct search *s, const char *dir, const char *name, visitor *visit_tier)
{
    char tier[3];
    snprintf(tier, sizeof tier, "%.2s", name);
    visit_tier(s, dir);
    visit_named(s, dir, tier, visit_tier);
}

/* Whether a file is NAME/KEY/NAME. The other builds in a store are no mistake. */
static bool is_in_store(const char *path, const char *name)
{
    size_t length = strlen(name);
    size_t key = name > path ? (size_t)(name - path) - 1 : 0;
    while (key && path[key - 1] != '/') key--;
    return key > length && strncasecmp(path + key - 1 - length, name, length) == 0;
}

static bool try_any_file(const char *path, void *context)
{
    struct search *s = context;
    const char *name = path_file_name(path);
    bool aloud = !is_in_store(path, name);
    /* Other images may share a time stamp and size, and few people have the files of Windows under another name. */
    bool any_name = s->request->build_id_bytes == PE_GUID_ID_BYTES && !s->is_system;
    if (wants_pdb(s) && strcasecmp(name, s->pdb_name) == 0)
        try_pdb(s, path, aloud ? s->pdb_refusal : NULL);
    else if (wants_pdb(s) && any_name && has_ending(name, ".pdb"))
        try_pdb(s, path, NULL);
    else if (wants_image(s) && strcasecmp(name, s->image_name) == 0)
        try_image(s, path, aloud ? s->image_refusal : NULL);
    else if (wants_image(s) && any_name && (has_ending(name, ".exe") || has_ending(name, ".dll")))
        try_image(s, path, NULL);
    return !wants_pdb(s) && !wants_image(s);
}

static void search(struct search *s)
{
    const char *const *dirs = s->request->dirs;
    size_t count = s->request->dir_count;
    for (size_t i = 0; i < count && wants_image(s); i++) search_dir(s, dirs[i], s->image_name, visit_image_tier);
    for (size_t i = 0; i < count && wants_pdb(s); i++) search_dir(s, dirs[i], s->pdb_name, visit_pdb_tier);
    for (size_t i = 0; i < count && wants_pdb(s) && !s->is_system; i++)
        visit_named(s, dirs[i], NULL, visit_any_pdb_folder);
    for (size_t i = 0; i < count && (wants_pdb(s) || wants_image(s)); i++)
        s->gave_up |= !folder_walk(dirs[i], try_any_file, s);
}

static void explain(const struct search *s, char *out, size_t size_bytes)
{
    const struct pe_file *image = s->files->image;
    const char *tail = s->gave_up ? "; a symbols folder has too many files to search in full" : "";
    if (s->files->pdb || (image && !wants_pdb(s))) return;
    if (s->pdb_refusal[0])
        snprintf(out, size_bytes, "%s%s", s->pdb_refusal, tail);
    else if (!image && s->image_refusal[0])
        snprintf(out, size_bytes, "%s%s", s->image_refusal, tail);
    else if (s->is_system) /* Every stack ends in these, and nobody needs telling that they are missing. */
        return;
    else if (image)
        snprintf(out, size_bytes, "%s (id %s), the PDB of %.255s, is in no --symbols folder%s", s->pdb_name, s->id,
                 s->image_name, tail);
    else
        snprintf(out, size_bytes, "%.255s (id %s) has no symbols: %s --symbols folder%s", s->image_name, s->id,
                 wants_pdb(s) ? "neither it nor its PDB is in a" : "it is in no", tail);
}

static bool is_part_of_windows(const char *path)
{
    return text_find_any_case(path, ":\\windows\\system32\\") || text_find_any_case(path, ":\\windows\\syswow64\\") ||
           text_find_any_case(path, ":\\windows\\winsxs\\");
}

void pe_find(const struct symbols_request *request, struct pe_files *out)
{
    *out = (struct pe_files){0};
    struct search s = {.request = request, .files = out, .image_name = path_file_name(request->path)};
    if (request->build_id_bytes != PE_GUID_ID_BYTES && request->build_id_bytes != PE_STAMP_ID_BYTES) {
        snprintf(out->problem, sizeof out->problem, "%.255s has no symbols: its agent sent no id to match a file by",
                 s.image_name);
        return;
    }
    s.is_system = is_part_of_windows(request->path);
    pe_format_id(request->build_id, request->build_id_bytes, s.id);
    const char *dot = strrchr(s.image_name, '.');
    snprintf(s.pdb_name, sizeof s.pdb_name, "%.*s.pdb", dot ? (int)(dot - s.image_name) : FILES_NAME_BYTES - 5,
             s.image_name);
    search(&s);
    explain(&s, out->problem, sizeof out->problem);
}

void pe_files_close(struct pe_files *files)
{
    pe_file_close(files->image);
    pdb_file_close(files->pdb);
}
