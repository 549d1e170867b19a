/* first_strtol.h: goes ahead of every file of a kit. From glibc 2.38, _GNU_SOURCE turns strtol(), sscanf() and their
 * kin into __isoc23_strtol() and so on, which older ones lack. Those differ only in reading 0b as a prefix. */
#include <features.h>

#undef __GLIBC_USE_C2X_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0
#undef __GLIBC_USE_C23_STRTOL /* Its name in later releases. */
#define __GLIBC_USE_C23_STRTOL 0
