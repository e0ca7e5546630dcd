/* Proof that both ends of a connection know the token, which itself never crosses it. */
#ifndef RANKLAB_TOKEN_H
#define RANKLAB_TOKEN_H

#include "wire.h"

struct token {
    bool required;
    unsigned char key[SECRET_SIZE]; /* derived from the text, which is not kept */
};

/* What a proof is bound to. Each end supplies a nonce, so that none can be replayed. */
struct handshake {
    struct control greeting;
    unsigned char challenge[SECRET_SIZE];
};

/* A NULL or empty `text` requires nothing. False if the cryptography cannot start. */
bool token_init(struct token *token, const char *text);
void token_forget(struct token *token);

/* Fills in the secret of `control`, a proof or a welcome. */
void token_prove(const struct token *token, const struct handshake *handshake,
                 struct control *control);
bool token_verify(const struct token *token, const struct handshake *handshake,
                  const struct control *control);

/* Fills `bytes` from the kernel's generator. Returns 0 or an errno value. */
int random_fill(void *bytes, size_t length);

#endif
