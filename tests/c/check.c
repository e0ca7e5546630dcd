#include "check.h"

#include "base/hash.h"
#include "faults.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77, TEST_SECONDS = 100 };

_Thread_local ranklab_error error;
static const char *current_name;
static size_t current_number;

void fail(const char *file, int line, const char *what, const char *detail)
{
    printf("# %s:%d: %s\n# %s\n", file, line, what, detail);
    _exit(1);
}

void skip(const char *reason)
{
    printf("ok %zu - %s # SKIP %s\n", current_number, current_name, reason);
    _exit(SKIPPED);
}

void check_status(const char *file, int line, ranklab_status actual, ranklab_status expected)
{
    if (actual == expected && (actual == RANKLAB_OK || error.kind == actual))
        return;
    char what[96];
    (void)snprintf(what, sizeof what, "expected %s, got %s", ranklab_status_name(expected),
                   ranklab_status_name(actual));
    fail(file, line, what, actual == RANKLAB_OK ? "" : error.message);
}

static int count_entries(const char *folder)
{
    DIR *entries = opendir(folder);
    CHECK(entries);
    int count = 0;
    while (readdir(entries))
        count++;
    closedir(entries);
    return count;
}

static void run_and_audit(const struct test *test)
{
    alarm(TEST_SECONDS);
    int descriptors = count_entries("/proc/self/fd");
    test->run();
    CHECK(count_entries("/proc/self/fd") == descriptors);
    CHECK(live_allocations() == 0);
    CHECK(live_threads() == 0);
}

int run_tests(const struct test *tests, size_t count, const char *filter)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    const char *variables[] = {"RANK",
                               "WORLD_SIZE",
                               "MASTER_ADDR",
                               "MASTER_PORT",
                               "RANKLAB_PEERS",
                               "RANKLAB_TOKEN",
                               "TORCHELASTIC_USE_AGENT_STORE"};
    for (size_t at = 0; at < sizeof variables / sizeof *variables; at++)
        unsetenv(variables[at]);
    bool passed = true;
    for (const struct test *test = tests; test < tests + count; test++) {
        if (!strstr(test->name, filter))
            continue;
        current_name = test->name;
        current_number++;
        pid_t child = fork();
        if (child == 0) {
            run_and_audit(test);
            exit(0);
        }
        int status = 0;
        CHECK(child > 0 && waitpid(child, &status, 0) == child);
        if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
            continue;
        if (WIFSIGNALED(status))
            printf("# %s\n", strsignal(WTERMSIG(status)));
        printf("%s %zu - %s\n", status == 0 ? "ok" : "not ok", current_number, test->name);
        passed &= status == 0;
    }
    printf("1..%zu\n", current_number);
    return !passed;
}

void expect_bytes(const char *file, int line, ranklab_transport *transport, int64_t peer,
                  uint64_t tag, const void *bytes, size_t length)
{
    ranklab_message *message = NULL;
    check_status(file, line, ranklab_recv(transport, peer, tag, PATIENCE, &message, &error),
                 RANKLAB_OK);
    if (ranklab_message_source(message) != peer || ranklab_message_tag(message) != tag ||
        ranklab_message_length(message) != length ||
        memcmp(ranklab_message_data(message), bytes, length) != 0)
        fail(file, line, "another message came", "");
    ranklab_message_free(message);
}

ranklab_status receive(ranklab_transport *transport, int64_t peer, uint64_t tag, double timeout)
{
    ranklab_message *message = NULL;
    ranklab_status status = ranklab_recv(transport, peer, tag, timeout, &message, &error);
    ranklab_message_free(message);
    return status;
}

void await_explanation(ranklab_transport *transport, int64_t peer, const char *text)
{
    nanos deadline = clock_now() + nanos_from_seconds(PATIENCE);
    do
        CHECK_FAILS(receive(transport, peer, 404, 0.002), RANKLAB_RECV_TIMEOUT);
    while (!strstr(error.message, text) && clock_now() < deadline);
    CHECK_SAYS(text);
}

unsigned char *pattern(size_t length, uint64_t seed)
{
    uint64_t *words = malloc(length + sizeof *words);
    CHECK(words);
    for (size_t at = 0; at <= length / sizeof *words; at++)
        words[at] = hash_combine(seed, at);
    return (unsigned char *)words;
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

void nap(void)
{
    usleep(1000);
}
