/* Who may connect when there is a token. */
#include "mesh.h"
#include "transport/token.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define TOKEN "correct horse"

static ranklab_transport *open_with_token(int rank, const char *token)
{
    ranklab_tcp_options options = mesh_options(rank);
    options.token = token;
    return mesh_open_with(options);
}

static void ranks_that_share_a_token_talk(void)
{
    const char *pairs[][2] = {{"", NULL}, {TOKEN, NULL}};
    for (int at = 0; at < 2; at++) {
        mesh_reserve(2);
        open_with_token(0, pairs[at][0]);
        open_with_token(1, pairs[at][1]);
        for (int rank = 0; rank < 2; rank++) {
            SEND(mesh.ranks[rank], !rank, 1, "hello");
            EXPECT(mesh.ranks[!rank], rank, 1, "hello");
        }
        mesh_close();
        setenv("RANKLAB_TOKEN", TOKEN, 1);
    }
}

static void any_other_pairing_is_refused(void)
{
    const char *cases[][3] = {{TOKEN, "wrong horse", "tokens differ"},
                              {"", TOKEN, "has a token"},
                              {TOKEN, "", "requires"}};
    for (int at = 0; at < 3; at++) {
        mesh_reserve(2);
        ranklab_transport *guard = open_with_token(0, cases[at][0]);
        ranklab_transport *caller = open_with_token(1, cases[at][1]);
        ranklab_status status = ranklab_send(caller, 0, 1, "let me in", 9, &error);
        CHECK_FAILS(status ? status : receive(caller, 0, 1, PATIENCE), RANKLAB_IO);
        CHECK_SAYS(cases[at][2]);
        CHECK(!memmem(&error, sizeof error, "horse", 5));
        ranklab_message *message = NULL;
        CHECK_FAILS(ranklab_recv_any(guard, NULL, NULL, 0, &message, &error), RANKLAB_RECV_TIMEOUT);
        CHECK_SAYS("does not share its token");
        mesh_close();
    }
}

static void a_failed_dial_recalls_the_peer_that_was_refused(void)
{
    mesh_reserve(2);
    ranklab_tcp_options options = mesh_options(0);
    options.token = TOKEN;
    options.connect_timeout = 0.01;
    ranklab_transport *guard = mesh_open_with(options);
    CHECK_FAILS(ranklab_send(open_with_token(1, "wrong"), 0, 1, "", 0, &error), RANKLAB_IO);
    mesh_release(1);
    CHECK_FAILS(ranklab_send(guard, 1, 1, "", 0, &error), RANKLAB_IO);
    CHECK_SAYS("last from rank 1, which does not share its token");
    mesh_close();
}

static void write_control(int fd, struct control control)
{
    unsigned char frame[CONTROL_FRAME_SIZE];
    control_encode(&control, frame);
    raw_write(fd, frame, sizeof frame);
}

static struct control read_control(int fd)
{
    unsigned char frame[CONTROL_FRAME_SIZE];
    struct control control;
    raw_read(fd, frame, sizeof frame);
    CHECK(!memmem(frame, sizeof frame, "horse", 5));
    CHECK(control_decode(frame_header_decode(frame), frame + FRAME_HEADER_SIZE, &control));
    return control;
}

static const struct control greeting = {CONTROL_GREETING, GREETING_HAS_TOKEN, 1, 2, 0, 99, "nonce"};

/* Written from docs/wire-format.md, not with the library's code, so that it pins the proof. */
static struct control prove_as_documented(struct control challenge)
{
    struct control proof = {CONTROL_PROOF, 0, 1, 2, 0, 99, ""};
    unsigned char key[32];
    unsigned char text[152];
    memcpy(proof.secret, challenge.secret, 32);
    control_encode(&greeting, text);
    control_encode(&proof, text + 76);
    memset(text + 12, 0, 8);
    memset(text + 76 + 12, 0, 8);
    crypto_hash_sha256(key, (const unsigned char *)TOKEN, strlen(TOKEN));
    crypto_auth_hmacsha256(proof.secret, text, sizeof text, key);
    return proof;
}

static void a_proof_is_good_for_one_connection(void)
{
    mesh_reserve(2);
    ranklab_transport *guard = open_with_token(0, TOKEN);
    int honest = raw_connect(0);
    write_control(honest, greeting);
    struct control proof = prove_as_documented(read_control(honest));
    write_control(honest, proof);
    CHECK(read_control(honest).type == CONTROL_WELCOME);

    int replay = raw_connect(0);
    write_control(replay, greeting);
    CHECK(read_control(replay).type == CONTROL_CHALLENGE);
    write_control(replay, proof);
    CHECK(read_control(replay).detail == REFUSAL_TOKEN_WRONG);
    raw_await_close(replay);

    for (int greets = 0; greets <= 1; greets++) { /* data in place of a proof */
        int fd = raw_connect(0);
        if (greets)
            write_control(fd, greeting);
        raw_frame(fd, 1, 1, 8, "unproved");
        raw_await_close(fd);
    }
    raw_frame(honest, 1, 1, 6, "proved");
    EXPECT(guard, 1, 1, "proved");
    close(honest);
    mesh_close();
}

static void a_listener_that_cannot_prove_it_gets_no_message(void)
{
    bool ready = true;
    mesh_reserve(2);
    int listener = raw_listen(0);
    ranklab_transport *caller = open_with_token(1, TOKEN);
    CHECK_OK(transport_prepare_send(caller, 0, 0, &ready, &error));
    int fd = accept(listener, NULL, NULL);
    CHECK(!ready && read_control(fd).type == CONTROL_GREETING);
    write_control(fd, (struct control){.type = CONTROL_CHALLENGE});
    struct control reflected = read_control(fd);
    reflected.type = CONTROL_WELCOME;
    write_control(fd, reflected);
    CHECK_FAILS(ranklab_send(caller, 0, 1, "private", 7, &error), RANKLAB_IO);
    CHECK_SAYS("could not prove");
    CHECK(read(fd, &ready, 1) <= 0);
    close(fd);
    close(listener);
    mesh_close();
}

RUN_TESTS(TEST(ranks_that_share_a_token_talk), TEST(any_other_pairing_is_refused),
          TEST(a_failed_dial_recalls_the_peer_that_was_refused),
          TEST(a_proof_is_good_for_one_connection),
          TEST(a_listener_that_cannot_prove_it_gets_no_message))
