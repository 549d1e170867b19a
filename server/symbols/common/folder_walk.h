/* folder_walk.h: offers the files below a folder that could hold symbols, shallowest first and within fixed bounds. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_COMMON_FOLDER_WALK_H
#define HEAPWIRE_SERVER_SYMBOLS_COMMON_FOLDER_WALK_H

#include <stdbool.h>

enum { FOLDER_WALK_MAX_DEPTH = 8, FOLDER_WALK_MAX_ENTRIES = 50000, FOLDER_WALK_MAX_FILES = 5000 };

/* Calls visit for each file until it returns true. Links to folders are not followed. Returns false if the walk gave
 * up at its limit of entries or files. */
bool folder_walk(const char *root, bool (*visit)(const char *path, void *context), void *context);

/* The same for the files whose names are wanted. */
bool folder_walk_among(const char *root, bool (*is_wanted)(const char *name),
                       bool (*visit)(const char *path, void *context), void *context);

#endif
