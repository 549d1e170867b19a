/* Tells a view of a live session what was live at its moment. */
#include "server/ingest/capture_internal.h"

size_t capture_count_sites(const struct capture *c)
{
    return c->model.recorder.sites.count;
}

void capture_begin_census(struct capture *c, struct capture_census *out)
{
    census_begin(&out->census, &c->model);
    out->fold_count = c->fold_count;
}

bool capture_has_moved_on(struct capture *c, const struct capture_census *census)
{
    lock(c);
    bool has_moved_on = c->ended || c->fold_count != census->fold_count;
    unlock(c);
    return has_moved_on;
}

int capture_end_census(struct capture *c, struct capture_census *census, struct survivors *out,
                       struct heapwire_error *err)
{
    int rc = 0;
    for (bool goes_on = true; goes_on;) {
        lock(c);
        if (out && c->ended)
            rc = CAPTURE_HAS_ENDED;
        else if (out)
            rc = c->failure.code ? (*err = c->failure).code : census_step(&census->census, &c->model, err);
        goes_on = out && rc == 0 && !census->census.is_done;
        if (!goes_on) census_leave(&census->census, &c->model);
        unlock(c);
    }
    if (out && rc == 0) rc = census_finish(&census->census, out, err);
    census_free(&census->census);
    return rc;
}

int capture_copy_survivors(const struct capture *c, struct survivors *out, struct heapwire_error *err)
{
    return model_copy_survivors(&c->model, out, err);
}
