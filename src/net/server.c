/* Takes a request in, learns who sent it, and runs its route. */
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"
#include "base/units.h"
#include "net/auth.h"
#include "net/listen.h"
#include "net/server_state.h"

enum { IDLE_SECONDS = 30 };

/* One request, over the several calls in which libmicrohttpd delivers it. */
struct arrival {
    char *target;
    bool has_begun;
    struct claim claim;
    struct buffer body;
};

/* Cuts `path` up in place if it matches, so that the parts are strings. */
static bool matches(const char *pattern, char *path, struct call *call)
{
    char *ends[COUNT_OF(call->parts)];
    size_t count = 0;
    for (; *pattern; pattern++) {
        size_t length = *pattern == '*' ? strcspn(path, "/") : *pattern == *path;
        if (length == 0)
            return false;
        if (*pattern == '*') {
            call->parts[count] = path;
            ends[count++] = path + length;
        }
        path += length;
    }
    if (*path)
        return false;
    while (count > 0)
        *ends[--count] = '\0';
    return true;
}

static const struct route *find_route(const struct route *route, const char *method, char *path,
                                      struct call *call)
{
    for (; route->method; route++)
        if (strcmp(route->method, method) == 0 && matches(route->path, path, call))
            return route;
    return NULL;
}

static bool is_privileged(const struct server_options *options, uid_t uid)
{
    return uid == 0 || uid == options->trusted || uid == geteuid();
}

static int authorise(const struct route *route, struct call *call, struct error *err)
{
    const struct server_options *options = &call->server->options;
    if (options->vouch && route->access == ANYBODY)
        return 0;
    if (options->vouch && options->vouch(options->context, route, call, err) < 0)
        return -1;
    if (options->vouch && strcmp(route->method, "GET") != 0)
        return error_set(err, EACCES, "a token is good only for looking; use the command line");
    call->is_privileged = is_privileged(options, call->uid);
    if (route->access == PRIVILEGED && !call->is_privileged)
        return error_set(err, EACCES, "only root and SlurmUser may do that, not uid %u", call->uid);
    if (route->access == ROOT_ONLY && call->uid != 0)
        return error_set(err, EACCES, "only a node's daemon may do that, not uid %u", call->uid);
    return 0;
}

static int dispatch(struct call *call, const char *method, char *path, const struct buffer *body,
                    struct error *err)
{
    const struct server_options *options = &call->server->options;
    const struct service only[] = {{options->routes, options->context}, {0}};
    const struct service *service =
        options->admit ? options->admit(options->context, call, err) : only;
    const struct route *route = NULL;
    if (!service)
        return -1;
    while (service->routes && !(route = find_route(service->routes, method, path, call)))
        service++;
    if (!route)
        return error_set(err, ENOENT, "there is no route %s %s", method, path);
    if (authorise(route, call, err) < 0)
        return -1;
    json_auto_t *parsed = body->length > 0 ? json_parse(body, err) : NULL;
    if (body->length > 0 && !parsed)
        return -1;
    call->body = parsed;
    int result = route->handle(service->context, call, err);
    struct error ignored;
    call->is_dropped = options->admit && !options->admit(options->context, call, &ignored);
    if (result < 0) {
        /* That status says that nothing was done. */
        err->code = err->code == EHOSTDOWN ? EIO : err->code;
        return -1;
    }
    return call->reply || call->reply_type || call->reply_file >= 0 || call->is_upgraded
               ? 0
               : error_memory(err);
}

static int find_peer(int fd, uid_t *uid, struct error *err)
{
    struct ucred peer;
    socklen_t length = sizeof(peer);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0)
        return error_sys(err, "cannot tell who is calling");
    *uid = peer.uid;
    return 0;
}

static int identify(const struct call *call, struct claim *claim, struct error *err)
{
    const struct server_options *options = &call->server->options;
    claim->uid = (uid_t)-1;
    if (options->vouch)
        return 0;
    if (!options->socket)
        return claim_read(call_header(call, AUTH_REQUEST_HEADER), options->munge_socket, claim,
                          err);
    return find_peer(call_socket(call), &claim->uid, err);
}

static int check_binding(const struct server_options *options, const char *method,
                         const struct arrival *arrival, struct error *err)
{
    if (options->socket || options->vouch)
        return 0;
    AUTO(seal) seal = seal_request(options->audience, method, arrival->target, err);
    if (!seal)
        return -1;
    seal_add(seal, arrival->body.data, arrival->body.length);
    if (!seal_matches(seal, &arrival->claim))
        return error_set(err, EACCES, AUTH_MISDIRECTED " %s", options->audience);
    return 0;
}

static int64_t longest_body(const struct call *call)
{
    return call->server->options.vouch ? 0 : LIMIT_REQUEST_BYTES;
}

/* Strangers and oversized requests are turned away before their bodies are read. */
static mhd_result begin(struct call *call, struct arrival *arrival)
{
    struct error err;
    int64_t length;
    const char *declared = call_header(call, MHD_HTTP_HEADER_CONTENT_LENGTH);
    arrival->has_begun = true;
    if (identify(call, &arrival->claim, &err) < 0) {
        error_wrap(&err, "the request is refused");
        return reply_refuse(call, MHD_HTTP_UNAUTHORIZED, &err);
    }
    if (declared && !text_to_number(declared, longest_body(call), &length)) {
        error_set(&err, E2BIG, "a request may be at most %s", units_size(longest_body(call)).text);
        return reply_refuse(call, 413, &err);
    }
    return MHD_YES;
}

