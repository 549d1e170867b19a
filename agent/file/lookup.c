#include "agent/file/lookup.h"

enum { MAX_PARTS = 16 };

/* From worst to best. A clone is the compiler's changed copy, such as f.isra.0. */
enum fit { FIT_NONE, FIT_CLONE, FIT_END_OF_NAME, FIT_NAME, FIT_SYMBOL };

struct text {
    const char *at, *end;
};

/* A qualified name, from its outermost part. */
struct name {
    struct text parts[MAX_PARTS];
    size_t count;
};

static struct text text_of(ProtobufCBinaryData given)
{
    return given.len ? (struct text){(const char *)given.data, (const char *)given.data + given.len} : (struct text){0};
}

static bool are_equal(struct text a, struct text b)
{
    return a.end - a.at == b.end - b.at && (a.at == a.end || memcmp(a.at, b.at, (size_t)(a.end - a.at)) == 0);
}

static bool skip(struct text *t, const char *start)
{
    bool has_it = (size_t)(t->end - t->at) >= strlen(start) && memcmp(t->at, start, strlen(start)) == 0;
    if (has_it) t->at += strlen(start);
    return has_it;
}

static struct text take_until(struct text *t, char stop)
{
    struct text taken = {t->at, t->at};
    while (taken.end < t->end && *taken.end != stop) taken.end++;
    t->at = taken.end;
    return taken;
}

static bool add_part(struct name *name, struct text part)
{
    if (name->count == MAX_PARTS || part.at == part.end) return false;
    name->parts[name->count++] = part;
    return true;
}

static bool read_written(struct text t, struct name *out)
{
    for (const char *c = t.at; c < t.end; c++)
        if (strchr("(<~ ", *c)) return false;
    skip(&t, "::");
    do {
        if (!add_part(out, take_until(&t, ':'))) return false;
    } while (skip(&t, "::"));
    return t.at == t.end;
}

/* As _Z4Takem or _ZN4game4Pool4TakeEm. Rust ends its names with a hash. */
static bool read_itanium(struct text t, struct name *out)
{
    bool is_nested = skip(&t, "N");
    while (is_nested && (skip(&t, "K") || skip(&t, "V") || skip(&t, "R") || skip(&t, "O"))) continue;
    do {
        skip(&t, "L");
        size_t length = 0;
        while (t.at < t.end && *t.at >= '0' && *t.at <= '9' && length < HOOK_SPEC_MAX_NAME_BYTES)
            length = length * 10 + (size_t)(*t.at++ - '0');
        if (!length || length > (size_t)(t.end - t.at)) return false;
        struct text part = {t.at, t.at + length};
        t.at = part.end;
        bool is_hash = length == sizeof "h0123456789abcdef" - 1 && *part.at == 'h' && t.end - t.at == 1;
        if (!is_hash && !skip(&(struct text){part.at, part.end}, "_GLOBAL__N") && !add_part(out, part)) return false;
    } while (is_nested && !skip(&t, "E"));
    return is_nested || !skip(&t, "I");
}

/* As ?Take@Pool@game@@QEAAPEAX_K@Z, which has the innermost part first. */
static bool read_microsoft(struct text t, struct name *out)
{
    struct name reversed = {0};
    while (!skip(&t, "@"))
        if (skip(&t, "?") || !add_part(&reversed, take_until(&t, '@')) || !skip(&t, "@")) return false;
    while (reversed.count) add_part(out, reversed.parts[--reversed.count]);
    return true;
}

static bool read_symbol(struct text t, struct name *out)
{
    if (skip(&t, "_Z")) return read_itanium(t, out);
    return skip(&t, "?") ? read_microsoft(t, out) : add_part(out, t);
}

static enum fit judge(struct text wanted, struct text symbol, bool only_whole_names)
{
    if (are_equal(wanted, symbol)) return FIT_SYMBOL;
    struct text stem = take_until(&symbol, '.');
    struct name written = {0}, found = {0};
    enum fit fit = FIT_SYMBOL;
    if (!are_equal(wanted, stem)) {
        if (!read_written(wanted, &written) || !read_symbol(stem, &found) || written.count > found.count)
            return FIT_NONE;
        for (size_t i = 0; i < written.count; i++)
            if (!are_equal(written.parts[i], found.parts[found.count - written.count + i])) return FIT_NONE;
        fit = written.count == found.count ? FIT_NAME : only_whole_names ? FIT_NONE : FIT_END_OF_NAME;
    }
    /* Link-time optimisation renames a function without changing it. */
    if (skip(&symbol, ".lto_priv.") || skip(&symbol, ".llvm.")) take_until(&symbol, '.');
    if (!fit || symbol.at == symbol.end) return fit;
    return skip(&symbol, ".cold") ? FIT_NONE : FIT_CLONE;
}

static void append(char *problem, struct text more)
{
    size_t length = strlen(problem);
    while (more.at < more.end && length < LOOKUP_PROBLEM_BYTES - 1) problem[length++] = *more.at++;
    problem[length] = '\0';
}

static void say(char *problem, const char *words)
{
    append(problem, (struct text){words, words + strlen(words)});
}

static void find(const Heapwire__FindFunctions *question, struct text wanted, Heapwire__FoundFunction *entry)
{
    const Heapwire__FunctionSymbol *best = NULL, *rival = NULL;
    enum fit best_fit = FIT_NONE;
    for (size_t i = 0; i < question->n_candidates; i++) {
        const Heapwire__FunctionSymbol *candidate = question->candidates[i];
        enum fit fit = judge(wanted, text_of(candidate->name), question->only_whole_names);
        if (best && fit == best_fit && candidate->address != best->address) rival = candidate;
        if (fit <= best_fit) continue;
        best = candidate;
        best_fit = fit;
        rival = NULL;
    }
    entry->is_missing = !best;
    if (!best && !read_written(wanted, &(struct name){0})) {
        say(entry->problem, "is a name that only a collector can read: with --output, give its symbol as nm prints it");
    } else if (!best) {
        say(entry->problem, "was not found among the symbols on this machine. A stripped binary needs a collector that "
                            "has its symbols, in place of --output");
    } else if (best_fit == FIT_CLONE) {
        say(entry->problem,
            "exists only as a clone that the compiler made, whose arguments may differ: declare it with "
            "__attribute__((noipa))");
    } else if (rival) {
        say(entry->problem, "is ambiguous: with --output, give one symbol, such as ");
        append(entry->problem, text_of(best->name));
        say(entry->problem, " or ");
        append(entry->problem, text_of(rival->name));
    } else {
        entry->address = best->address;
        entry->size_bytes = best->size_bytes;
    }
}

void lookup_answer(const Heapwire__FindFunctions *question, struct lookup *out)
{
    heapwire__found_functions__init(&out->answer);
    out->answer.id = question->id;
    out->answer.functions = out->list;
    for (uint32_t i = 0; i < question->n_functions && i < HOOK_SPEC_MAX_COUNT; i++) {
        Heapwire__FoundFunction *entry = out->list[out->answer.n_functions++] = &out->entries[i];
        heapwire__found_function__init(entry);
        entry->index = i;
        entry->problem = out->problems[i];
        entry->problem[0] = '\0';
        find(question, text_of(question->functions[i]), entry);
    }
}
