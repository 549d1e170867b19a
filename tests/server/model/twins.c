/* With twins_other.c: two static functions of one name, and two calls on one line. */
#include <stdlib.h>

void grow_other(void);

static void *kept[3];

static void grow(void)
{
    kept[0] = malloc(10);
    kept[1] = malloc(20);
}

static void churn_and_leak(void)
{
    free(malloc(5)), kept[2] = malloc(7);
}

int main(void)
{
    grow();
    grow_other();
    churn_and_leak();
    return 0;
}
