#include "cache/uplink.h"

#include <string.h>

#include "base/host.h"
#include "cache/peer.h"
#include "net/auth.h"

void uplink_close(struct uplink *uplink)
{
    cleanup_line(&uplink->line);
    uplink->line = NULL;
}

json_t *uplink_request(const struct uplink *uplink, const char *verb, json_t *arguments)
{
    json_t *request = json_pack("{ss ss?}", "do", verb, "key", uplink->job->twin);
    if (arguments)
        json_object_update_new(request, arguments);
    return request;
}

static int connect_line(struct uplink *uplink, struct error *err)
{
    const char *host = uplink->config->gateway.host;
    struct host audience = host_shorten(host);
    struct endpoint endpoint = peer_endpoint(uplink->config, host, &audience);
    struct line_options options = {.compresses = true, .cancelled = uplink->cancelled};
    if (!uplink->line && !(uplink->line = dial(&endpoint, PEER_LINE_ROUTE, &options, err))) {
        if (strstr(err->text, AUTH_MISDIRECTED))
            error_wrap(err, "gateway { host } must be that machine's own host name");
        err->code = err->code == ECANCELED ? ECANCELED : ECONNREFUSED;
        return -1;
    }
    return 0;
}

json_t *uplink_call(struct uplink *uplink, const char *verb, json_t *arguments,
                    const struct buffer *block, struct error *err)
{
    json_auto_t *request = uplink_request(uplink, verb, arguments);
    if (!uplink->config->gateway.host) {
        error_set(err, EINVAL, "this node's configuration has no block 'gateway'");
        return NULL;
    }
    json_t *reply = connect_line(uplink, err) < 0 || line_send(uplink->line, request, err) < 0 ||
                            (block && line_write_block(uplink->line, block, err) < 0)
                        ? NULL
                        : line_receive(uplink->line, err);
    if (!reply) {
        uplink_close(uplink);
        error_wrap(err, "the gateway %s", uplink->config->gateway.host);
    }
    return reply;
}
