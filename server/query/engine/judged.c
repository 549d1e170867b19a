#include "server/query/engine/judged.h"

#include "server/query/engine/scan.h"

int judged_filter_make(struct query *q, struct judged_filter *out)
{
    const struct view *v = q->view;
    *out = (struct judged_filter){.q = q};
    TRY(arena_new(&q->arena, out->sites, v->sites.count, q->err));
    for (uint32_t site = 0; site < v->sites.count; site++) out->sites[site] = query_selects_site(q, site);
    if (!q->selection.needs_scan || q->selection.reach.is_alone) return 0;
    struct scan *scan;
    TRY(scan_open(q, (struct scan_options){.kept_suffice = true}, &scan));
    out->sieve = scan_sieve(scan);
    return 0;
}

struct visitor {
    const struct judged_filter *filter;
    verdict_fn *visit;
    void *context;
};

static int visit_if_selected(void *visitor, const struct verdict *v)
{
    const struct visitor *to = visitor;
    const struct judged_filter *f = to->filter;
    bool is_selected = f->sites[v->site] && query_selects_id(f->q, v->id);
    if (is_selected && f->sieve) TRY(sieve_test(f->sieve, v->id, &is_selected));
    return is_selected ? to->visit(to->context, v) : 0;
}

int judged_visit(const struct judged_filter *f, const struct snapshot *s, verdict_fn *visit, void *context)
{
    const struct selection *selection = &f->q->selection;
    return query_visit_verdicts(f->q, s, selection->from.next_id, selection->to.next_id, visit_if_selected,
                                &(struct visitor){f, visit, context});
}
