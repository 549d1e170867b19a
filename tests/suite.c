#include "tests/suite.h"

#include <stdlib.h>

int main(void)
{
    /* Check's 4 s are too few under a sanitizer on a busy machine. */
    setenv("CK_DEFAULT_TIMEOUT", "120", 0);
    /* Some distributions set this for every user, and no test is to ask their servers. */
    unsetenv("DEBUGINFOD_URLS");
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed_count = srunner_ntests_failed(runner);
    int run_count = srunner_ntests_run(runner);
    srunner_free(runner);
    return failed_count == 0 && run_count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
