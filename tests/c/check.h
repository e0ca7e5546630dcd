/* A TAP harness. Each test runs in a process of its own, which must end with no allocation,
 * descriptor or thread left over. An argument selects the tests whose names contain it. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include "transport/embedding.h"

#include <pthread.h>
#include <string.h>
#include <sys/types.h>

struct test {
    const char *name;
    void (*run)(void);
};

#define TEST(function) ((struct test){#function, function})
#define RUN_TESTS(...)                                                                             \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        const struct test tests[] = {__VA_ARGS__};                                                 \
        return run_tests(tests, sizeof tests / sizeof *tests, argc > 1 ? argv[1] : "");            \
    }

int run_tests(const struct test *tests, size_t count, const char *filter);
_Noreturn void fail(const char *file, int line, const char *what, const char *detail);
_Noreturn void skip(const char *reason);
void check_status(const char *file, int line, ranklab_status actual, ranklab_status expected);

/* Where every call in a test puts its error. */
extern _Thread_local ranklab_error error;

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, ""))
#define CHECK_FAILS(call, kind) check_status(__FILE__, __LINE__, call, kind)
#define CHECK_OK(call) CHECK_FAILS(call, RANKLAB_OK)
#define CHECK_SAYS(text)                                                                           \
    (strstr(error.message, text) ? (void)0 : fail(__FILE__, __LINE__, text, error.message))

/* Longer than anything takes that is going to happen at all. */
#define PATIENCE 60.0

#define SEND(transport, peer, tag, text)                                                           \
    CHECK_OK(ranklab_send(transport, peer, tag, text, strlen(text), &error))
#define EXPECT(transport, peer, tag, text)                                                         \
    expect_bytes(__FILE__, __LINE__, transport, peer, tag, text, strlen(text))
#define EXPECT_BYTES(...) expect_bytes(__FILE__, __LINE__, __VA_ARGS__)

void expect_bytes(const char *file, int line, ranklab_transport *transport, int64_t peer,
                  uint64_t tag, const void *bytes, size_t length);

/* A receive whose message, if any, is dropped. */
ranklab_status receive(ranklab_transport *transport, int64_t peer, uint64_t tag, double timeout);

/* Repeats a short receive until its timeout's message says `text`. */
void await_explanation(ranklab_transport *transport, int64_t peer, const char *text);

/* `length` bytes that depend on `seed` and their place. The caller frees them. */
unsigned char *pattern(size_t length, uint64_t seed);

pthread_t start_thread(void *(*run)(void *), void *argument);
void nap(void);

#endif
