/* suite.h: what a Check suite provides to the main() that all suites share. */
#ifndef HEAPWIRE_TESTS_SUITE_H
#define HEAPWIRE_TESTS_SUITE_H

#include <check.h>

Suite *test_suite(void);

#endif
