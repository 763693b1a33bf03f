/* An HTTP server for JSON routes. Every request is authenticated: on a Unix socket by its peer's
 * credentials, over TCP by MUNGE. Each connection has a thread, so a route may wait. */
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

    bool is_upgraded;
    bool is_dropped;
    struct MHD_Connection *connection;
    const struct server *server;
};

/* A query parameter, or NULL. */
const char *call_query(const struct call *call, const char *name);
/* A route that waits must give up when this is false: the caller has gone, or the server is
 * stopping. */
bool call_may_wait(const struct call *call);
struct patience call_patience(const struct call *call);

/* Accepts what dial() has asked for. The route then sets no reply, and closes the line. */
struct line *call_upgrade(struct call *call, struct error *err);

enum route_access { ANY_USER, PRIVILEGED, ROOT_ONLY };

/* A route's error becomes the status: ENOENT 404, EACCES 403, EINVAL 400, and else 500. */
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
};

struct server;

/* What the options point to must outlive the server. */
struct server *server_start(const struct server_options *options, struct error *err);
void server_stop(struct server *server);
DEFINE_AUTO(server, server_stop)
