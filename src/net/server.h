/* An HTTP server for JSON routes. A caller is known on a Unix socket by its peer's credentials, and
 * over TCP by MUNGE or, on a port for browsers, by a bearer token. Each connection has a thread, so
 * a route may wait. */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"
#include "base/json.h"
#include "net/client.h"
#include "net/line.h"

struct call {
    uid_t uid;
    bool is_privileged;   /* root, the server's own user, or the trusted one */
    const char *parts[2]; /* what the route's '*'s matched */
    const json_t *body;   /* NULL if there is none */

    /* A route sets one of these, and the server releases it. */
    json_t *reply;
    int reply_file;
    const char *reply_type; /* a media type, for `reply_text` */
    struct buffer reply_text;

    bool is_upgraded;
    bool is_dropped;
    struct MHD_Connection *connection;
    const struct server *server;
};

/* A query parameter, or NULL. */
const char *call_query(const struct call *call, const char *name);
/* Leaves *number as it is if the parameter is missing. */
int call_number(const struct call *call, const char *name, int64_t most, int64_t *number,
                struct error *err);
/* The same, of a part of the path. */
int call_text_number(const char *text, const char *name, int64_t most, int64_t *number,
                     struct error *err);
/* The request's bearer token, or "". */
const char *call_bearer(const struct call *call);
/* Whose things the caller may see: a uid, or -1 for everybody's. */
int64_t call_viewer(const struct call *call);
/* A route that waits must give up when this is false: the caller has gone, or the server is
 * stopping. */
bool call_may_wait(const struct call *call);
struct patience call_patience(const struct call *call);

/* Accepts what dial() has asked for. The route then sets no reply, and closes the line. */
struct line *call_upgrade(struct call *call, struct error *err);

/* ANYBODY differs from ANY_USER only on a port for browsers, where it needs no token. */
enum route_access { ANY_USER, PRIVILEGED, ROOT_ONLY, ANYBODY };

/* A route's error becomes the status: ENOENT 404, EACCES 403, EKEYREJECTED 401, ESTALE 409, EINVAL
 * and E2BIG 400, and else 500. */
struct route {
    const char *method;
    const char *path; /* a '*' stands for one part */
    enum route_access access;
    int (*handle)(void *context, struct call *call, struct error *err);
};

struct service {
    const struct route *routes; /* ended by {0} */
    void *context;
};

struct server_options {
    const char *socket; /* a Unix socket; or if NULL, these three */
    const char *address;
    int port;
    const char *audience;
    const char *munge_socket;
    uid_t trusted;
    const struct route *routes; /* ended by {0} */
    void *context;
    /* If this is set, it gives the routes instead, ended by {0}, or refuses the call with
     * EHOSTDOWN, which is status 503. It is asked again afterwards, and if it refuses then the
     * caller gets no answer. */
    const struct service *(*admit)(void *context, const struct call *call, struct error *err);
    /* If this is set, the port is for browsers. It says whose token the call bears, or fails with
     * EKEYREJECTED. A token is good only for GET, and no request there has a body. */
    int (*vouch)(void *context, const struct route *route, struct call *call, struct error *err);
    const char *certificate; /* PEM text, for TLS on that port; or NULL */
    const char *key;
};

struct server;

/* What the options point to must outlive the server. */
struct server *server_start(const struct server_options *options, struct error *err);
void server_stop(struct server *server);
DEFINE_AUTO(server, server_stop)
