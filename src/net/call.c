/* What a route may ask of its call. */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"
#include "net/auth.h"
#include "net/dial.h"
#include "net/server_state.h"

#define BEARER "Bearer "

const char *call_query(const struct call *call, const char *name)
{
    return MHD_lookup_connection_value(call->connection, MHD_GET_ARGUMENT_KIND, name);
}

int call_socket(const struct call *call)
{
    return MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

bool call_may_wait(const struct call *call)
{
    struct pollfd hang_up = {call_socket(call), POLLRDHUP, 0};
    return !call->server->is_stopping && poll(&hang_up, 1, 0) <= 0;
}

static bool may_wait(const void *call)
{
    return call_may_wait(call);
}

struct patience call_patience(const struct call *call)
{
    return (struct patience){may_wait, call};
}

const char *call_header(const struct call *call, const char *name)
{
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

int call_text_number(const char *text, const char *name, int64_t most, int64_t *number,
                     struct error *err)
{
    return !text || text_to_number(text, most, number)
               ? 0
               : error_set(err, EINVAL, "%s must be a number up to %lld", name, (long long)most);
}

int call_number(const struct call *call, const char *name, int64_t most, int64_t *number,
                struct error *err)
{
    return call_text_number(call_query(call, name), name, most, number, err);
}

const char *call_bearer(const struct call *call)
{
    const char *value = call_header(call, AUTH_REQUEST_HEADER);
    return value && strncasecmp(value, BEARER, strlen(BEARER)) == 0 ? value + strlen(BEARER) : "";
}

int64_t call_viewer(const struct call *call)
{
    return call->is_privileged ? -1 : (int64_t)call->uid;
}

/* The connection has this thread to itself, so the route can take its socket over. */
struct line *call_upgrade(struct call *call, struct error *err)
{
    static const char accepted[] = DIAL_ACCEPTED "Switching Protocols\r\nConnection: Upgrade\r\n"
                                                 "Upgrade: " DIAL_PROTOCOL "\r\n\r\n";
    struct line_key key;
    const char *wanted = call_header(call, MHD_HTTP_HEADER_UPGRADE);
    if (!wanted || strcmp(wanted, DIAL_PROTOCOL) != 0) {
        error_set(err, EINVAL, "this route needs the header Upgrade: " DIAL_PROTOCOL);
        return NULL;
    }
    if (secret_unwrap(json_text_at(call->body, "key"), call->server->options.munge_socket, &key,
                      sizeof(key), err) < 0)
        return NULL;
    call->is_upgraded = true;
    send(call_socket(call), accepted, strlen(accepted), MSG_NOSIGNAL);
    struct line_options options = {true, json_is_true(json_object_get(call->body, "compress")),
                                   &call->server->is_stopping};
    return line_open(call_socket(call), &key, &options, err);
}
