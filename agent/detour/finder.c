#include "agent/detour/finder.h"

#include <stdio.h>

#include "agent/base/warning.h"
#include "agent/detour/candidates.h"
#include "agent/detour/heap_detours.h"
#include "agent/detour/layers.h"
#include "agent/detour/system.h"
#include "agent/detour/traces.h"
#include "agent/file/file_link.h"
#include "agent/send/link.h"
#include "agent/send/questions.h"
#include "agent/send/sender.h"

/* One load of a module. It stays in the list when the module has gone. */
struct examined {
    struct platform_code module; /* With copies of its path and build id, and without port_data. */
    struct platform_symbols symbols;
    struct detour *_Atomic detours;
    atomic_bool is_gone, is_to_ask_about_heap;
    const char *traced_allocator; /* That it seems to hold, though it has no symbols. Or NULL. */
    atomic_uint hooks_choice;     /* That it has been searched for. */
    unsigned pass;                /* The last in which it was examined. */
    atomic_uint version;
    unsigned reported_version;
    struct examined *next;
};

static struct examined *_Atomic first;
static atomic_uint hooks_choice, changes;
static unsigned pass;
static atomic_bool has_gone_unanswered; /* Since the capture was prepared. */

static bool is_same_load(const struct examined *known, const struct platform_code *module)
{
    const struct platform_code *old = &known->module;
    if (old->start != module->start || old->end != module->end || old->build_id_bytes != module->build_id_bytes)
        return false;
    if (old->build_id_bytes ? memcmp(old->build_id, module->build_id, old->build_id_bytes)
                            : strcmp(old->path, module->path))
        return false;
    return !known->detours || patch_is_at(module, known->detours->site);
}

static struct examined *find(const struct platform_code *module)
{
    for (struct examined *known = first; known; known = known->next) {
        if (known->is_gone || known->module.start >= module->end || known->module.end <= module->start) continue;
        if (is_same_load(known, module)) return known;
        known->is_gone = true;
    }
    return NULL;
}

static struct examined *add(const struct platform_code *module)
{
    struct examined fresh = {.module = *module, .next = first};
    fresh.module.port_data = NULL;
    fresh.module.path = detour_keep(module->path, strlen(module->path) + 1);
    if (module->build_id_bytes) fresh.module.build_id = detour_keep(module->build_id, module->build_id_bytes);
    bool is_whole = fresh.module.path && (fresh.module.build_id || !module->build_id_bytes);
    struct examined *added = is_whole ? detour_keep(&fresh, sizeof fresh) : NULL;
    if (added) first = added;
    return added;
}

static Heapwire__ModuleLoad describe(const struct examined *known)
{
    Heapwire__ModuleLoad load = HEAPWIRE__MODULE_LOAD__INIT;
    load.path = link_text(known->module.path);
    load.build_id = (ProtobufCBinaryData){known->module.build_id_bytes, (uint8_t *)known->module.build_id};
    load.load_address = known->module.load_bias;
    load.inode = known->symbols.inode;
    return load;
}

/* What the visitor and the taker of the answer work on. */
static struct {
    const struct platform_code *module;
    struct examined *known;
    struct heap_functions functions;
    bool wants_candidates;
    bool is_python; /* From 3.13 that holds mimalloc, which an ordinary build does not use. */
} search;

static void consider(const char *symbol, uintptr_t address, size_t size_bytes)
{
    int index = known_index(symbol);
    search.is_python |= address && symbol[0] == 'P' && strcmp(symbol, "PyObject_Malloc") == 0;
    if (index != KNOWN_NONE) heap_functions_add(&search.functions, index, address, size_bytes);
    if (search.wants_candidates && address) candidates_consider(symbol, address - search.module->load_bias, size_bytes);
}

static void read_symbols(bool wants_candidates)
{
    memset(&search.functions, 0, sizeof search.functions);
    search.wants_candidates = wants_candidates;
    search.is_python = false;
    search.known->symbols = platform_each_symbol(search.module, consider);
}

static void use_answer(const Heapwire__FoundFunctions *answer)
{
    const struct platform_code *module = search.module;
    for (size_t i = 0; i < answer->n_symbols; i++) {
        const Heapwire__FoundFunction *found = answer->symbols[i];
        uintptr_t address = module->load_bias + found->address;
        if (found->index < known_count && !found->problem[0] && platform_is_code(module, address, found->size_bytes))
            heap_functions_add(&search.functions, (int)found->index,
                               SYSTEM_IS_IMPORT_STUB(module, address) ? 0 : address, found->size_bytes);
    }
    if (answer->n_symbols) heap_detours_add(module, &search.known->detours, &search.functions);
    for (size_t i = 0; i < answer->n_functions; i++)
        if (!SYSTEM_IS_IMPORT_STUB(module, module->load_bias + answer->functions[i]->address))
            hooks_set(module, &search.known->detours, answer->functions[i]);
}

