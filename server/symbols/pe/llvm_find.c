#include "server/symbols/pe/llvm_find.h"

#include "server/symbols/pe/coprocess.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/os/files.h"

#define SYMBOLIZER "llvm-symbolizer"

enum { MAX_VERSION = 60, MAX_VERSION_LINES = 16 };

struct search {
    uint64_t timeout_ms;
    struct llvm_programs *out;
    char refusal[400]; /* Of the first that would not do. */
    int hang_count;
};

static unsigned long read_version(struct coprocess *p)
{
    static const char words[] = "LLVM version ";
    for (int i = 0; i < MAX_VERSION_LINES; i++) {
        const char *line = coprocess_line(p), *at = line ? strstr(line, words) : NULL;
        if (!line) break;
        if (at) return strtoul(at + sizeof words - 1, NULL, 10);
    }
    return 0;
}

static bool try_program(struct search *s, const char *path)
{
    struct coprocess p = {0};
    struct heapwire_error err;
    int rc = coprocess_start(&p, (const char *const[]){path, "--version", NULL}, &err);
    unsigned long version = rc == 0 && coprocess_ask(&p, "", s->timeout_ms) ? read_version(&p) : 0;
    bool first = !s->refusal[0];
    s->hang_count += p.timed_out;
    if (version >= LLVM_MIN_VERSION)
        snprintf(s->out->symbolizer, sizeof s->out->symbolizer, "%s", path);
    else if (first && rc < 0)
        snprintf(s->refusal, sizeof s->refusal, "%.399s", err.message);
    else if (first && version)
        snprintf(s->refusal, sizeof s->refusal, "%.300s is version %lu", path, version);
    else if (first)
        snprintf(s->refusal, sizeof s->refusal, "%.300s does not tell its version", path);
    coprocess_stop(&p);
    return version >= LLVM_MIN_VERSION;
}

static bool try_on_path(struct search *s, const char *name)
{
    const char *dirs = getenv("PATH");
    if (!dirs) dirs = "/usr/local/bin:/usr/bin:/bin";
    for (size_t length; *dirs && s->hang_count < 2; dirs += length + (dirs[length] == ':')) {
        char path[FILES_PATH_BYTES];
        length = strcspn(dirs, ":");
        /* A relative folder would run what lies in the folder of the moment, such as a download of symbols. */
        if (dirs[0] == '/' && files_path(path, "%.*s/%s", (int)length, dirs, name) == 0 && files_is_program(path) &&
            try_program(s, path))
            return true;
    }
    return false;
}

static bool try_usual_names(struct search *s)
{
    if (try_on_path(s, SYMBOLIZER)) return true;
    for (int version = MAX_VERSION; version >= LLVM_MIN_VERSION; version--) {
        char name[32];
        snprintf(name, sizeof name, SYMBOLIZER "-%d", version);
        if (try_on_path(s, name)) return true;
    }
    return false;
}

static bool find_undname_beside(const char *symbolizer, char out[FILES_PATH_BYTES])
{
    const char *name = path_file_name(symbolizer);
    const char *suffix = text_starts_with(name, SYMBOLIZER) ? name + strlen(SYMBOLIZER) : "";
    if (files_path(out, "%.*sllvm-undname%s", (int)(name - symbolizer), symbolizer, suffix) == 0 &&
        files_is_program(out))
        return true;
    out[0] = '\0';
    return false;
}

void llvm_find(uint64_t timeout_ms, struct llvm_programs *out)
{
    *out = (struct llvm_programs){0};
    struct search s = {.timeout_ms = timeout_ms, .out = out};
    const char *chosen = getenv("HEAPWIRE_SYMBOLIZER");
    bool is_chosen = chosen && *chosen;
    if (!is_chosen ? try_usual_names(&s) : strchr(chosen, '/') ? try_program(&s, chosen) : try_on_path(&s, chosen)) {
        char real[FILES_PATH_BYTES];
        if (!find_undname_beside(out->symbolizer, out->undname) && files_real_path(out->symbolizer, real) == 0)
            find_undname_beside(real, out->undname);
        return;
    }
    if (!s.refusal[0])
        snprintf(s.refusal, sizeof s.refusal, "%.300s is not on the collector's PATH", is_chosen ? chosen : "it");
    snprintf(out->problem, sizeof out->problem, "that takes " SYMBOLIZER " %d or later, and %s", LLVM_MIN_VERSION,
             s.refusal);
}
