/* patience.h: decides when a thread has waited long enough for the collector. Any thread may call these. */
#ifndef HEAPWIRE_AGENT_SEND_PATIENCE_H
#define HEAPWIRE_AGENT_SEND_PATIENCE_H

#include "agent/base/settings.h"

struct patience {
    unsigned progress;
    uint64_t progress_os_ns;
};
struct patience patience_begin(void);

bool patience_has_run_out(struct patience *patience); /* Nothing has moved for 2 s. */

/* The same for a session's last events. Where the link keeps them, it lasts until the collector has been silent for
 * HEAPWIRE_EXIT_WAIT, or has taken nothing for a minute although it speaks. */
bool patience_for_goodbye_has_run_out(struct patience *patience);
void patience_warn_of_loss(void); /* Says so, even after another warning. */

#endif
