/* Integer hashing for tables and seeds. The values are the same on every
 * machine, and seeded runs depend on them. */
#ifndef RANKLAB_HASH_H
#define RANKLAB_HASH_H

#include <stdint.h>

#define HASH_STEP UINT64_C(0x9E3779B97F4A7C15)

/* SplitMix64's finalizer (Steele, Lea and Flood, 2014). */
static inline uint64_t hash_scramble(uint64_t value)
{
    value = (value ^ (value >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94D049BB133111EB);
    return value ^ (value >> 31);
}

static inline uint64_t hash_combine(uint64_t hash, uint64_t value)
{
    return hash_scramble((hash + HASH_STEP) * UINT64_C(0xD1342543DE82EF95) + value);
}

#endif
