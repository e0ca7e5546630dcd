/* The reference transport as a live peer. REFERENCE_RANK names its driver. */
#include "mesh.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *command[4];
static int output[2];

static void run_reference(void)
{
    dup2(output[1], STDOUT_FILENO);
    const char *program = getenv("REFERENCE_RANK");
    CHECK(program);
    execl(program, program, command[0], command[1], command[2], command[3], NULL);
    CHECK(!"REFERENCE_RANK can be run");
}

/* Starts the reference as `rank` of two, and returns the other rank. */
static ranklab_transport *face(struct actor *reference, const char *rank, const char *words[4])
{
    const char *program = getenv("REFERENCE_RANK");
    if (!program || !*program)
        skip("REFERENCE_RANK is not set");
    mesh_reserve(2);
    setenv("RANK", rank, 1);
    setenv("WORLD_SIZE", "2", 1);
    setenv("RANKLAB_PEERS", mesh.peers, 1);
    memcpy(command, words, sizeof command);
    CHECK(pipe(output) == 0);
    *reference = actor_prepare(run_reference);
    actor_start(reference);
    close(output[1]);
    return mesh_open(rank[0] == '0');
}

static void finish(const struct actor *reference, const char *printed)
{
    char text[32] = "";
    CHECK(actor_wait(reference) == 0 && read(output[0], text, sizeof text - 1) >= 0);
    CHECK(strcmp(text, printed) == 0);
    close(output[0]);
    mesh_close();
}

static void the_reference_echoes_us_and_its_exit_is_no_death(void)
{
    const size_t lengths[] = {0, 5, 70000, 8 << 20};
    struct actor reference;
    ranklab_transport *me =
        face(&reference, "1", (const char *[]){"echo", "0", "18446744073709551615", "4"});
    unsigned char *bytes = pattern(8 << 20, 1);
    for (int at = 0; at < 4; at++)
        CHECK_OK(ranklab_send(me, 1, UINT64_MAX, bytes, lengths[at], &error));
    for (int at = 0; at < 4; at++)
        EXPECT_BYTES(me, 1, UINT64_MAX, bytes, lengths[at]);
    await_explanation(me, 1, "rank 1 has closed");
    free(bytes);
    finish(&reference, "");
}

static void the_reference_leads_a_ring_through_us(void)
{
    struct actor reference;
    ranklab_transport *me = face(&reference, "0", (const char *[]){"ring", "50", NULL, NULL});
    for (int count = 0; count < 100; count += 2) {
        char text[16];
        (void)sprintf(text, "%d", count);
        EXPECT(me, 0, 1, text);
        (void)sprintf(text, "%d", count + 1);
        SEND(me, 0, 1, text);
    }
    finish(&reference, "100\n");
}

RUN_TESTS(TEST(the_reference_echoes_us_and_its_exit_is_no_death),
          TEST(the_reference_leads_a_ring_through_us))
