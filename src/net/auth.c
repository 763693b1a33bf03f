#include "net/auth.h"

#include <munge.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/text.h"

struct seal {
    EVP_MD_CTX *digest;
    bool failed;
};

void seal_free(struct seal *seal)
{
    EVP_MD_CTX_free(seal->digest);
    free(seal);
}

void seal_add(struct seal *seal, const void *bytes, size_t length)
{
    seal->failed = seal->failed || !EVP_DigestUpdate(seal->digest, bytes, length);
}

void seal_add_status(struct seal *seal, int status)
{
    char text[16];
    snprintf(text, sizeof(text), "%03d", status);
    seal_add(seal, text, strlen(text));
}

static struct seal *begin(const char *const parts[], struct error *err)
{
    AUTO(seal) seal = calloc(1, sizeof(*seal));
    if (!seal || !(seal->digest = EVP_MD_CTX_new()) ||
        !EVP_DigestInit_ex(seal->digest, EVP_sha256(), NULL)) {
        error_memory(err);
        return NULL;
    }
    for (; *parts; parts++)
        seal_add(seal, *parts, strlen(*parts) + 1);
    return TAKE(seal);
}

struct seal *seal_request(const char *audience, const char *method, const char *target,
                          struct error *err)
{
    return begin((const char *[]){"millrace request", audience, method, target, NULL}, err);
}

struct seal *seal_response(const char *request_credential, struct error *err)
{
    return begin((const char *[]){"millrace response", request_credential, NULL}, err);
}

static munge_ctx_t open_context(const char *socket)
{
    munge_ctx_t context = munge_ctx_create();
    if (context && socket)
        munge_ctx_set(context, MUNGE_OPT_SOCKET, socket);
    return context;
}

static const char *describe(munge_ctx_t context, munge_err_t code)
{
    const char *detail = context ? munge_ctx_strerror(context) : NULL;
    return detail ? detail : munge_strerror(code);
}

char *seal_sign(struct seal *seal, const char *munge_socket, struct error *err)
{
    struct claim claim;
    AUTO_FREE char *credential = NULL;
    if (seal->failed || !EVP_DigestFinal_ex(seal->digest, claim.digest, NULL)) {
        error_memory(err);
        return NULL;
    }
    munge_ctx_t context = open_context(munge_socket);
    munge_err_t code = munge_encode(&credential, context, claim.digest, sizeof(claim.digest));
    if (code != EMUNGE_SUCCESS)
        error_set(err, ECOMM, "MUNGE: %s", describe(context, code));
    munge_ctx_destroy(context);
    return code == EMUNGE_SUCCESS ? text_format(err, AUTH_SCHEME "%s", credential) : NULL;
}

static int decode(const char *credential, const char *munge_socket, uid_t *uid, void *bytes,
                  size_t expected, struct error *err)
{
    AUTO_FREE void *payload = NULL;
    int length = 0;
    munge_ctx_t context = open_context(munge_socket);
    munge_err_t code = munge_decode(credential, context, &payload, &length, uid, NULL);
    if (code != EMUNGE_SUCCESS)
        error_set(err, EACCES, "MUNGE: %s", describe(context, code));
    munge_ctx_destroy(context);
    if (code != EMUNGE_SUCCESS)
        return -1;
    if ((size_t)length != expected)
        return error_set(err, EACCES, "its credential was not made for millrace");
    memcpy(bytes, payload, expected);
    return 0;
}

int claim_read(const char *header, const char *munge_socket, struct claim *claim, struct error *err)
{
    if (!header || !text_starts_with(header, AUTH_SCHEME))
        return error_set(err, EACCES, "it has no MUNGE credential");
    return decode(header + strlen(AUTH_SCHEME), munge_socket, &claim->uid, claim->digest,
                  sizeof(claim->digest), err);
}

bool seal_matches(struct seal *seal, const struct claim *claim)
{
    unsigned char digest[sizeof(claim->digest)];
    return !seal->failed && EVP_DigestFinal_ex(seal->digest, digest, NULL) &&
           memcmp(digest, claim->digest, sizeof(digest)) == 0;
}

char *secret_wrap(const void *secret, size_t length, const char *munge_socket, struct error *err)
{
    char *credential = NULL;
    munge_ctx_t context = open_context(munge_socket);
    munge_err_t code =
        context ? munge_ctx_set(context, MUNGE_OPT_UID_RESTRICTION, (uid_t)0) : EMUNGE_NO_MEMORY;
    /* A site's default may be no cipher at all. */
    if (code == EMUNGE_SUCCESS)
        code = munge_ctx_set(context, MUNGE_OPT_CIPHER_TYPE, MUNGE_CIPHER_AES128);
    if (code == EMUNGE_SUCCESS)
        code = munge_encode(&credential, context, secret, (int)length);
    if (code != EMUNGE_SUCCESS)
        error_set(err, ECOMM, "MUNGE: %s", describe(context, code));
    munge_ctx_destroy(context);
    return credential;
}

int secret_unwrap(const char *wrapped, const char *munge_socket, void *secret, size_t length,
                  struct error *err)
{
    uid_t sender;
    return decode(wrapped, munge_socket, &sender, secret, length, err);
}
