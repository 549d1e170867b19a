/* survivors_replay.h: works out the survivors of a session whose collector did not get to store them. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_SURVIVORS_REPLAY_H
#define HEAPWIRE_SERVER_QUERY_VIEW_SURVIVORS_REPLAY_H

#include "server/query/view/view.h"

/* Fills v->indexes.survivors from all the blocks, unless it is filled or the file has them. */
int view_need_survivors(struct view *v, bool with_addresses, struct heapwire_error *err);

#endif