static void ask(bool about_heap, bool about_hooks)
{
    static ProtobufCBinaryData symbols[KNOWN_MAX_COUNT], functions[HOOK_SPEC_MAX_COUNT];
    struct examined *known = search.known;
    if (about_hooks && !candidates_begin()) {
        hooks_fail_all("could not be looked for, because memory ran out");
        return;
    }
    if (about_hooks) read_symbols(true);
    Heapwire__ModuleLoad load = describe(known);
    Heapwire__FindFunctions question = HEAPWIRE__FIND_FUNCTIONS__INIT;
    question.module = &load;
    question.only_whole_names = known->module.is_of_system;
    question.symbols = symbols;
    question.functions = functions;
    for (size_t i = 0; about_heap && i < known_count; i++)
        symbols[question.n_symbols++] = link_text(known_functions[i].name);
    for (size_t i = 0; about_hooks && i < hooks_count(); i++)
        functions[question.n_functions++] =
            (ProtobufCBinaryData){hooks_at(i)->function_length, (uint8_t *)hooks_at(i)->function};
    if (about_hooks) candidates_put(&question);
    const Heapwire__FoundFunctions *answer = sender_ask(&question);
    if (about_hooks) candidates_end();

    if (answer) {
        known->is_to_ask_about_heap = false;
        known->hooks_choice = hooks_choice;
        if (!about_hooks && answer->n_symbols) read_symbols(false); /* The answer adds to what those give. */
        use_answer(answer);
    } else if (questions_are_taken()) {
        has_gone_unanswered = true;
        hooks_fail_all("could not be looked for, because the collector did not answer");
    }
}

static bool may_hide_allocator(const struct examined *known)
{
    return !known->symbols.has_all && !known->module.is_of_system;
}

static bool has_heap_detours(const struct examined *known)
{
    for (const struct detour *detour = known->detours; detour; detour = detour->next)
        if (!detour->is_custom) return true;
    return false;
}

static bool is_to_ask_about_hooks(const struct examined *known)
{
    return hooks_count() && known->hooks_choice != hooks_choice;
}

bool finder_examine(const struct platform_code *given)
{
    struct platform_code module = *given;
    struct examined *known = find(&module);
    bool is_new = !known;
    module.is_new &= is_new;
    if (!known) known = add(&module);
    if (!known) {
        warning_add_unseen_calls("an allocator may be unrecorded, because the agent had no memory left to look for it");
        return false;
    }
    known->pass = pass;
    search.module = &module;
    search.known = known;
    const struct detour *before = known->detours;
    if (is_new) {
        read_symbols(false);
        heap_detours_add(&module, &known->detours, &search.functions);
        known->is_to_ask_about_heap = may_hide_allocator(known);
        if (may_hide_allocator(known) && !has_heap_detours(known) && !search.is_python)
            known->traced_allocator = traces_find_allocator(&module);
    }
    bool asks = questions_are_taken() &&
                ((known->is_to_ask_about_heap && !has_gone_unanswered) || is_to_ask_about_hooks(known));
    if (asks) ask(known->is_to_ask_about_heap, is_to_ask_about_hooks(known));
    if (known->detours != before && questions_are_late())
        capture_send_notice("the first calls of an allocator may be missing, because the link was down when its module "
                            "was loaded, so the collector could not say where its functions are",
                            true);
    if (known->detours != before || (asks && before) || (is_new && known->traced_allocator)) {
        known->version++;
        changes++;
    }
    return is_new;
}

bool finder_has_questions(const char *hooks)
{
    if (!hooks_are(hooks)) return true;
    for (const struct examined *known = first; known; known = known->next)
        if (!known->is_gone &&
            (is_to_ask_about_hooks(known) || (known->is_to_ask_about_heap && link_finds_functions())))
            return true;
    return false;
}

bool finder_has_questions_about_libraries(void)
{
    for (const struct examined *known = first; known; known = known->next)
        if (known->is_to_ask_about_heap && !known->module.is_executable) return true;
    return false;
}

