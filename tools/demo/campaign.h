/* campaign.h: the demo's second story, which docs/hunts.md solves. */
#ifndef HEAPWIRE_DEMO_CAMPAIGN_H
#define HEAPWIRE_DEMO_CAMPAIGN_H

/* Reloads a level until its memory runs out, and then exits with status 1. */
_Noreturn void PlayCampaign(void);

#endif
