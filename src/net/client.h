/* Calls a millraced. Safe to use from several threads. */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"
#include "base/json.h"

struct endpoint {
    const char *socket; /* a Unix socket; or if NULL, these three */
    const char *host;
    int port;
    const char *audience; /* who is meant: "manager", or a node's short host name */
    const char *munge_socket;
    uid_t trusted; /* who, besides root and the caller, may answer */
};

struct client_request {
    const char *method;
    const char *target;
    const json_t *body; /* may be NULL */
    int64_t timeout_ms;
};

/* Returns the response's body. Fails with ECONNREFUSED if the request was never sent, with
 * ECONNRESET or ETIMEDOUT if no answer came, and with ENOENT, EACCES, EINVAL or EIO, and the
 * server's text, if it was a refusal, or EHOSTDOWN if that was a standby's. */
json_t *client_call(const struct endpoint *endpoint, const struct client_request *request,
                    struct error *err);

/* Tells a call that waits whether there is still a point. */
struct patience {
    bool (*holds)(const void *context);
    const void *context;
};

/* Like client_call(), but asks `patience` about once a second, and fails with ECANCELED. */
json_t *client_call_while(const struct endpoint *endpoint, const struct client_request *request,
                          const struct patience *patience, struct error *err);

/* Whether the server may just be restarting. */
bool client_may_retry(const struct error *err);

/* Like client_call(), for a body of any size, which is written to `fd`. On failure, that holds
 * rubbish. */
int client_download(const struct endpoint *endpoint, const struct client_request *request, int fd,
                    struct error *err);

/* Several calls at once, on one thread, each in a numbered slot. */
struct calls;

struct calls *calls_create(size_t slots, struct error *err);
/* Drops those that are under way. */
void calls_destroy(struct calls *calls);
DEFINE_AUTO(calls, calls_destroy)

/* Borrows `endpoint`. */
int calls_start(struct calls *calls, size_t number, const struct endpoint *endpoint,
                const struct client_request *request, struct error *err);
/* Waits at most `wait_ms`. Returns the slot of a call that has ended, with what client_call() would
 * give in *reply and `err`; or -1 if none has. */
int calls_next(struct calls *calls, int wait_ms, json_t **reply, struct error *err);
