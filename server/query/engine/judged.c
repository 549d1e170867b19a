#include "server/query/engine/judged.h"

#include "server/query/engine/scan.h"

static int choose_scanned(void *ids, const struct scanned *s)
{
    ((uint8_t *)ids)[s->record->id / 8] |= 1U << s->record->id % 8;
    return 0;
}

int judged_filter_make(struct query *q, struct judged_filter *out)
{
    const struct view *v = q->view;
    *out = (struct judged_filter){.q = q};
    TRY(arena_new(&q->arena, out->sites, v->sites.count, q->err));
    for (uint32_t site = 0; site < v->sites.count; site++) out->sites[site] = query_selects_site(q, site);
    if (!q->selection.needs_scan || q->selection.reach.is_alone) return 0;
    TRY(arena_new(&q->arena, out->ids, v->blocks.end.next_id / 8 + 1, q->err));
    return scan_all(q, (struct scan_options){.kept_suffice = true}, choose_scanned, out->ids);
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
    bool is_selected =
        f->sites[v->site] && (f->ids ? f->ids[v->id / 8] >> v->id % 8 & 1 : query_selects_id(f->q, v->id));
    return is_selected ? to->visit(to->context, v) : 0;
}

int judged_visit(const struct judged_filter *f, const struct snapshot *s, verdict_fn *visit, void *context)
{
    const struct selection *selection = &f->q->selection;
    return query_visit_verdicts(f->q, s, selection->from.next_id, selection->to.next_id, visit_if_selected,
                                &(struct visitor){f, visit, context});
}
