/* MUNGE credentials that are bound to one request or one response.
 *
 * A credential's payload is a SHA-256 digest. For a request it covers the intended receiver, the
 * method, the target and the body, so a captured one is good for nothing else, and MUNGE refuses
 * it a second time. For a response it covers the request's credential, the status and the body. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/cleanup.h"

#define AUTH_REQUEST_HEADER "Authorization"
#define AUTH_RESPONSE_HEADER "Authentication-Info"
#define AUTH_SCHEME "Munge "
/* A refusal that the server's name follows. Other hosts, of any release, know it by these words. */
#define AUTH_MISDIRECTED "its credential was made for another request, or not for"

/* Collects what a credential covers. */
struct seal;

struct seal *seal_request(const char *audience, const char *method, const char *target,
                          struct error *err);
struct seal *seal_response(const char *request_credential, struct error *err);
void seal_free(struct seal *seal);
DEFINE_AUTO(seal, seal_free)

void seal_add(struct seal *seal, const void *bytes, size_t length);
void seal_add_status(struct seal *seal, int status);

/* `munge_socket` may be NULL. Returns a header's value, for the caller to free. */
char *seal_sign(struct seal *seal, const char *munge_socket, struct error *err);

/* What a header's credential says. */
struct claim {
    uid_t uid;
    unsigned char digest[32];
};

/* Fails with EACCES, and the reason, if the header is missing, forged, expired or replayed. */
int claim_read(const char *header, const char *munge_socket, struct claim *claim,
               struct error *err);
bool seal_matches(struct seal *seal, const struct claim *claim);

/* Encrypts a secret so that only root, on a machine with the same MUNGE key, can read it, once. */
char *secret_wrap(const void *secret, size_t length, const char *munge_socket, struct error *err);
int secret_unwrap(const char *wrapped, const char *munge_socket, void *secret, size_t length,
                  struct error *err);
