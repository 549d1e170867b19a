#include "proto/wire/unfolding.h"

#include "proto/base/error.h"
#include "proto/base/numbers.h"
#include "proto/base/text.h"

enum { WISH_CHILDREN = 1, WISH_FIRST_PATH = 2, WISH_SUBTREE = 4 };
enum { KEY_BITS = 48, EVERY_ROOT = 0 };

static int add_wishes(struct unfolding *u, const uint64_t *keys, size_t count, uint64_t wish,
                      struct heapwire_error *err)
{
    for (size_t i = 0; i < count; i++) TRY(map_put(&u->wishes, keys[i], map_get(&u->wishes, keys[i]) | wish, err));
    return 0;
}

int unfolding_init(struct unfolding *u, const Heapwire__Unfolding *asked, struct heapwire_error *err)
{
    *u = (struct unfolding){.asked = asked};
    if (!asked) return 0;
    TRY(add_wishes(u, asked->children, asked->n_children, WISH_CHILDREN, err));
    TRY(add_wishes(u, asked->first_paths, asked->n_first_paths, WISH_FIRST_PATH, err));
    return add_wishes(u, asked->subtrees, asked->n_subtrees, WISH_SUBTREE, err);
}

void unfolding_free(struct unfolding *u)
{
    map_free(&u->wishes);
    map_free(&u->used_keys);
}

/* Keys end up in URLs that people keep, so this must give the same number in every release. */
uint64_t unfolding_text_identity(const char *text)
{
    return mix_u64(text_hash(text, strlen(text)));
}

uint64_t unfolding_frame_identity(const char *name, const char *module, uint32_t line)
{
    uint64_t identity = mix_u64(unfolding_text_identity(name)) + unfolding_text_identity(module);
    return line ? mix_u64(identity) + line : identity;
}

/* Two static functions can read the same. The second then takes the next key. */
static int make_key(struct unfolding *u, uint64_t hash, uint64_t *out, struct heapwire_error *err)
{
    do *out = mix_u64(++hash) >> (64 - KEY_BITS);
    while (*out == EVERY_ROOT || map_get(&u->used_keys, *out));
    return map_put(&u->used_keys, *out, 1, err);
}

int unfolding_visit(struct unfolding *u, const struct unfolded *parent, struct unfolding_node node,
                    struct unfolded *out, struct heapwire_error *err)
{
    if (!u->asked) {
        *out = (struct unfolded){.is_open = true};
        return 0;
    }
    *out = parent ? *parent : (struct unfolded){0};
    TRY(make_key(u, mix_u64(out->key) + node.identity, &out->key, err));
    uint64_t wishes = map_get(&u->wishes, out->key) | (parent ? 0 : map_get(&u->wishes, EVERY_ROOT));
    out->is_on_first_path = (out->is_on_first_path && node.is_first) || wishes & WISH_FIRST_PATH;
    if (wishes & WISH_SUBTREE) {
        out->is_in_subtree = true;
        out->least_weight = u->asked->resolution ? max_u64(node.weight / u->asked->resolution, 1) : 0;
    }
    out->is_open =
        wishes || node.is_only || out->is_on_first_path || (out->is_in_subtree && node.weight >= out->least_weight);
    return 0;
}
