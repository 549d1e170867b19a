/* made_up_snapshots.h: gives a session file snapshots that no title took, for tests that only need some to read. */
#ifndef HEAPWIRE_TESTS_SERVER_SUPPORT_MADE_UP_SNAPSHOTS_H
#define HEAPWIRE_TESTS_SERVER_SUPPORT_MADE_UP_SNAPSHOTS_H

/* Adds two at the end of a session that has ended, and one that failed. Each judges the heap's unfreed blocks: the
 * second and third are lost, and the others are a list that a global keeps. */
void made_up_snapshots_add(const char *path);

/* Adds one of that kind to a live session, as of now. */
struct capture;
void made_up_snapshots_take(struct capture *c);

#endif
