/* Turns what a route has set into a response, which is signed for a caller that MUNGE knows. */
#include "base/io.h"
#include "net/auth.h"
#include "net/server_state.h"

static int seal_file(struct seal *seal, int fd, uint64_t *size, struct error *err)
{
    char chunk[32 << 10];
    for (ssize_t got; (got = io_read_at(fd, chunk, sizeof(chunk), (off_t)*size)) != 0;
         *size += (uint64_t)got) {
        if (got < 0)
            return error_sys(err, "cannot read the reply");
        seal_add(seal, chunk, (size_t)got);
    }
    return 0;
}

static struct MHD_Response *make_response(struct call *call, struct seal *seal, struct error *err)
{
    if (call->reply_file >= 0) {
        uint64_t size = 0;
        struct MHD_Response *response = seal_file(seal, call->reply_file, &size, err) < 0
                                            ? NULL
                                            : MHD_create_response_from_fd64(size, call->reply_file);
        if (response)
            call->reply_file = -1;
        return response;
    }
    struct buffer *text = &call->reply_text;
    if (!call->reply_type) {
        json_append(text, call->reply);
        buffer_add_text(text, "\n");
    }
    seal_add(seal, text->data, text->length);
    struct MHD_Response *response =
        text->failed
            ? NULL
            : MHD_create_response_from_buffer(text->length, text->data, MHD_RESPMEM_MUST_COPY);
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                                call->reply_type ? call->reply_type : "application/json");
    return response;
}

void reply_drop(struct call *call)
{
    json_decref(TAKE(call->reply));
    close_fd(&call->reply_file);
    buffer_free(&call->reply_text);
    call->reply_type = NULL;
}

static void add_browser_headers(struct MHD_Response *response, int status)
{
    static const char *const headers[][2] = {
        {"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; "
                                    "frame-ancestors 'none'; require-trusted-types-for 'script'"},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "no-referrer"},
        {"Cache-Control", "no-store"},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
}

mhd_result reply_send(struct call *call, int status)
{
    const struct server_options *options = &call->server->options;
    const char *credential = call_header(call, AUTH_REQUEST_HEADER);
    struct error err;
    AUTO(seal) seal = seal_response(credential ? credential : "", &err);
    struct MHD_Response *response = seal ? make_response(call, seal, &err) : NULL;
    reply_drop(call);
    if (!response)
        return MHD_NO;
    if (options->vouch)
        add_browser_headers(response, status);
    seal_add_status(seal, status);
    AUTO_FREE char *signature = options->socket || options->vouch || status == MHD_HTTP_UNAUTHORIZED
                                    ? NULL
                                    : seal_sign(seal, options->munge_socket, &err);
    if (signature)
        MHD_add_response_header(response, AUTH_RESPONSE_HEADER, signature);
    mhd_result result = MHD_queue_response(call->connection, (unsigned)status, response);
    MHD_destroy_response(response);
    return result;
}

mhd_result reply_refuse(struct call *call, int status, const struct error *err)
{
    reply_drop(call);
    call->reply = json_pack("{so}", "error", json_bytes(err->text));
    return reply_send(call, status);
}
