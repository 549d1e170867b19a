/* Built twice, as two libraries that differ only in this function's name and its block's size. */
#include "tests/agent/titles/title.h"

KEEP_FRAME static void PLUGIN_FUNCTION(void)
{
    churn(PLUGIN_BYTES, 1);
}

void work(char **unused)
{
    (void)unused;
    PLUGIN_FUNCTION();
    keep(NULL);
}
