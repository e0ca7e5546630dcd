/* Uses are in two interval trees, one for reads and one for writes, so that a call's check costs
 * little however many requests are pending. Each is a treap, ordered by where the memory starts. */
#include "buffers.h"

#include "base/hash.h"
#include "request.h"

#include <stdio.h>
#include <stdlib.h>

struct use {
    struct region region;
    struct span span;
    bool writes;
    int64_t site;
    uint64_t checksum;
    struct use **list, *next;

    struct use *left, *right;
    uint64_t priority;
    uintptr_t last_end; /* in its subtree */
};

static struct use *trees[2]; /* by `writes` */

static bool is_before(const struct use *one, const struct use *other)
{
    return one->span.start != other->span.start ? one->span.start < other->span.start
                                                : (uintptr_t)one < (uintptr_t)other;
}

static struct use *updated(struct use *use)
{
    use->last_end = use->span.end;
    if (use->left && use->left->last_end > use->last_end)
        use->last_end = use->left->last_end;
    if (use->right && use->right->last_end > use->last_end)
        use->last_end = use->right->last_end;
    return use;
}

static struct use *merge(struct use *left, struct use *right)
{
    if (!left || !right)
        return left ? left : right;
    if (left->priority > right->priority) {
        left->right = merge(left->right, right);
        return updated(left);
    }
    right->left = merge(left, right->left);
    return updated(right);
}

/* Into those before `key` and those after it. `key` itself is in neither. */
static void split(struct use *tree, const struct use *key, struct use **left, struct use **right)
{
    if (!tree || tree == key) {
        *left = tree ? tree->left : NULL;
        *right = tree ? tree->right : NULL;
    } else if (is_before(tree, key)) {
        split(tree->right, key, &tree->right, right);
        *left = updated(tree);
    } else {
        split(tree->left, key, left, &tree->left);
        *right = updated(tree);
    }
}

static void set_listed(struct use *use, bool listed)
{
    struct use *left = NULL, *right = NULL;
    split(trees[use->writes], use, &left, &right);
    trees[use->writes] = merge(listed ? merge(left, updated(use)) : left, right);
}

/* A read only warns. Programs send from a pending receive's buffer when the value does not matter,
 * and nothing here can tell whether it does. */
static void report_conflict(const struct use *owner, const struct use *wanted)
{
    if (wanted->writes)
        fail("buffer_in_use",
             "it writes memory that the pending %s may still %s\n\n"
             "  next: wait for that request first, or give each call its own buffer",
             site_text(owner->site), owner->writes ? "write" : "read");
    char message[1024];
    const char *receive = site_text(owner->site);
    (void)snprintf(message, sizeof message,
                   "%s reads memory that the pending %s may still write, so what it sends is "
                   "undefined",
                   site_text(call_site(NULL)), receive);
    client_warn("buffer_in_use", message);
}

static void check_tree(const struct use *tree, const struct use *wanted)
{
    for (; tree && tree->last_end > wanted->span.start; tree = tree->right) {
        check_tree(tree->left, wanted);
        if (tree->span.start >= wanted->span.end)
            return;
        if (tree->list != wanted->list && regions_overlap(tree->region, wanted->region))
            report_conflict(tree, wanted);
    }
}

static void check_conflicts(const struct use *wanted)
{
    check_tree(trees[true], wanted);
    if (!wanted->writes)
        return;
    check_tree(trees[false], wanted);
    if (region_overlaps_itself(wanted->region))
        fail("invalid_argument", "it receives into a datatype whose elements overlap");
}

void buffer_check_free(struct region region, bool writes)
{
    check_conflicts(&(struct use){.region = region, .span = region_span(region), .writes = writes});
}

static bool add_run(void *state, char *run, size_t length)
{
    uint64_t sum = *(uint64_t *)state, word = 0;
    for (; length >= sizeof word; run += sizeof word, length -= sizeof word) {
        memcpy(&word, run, sizeof word);
        sum = hash_combine(sum, word);
    }
    memcpy(&word, run, length);
    *(uint64_t *)state = hash_combine(sum, word);
    return true;
}

static uint64_t checksum(struct region region)
{
    uint64_t sum = 0;
    region_walk(region, add_run, &sum);
    return sum;
}

void buffers_take(struct use **uses, struct region region, bool writes, int64_t site)
{
    static uint64_t taken;
    if (!region_bytes(region))
        return;
    struct use *use = allocate(1, sizeof *use);
    *use = (struct use){.region = region,
                        .span = region_span(region),
                        .writes = writes,
                        .site = site,
                        .list = uses,
                        .next = *uses,
                        .priority = hash_combine(0, ++taken)};
    check_conflicts(use);
    use->checksum = checksum(region);
    set_listed(use, true);
    *uses = use;
}

void buffers_check_unchanged(const struct use *uses)
{
    for (const struct use *use = uses; use; use = use->next)
        if (checksum(use->region) != use->checksum)
            fail("buffer_in_use",
                 "the %s buffer of %s was written while that request was pending\n\n"
                 "  next: keep the buffer alive and unchanged until its request is complete",
                 use->writes ? "receive" : "send", site_text(use->site));
}

void buffers_give_back(struct use **uses)
{
    for (struct use *use; (use = *uses); free(use)) {
        *uses = use->next;
        set_listed(use, false);
    }
}
