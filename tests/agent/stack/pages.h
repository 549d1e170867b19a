/* pages.h: the tests' platform_map(), which can be made to fail. */
#ifndef HEAPWIRE_TESTS_AGENT_STACK_PAGES_H
#define HEAPWIRE_TESTS_AGENT_STACK_PAGES_H

extern long pages_calls_left; /* Calls fail once it is 0. Negative for no limit. */

#endif