void finder_begin(const char *hooks, bool is_other_collector)
{
    pass++;
    has_gone_unanswered = false;
    for (struct examined *known = first; known && is_other_collector; known = known->next)
        known->is_to_ask_about_heap = may_hide_allocator(known);
    if (is_other_collector || !hooks_are(hooks)) {
        hooks_choose(hooks);
        hooks_choice++;
        for (const struct examined *known = first; known; known = known->next)
            for (struct detour *detour = known->detours; detour; detour = detour->next)
                if (detour->is_custom) detour->role = NULL;
    }
    if (!link_finds_functions()) hooks_fail_all("cannot be looked for, because the collector is older than the agent");
}

bool finder_end(enum hooks_missing missing)
{
    for (struct examined *known = first; known; known = known->next)
        if (known->pass != pass) known->is_gone = true;
    return hooks_check(missing);
}

/* Where a wrapper is inlined, the call that it makes is seen in its place. Whether a function is one shows only as it
 * runs, so those that may be are reported at the end. */
static bool is_to_report(const struct detour *detour, bool is_end)
{
    const struct role *role = detour->role;
    if (!role || !detour->name || !capture_has(role->kinds)) return false;
    return role->traits & TRAIT_MAY_WRAP ? is_end && !layers_have_shown_a_wrapper() : !is_end;
}

static void report_module(const struct examined *known, bool is_end)
{
    enum { MAX_COUNT = KNOWN_MAX_COUNT + HOOK_SPEC_MAX_COUNT };
    static Heapwire__FunctionSymbol symbols[MAX_COUNT], *heap[MAX_COUNT], *custom[MAX_COUNT];
    Heapwire__ModuleLoad load = describe(known);
    Heapwire__HookedFunctions hooked = HEAPWIRE__HOOKED_FUNCTIONS__INIT;
    hooked.module = &load;
    hooked.heap = heap;
    hooked.custom = custom;
    size_t count = 0;
    for (const struct detour *detour = known->detours; detour && count < MAX_COUNT; detour = detour->next) {
        if (!is_to_report(detour, is_end)) continue;
        Heapwire__FunctionSymbol *symbol = &symbols[count++];
        heapwire__function_symbol__init(symbol);
        symbol->name = link_text(detour->name);
        symbol->address = detour->function - known->module.load_bias;
        symbol->size_bytes = detour->size_bytes;
        symbol->allocator = detour->role->allocator;
        *(detour->is_custom ? &custom[hooked.n_custom++] : &heap[hooked.n_heap++]) = symbol;
    }
    if (count && link_finds_functions()) LINK_SEND(HOOKED_FUNCTIONS, hooked_functions, &hooked);
}

static void report_trace(const struct examined *known)
{
    static char text[512];
    if (!known->traced_allocator || has_heap_detours(known) || !capture_has(KIND_HEAP)) return;
    snprintf(
        text, sizeof text,
        "%.200s seems to have an allocator of its own, %s, whose calls are not recorded because its functions have no "
        "symbols: %s",
        known->module.path, known->traced_allocator,
        file_link_is_open() ? "with --output, run the unstripped file"
                            : "give the collector the unstripped file with --symbols");
    capture_send_notice(text, true);
}

static void report_silence(enum capture_moment moment)
{
    static bool has_told;
    if (moment == CAPTURE_BEGINS) has_told = false;
    if (has_told || !has_gone_unanswered || !capture_has(KIND_HEAP)) return;
    has_told = true;
    capture_send_notice(
        "an allocator inside a stripped module would not be recorded, because the collector did not answer in "
        "time whether there is one",
        false);
}

void finder_report(enum capture_moment moment)
{
    static unsigned reported_changes;
    static bool has_ended;
    if (capture_has(KIND_CUSTOM)) hooks_report(moment);
    report_silence(moment);
    unsigned now = changes;
    bool is_end = moment == CAPTURE_ENDS && !has_ended;
    has_ended = moment != CAPTURE_BEGINS && (has_ended || is_end);
    if (moment == CAPTURE_GOES_ON && now == reported_changes) return;
    reported_changes = now;
    for (struct examined *known = first; known; known = known->next) {
        unsigned version = known->version;
        if (moment == CAPTURE_BEGINS ? !known->is_gone : version != known->reported_version) {
            report_module(known, false);
            report_trace(known);
        }
        known->reported_version = version;
        if (is_end && !known->is_gone) report_module(known, true);
    }
}

bool finder_has_other_malloc(void)
{
    for (const struct examined *known = first; known; known = known->next)
        if (has_heap_detours(known) && !known->module.is_c_library) return true;
    return false;
}

const struct detour *finder_detour(uintptr_t function)
{
    for (const struct examined *known = first; known; known = known->next)
        for (const struct detour *detour = known->is_gone ? NULL : known->detours; detour; detour = detour->next)
            if (detour->function == function && detour->role) return detour;
    return NULL;
}
