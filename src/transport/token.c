/* Challenge and response with libsodium: HMAC-SHA-256, keyed by the token's SHA-256. */
#include "token.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <sys/random.h>

_Static_assert(crypto_auth_hmacsha256_BYTES == SECRET_SIZE &&
                   crypto_auth_hmacsha256_KEYBYTES == SECRET_SIZE &&
                   crypto_hash_sha256_BYTES == SECRET_SIZE,
               "keys and proofs fill a secret");

bool token_init(struct token *token, const char *text)
{
    token->required = text && *text;
    if (!token->required)
        return true;
    return sodium_init() >= 0 &&
           crypto_hash_sha256(token->key, (const unsigned char *)text, strlen(text)) == 0;
}

void token_forget(struct token *token)
{
    sodium_memzero(token->key, sizeof token->key);
}

/* The proof's own frame is signed too, with the challenge as its secret. It holds the type, so one
 * end's proof is of no use as the other's. */
void token_prove(const struct token *token, const struct handshake *handshake,
                 struct control *control)
{
    unsigned char frames[2][CONTROL_FRAME_SIZE];
    memcpy(control->secret, handshake->challenge, SECRET_SIZE);
    control_encode(&handshake->greeting, frames[0]);
    control_encode(control, frames[1]);
    for (int at = 0; at < 2; at++) /* the length and the version, which later versions raise */
        memset(frames[at] + FRAME_HEADER_SIZE - 4, 0, 8);
    crypto_auth_hmacsha256(control->secret, (const unsigned char *)frames, sizeof frames,
                           token->key);
}

bool token_verify(const struct token *token, const struct handshake *handshake,
                  const struct control *control)
{
    struct control expected = *control;
    token_prove(token, handshake, &expected);
    return sodium_memcmp(expected.secret, control->secret, SECRET_SIZE) == 0;
}

/* Not libsodium's generator, which ends the process when the kernel's fails. */
int random_fill(void *bytes, size_t length)
{
    for (size_t filled = 0; filled < length;) {
        ssize_t count = getrandom((unsigned char *)bytes + filled, length - filled, 0);
        if (count < 0 && errno != EINTR)
            return errno;
        filled += count > 0 ? (size_t)count : 0;
    }
    return 0;
}