static int status_for(int code)
{
    switch (code) {
    case ENOENT:
        return MHD_HTTP_NOT_FOUND;
    case EACCES:
        return MHD_HTTP_FORBIDDEN;
    case EKEYREJECTED:
        return MHD_HTTP_UNAUTHORIZED;
    case ESTALE:
        return MHD_HTTP_CONFLICT;
    case EINVAL:
    case E2BIG:
        return MHD_HTTP_BAD_REQUEST;
    case EHOSTDOWN:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

static mhd_result answer(void *server, struct MHD_Connection *connection, const char *url,
                         const char *method, const char *version, const char *upload,
                         size_t *upload_size, void **state)
{
    struct arrival *arrival = *state;
    struct call call = {.reply_file = -1, .connection = connection, .server = server};
    struct error err;
    if (!arrival)
        return MHD_NO;
    if (!arrival->has_begun)
        return begin(&call, arrival);
    if (*upload_size > 0) {
        buffer_add(&arrival->body, upload, *upload_size);
        *upload_size = 0;
        return arrival->body.failed || arrival->body.length > (size_t)longest_body(&call) ? MHD_NO
                                                                                          : MHD_YES;
    }
    if (check_binding(&call.server->options, method, arrival, &err) < 0) {
        error_wrap(&err, "the request is refused");
        return reply_refuse(&call, MHD_HTTP_UNAUTHORIZED, &err);
    }
    call.uid = arrival->claim.uid;
    AUTO_FREE char *path = text_format(&err, "%s", url);
    int result = path ? dispatch(&call, method, path, &arrival->body, &err) : -1;
    if (call.is_upgraded || call.is_dropped) {
        reply_drop(&call);
        return MHD_NO;
    }
    return result < 0 ? reply_refuse(&call, status_for(err.code), &err)
                      : reply_send(&call, MHD_HTTP_OK);
}

/* Only this callback sees the target as it was sent, which is what the credential covers. */
static void *arrive(void *unused, const char *target, struct MHD_Connection *connection)
{
    AUTO_FREE struct arrival *arrival = calloc(1, sizeof(*arrival));
    return arrival && target && (arrival->target = strdup(target)) ? TAKE(arrival) : NULL;
}

static void depart(void *unused, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode reason)
{
    AUTO_FREE struct arrival *arrival = TAKE(*state);
    if (arrival) {
        free(arrival->target);
        buffer_free(&arrival->body);
    }
}

/* Any user may connect to the socket, and must not be able to shut Slurm's hooks out. */
static void ration(void *context, struct MHD_Connection *connection, void **is_counted,
                   enum MHD_ConnectionNotificationCode event)
{
    struct server *server = context;
    uid_t uid;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED)
        server->user_connections -= *is_counted != NULL;
    if (event != MHD_CONNECTION_NOTIFY_STARTED || !server->options.socket)
        return;
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (find_peer(fd, &uid, &(struct error){0}) == 0 && is_privileged(&server->options, uid))
        return;
    *is_counted = server;
    if (++server->user_connections > LIMIT_USER_CONNECTIONS)
        shutdown(fd, SHUT_RDWR);
}

static struct MHD_Daemon *start_daemon(struct server *server, int fd)
{
    const struct server_options *options = &server->options;
    struct MHD_OptionItem tls[] = {{MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)options->certificate},
                                   {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)options->key},
                                   {MHD_OPTION_END, 0, NULL}};
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    return MHD_start_daemon(
        flags | (options->certificate ? MHD_USE_TLS : 0), 0, NULL, NULL, answer, server,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)LIMIT_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_URI_LOG_CALLBACK, arrive,
        NULL, MHD_OPTION_NOTIFY_COMPLETED, depart, NULL, MHD_OPTION_NOTIFY_CONNECTION, ration,
        server, MHD_OPTION_ARRAY, options->certificate ? tls : &tls[2], MHD_OPTION_END);
}

struct server *server_start(const struct server_options *options, struct error *err)
{
    AUTO_FD int fd = options->socket ? listen_unix(options->socket, err)
                                     : listen_tcp(options->address, options->port, err);
    if (fd < 0)
        return NULL;
    AUTO_FREE struct server *server = calloc(1, sizeof(*server));
    if (server) {
        server->options = *options;
        server->daemon = start_daemon(server, fd);
    }
    if (!server || !server->daemon) {
        error_set(err, EIO, "cannot start the HTTP server%s",
                  options->certificate ? "; are its certificate and key a pair, in PEM?" : "");
        return NULL;
    }
    take_fd(&fd);
    return TAKE(server);
}

void server_stop(struct server *server)
{
    server->is_stopping = true;
    MHD_stop_daemon(server->daemon);
    if (server->options.socket)
        unlink(server->options.socket);
    free(server);
}
