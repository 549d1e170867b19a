#include <stdlib.h>

void grow_other(void);

static void *kept;

static void grow(void)
{
    kept = malloc(400);
}

void grow_other(void)
{
    grow();
}
