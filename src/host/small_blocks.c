#include "small_blocks.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define EVERY_BLOCK_IS_WATCHED true
#endif
#endif
#if !defined(EVERY_BLOCK_IS_WATCHED) && defined(__SANITIZE_ADDRESS__)
#define EVERY_BLOCK_IS_WATCHED true
#endif
#ifndef EVERY_BLOCK_IS_WATCHED
#define EVERY_BLOCK_IS_WATCHED false
#endif

/* The largest holds a coroutine's stack that has grown once. */
enum { GRAIN = alignof(max_align_t), LARGEST = 1536, ARENA_BYTES = 4 << 20 };

struct spare {
    struct spare *next;
};

struct small_blocks {
    lua_Alloc fallback;
    void *fallback_data;
    struct spare *spares[LARGEST / GRAIN + 1]; /* by size in grains */
    size_t used;
    alignas(GRAIN) unsigned char arena[ARENA_BYTES];
};

static size_t grains(size_t size)
{
    return (size + GRAIN - 1) / GRAIN;
}

static void *take(struct small_blocks *blocks, size_t size)
{
    if (size > LARGEST)
        return NULL;
    struct spare *spare = blocks->spares[grains(size)];
    if (spare) {
        blocks->spares[grains(size)] = spare->next;
        return spare;
    }
    if (blocks->used > ARENA_BYTES - LARGEST)
        return NULL;
    void *fresh = blocks->arena + blocks->used;
    blocks->used += grains(size) * GRAIN;
    return fresh;
}

static void *allocate(void *data, void *old, size_t old_size, size_t size)
{
    struct small_blocks *blocks = data;
    bool ours = (uintptr_t)old - (uintptr_t)blocks->arena < ARENA_BYTES;
    if (old && !ours)
        return blocks->fallback(blocks->fallback_data, old, old_size, size);
    void *block = size ? take(blocks, size) : NULL;
    if (size && !block && !(block = blocks->fallback(blocks->fallback_data, NULL, 0, size)))
        return NULL;
    if (!old)
        return block;
    if (block)
        memcpy(block, old, old_size < size ? old_size : size);
    struct spare *spare = old;
    spare->next = blocks->spares[grains(old_size)];
    blocks->spares[grains(old_size)] = spare;
    return block;
}

struct small_blocks *small_blocks_install(lua_State *L)
{
    void *data = NULL;
    lua_Alloc fallback = lua_getallocf(L, &data);
    if (EVERY_BLOCK_IS_WATCHED || fallback == allocate)
        return NULL;
    struct small_blocks *blocks = malloc(sizeof *blocks);
    if (!blocks)
        return NULL;
    memset(blocks, 0, offsetof(struct small_blocks, arena));
    blocks->fallback = fallback;
    blocks->fallback_data = data;
    lua_setallocf(L, allocate, blocks);
    return blocks;
}
