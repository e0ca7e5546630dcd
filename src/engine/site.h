/* A place in the user's code, cheap enough to record for every message.
 *
 * It is a hash of the file's name and a line, so it means the same in every thread
 * and process. The engine only carries it; site.h makes and shows it. */
#ifndef RANKLAB_SITE_H
#define RANKLAB_SITE_H

#include <stdint.h>

typedef uint64_t site;
#define NO_SITE UINT64_C(0)

#endif
