#include "net/client.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "net/auth.h"
#include "net/http.h"

enum { CONNECT_TIMEOUT_MS = 5000, KEEPALIVE_SECONDS = 15 };

struct exchange {
    CURL *curl;
    struct curl_slist *headers;
    struct buffer request;
    int sink; /* or -1 for `response` */
    struct buffer response;
    const struct patience *patience;
    struct seal *seal;
    char *signature;
    char problem[CURL_ERROR_SIZE];
};

static void exchange_free(struct exchange *exchange)
{
    if (exchange->curl) {
        libcurl->easy_cleanup(exchange->curl);
        libcurl->slist_free_all(exchange->headers);
    }
    buffer_free(&exchange->request);
    buffer_free(&exchange->response);
    cleanup_seal(&exchange->seal);
    free(exchange->signature);
}

#define AUTO_EXCHANGE __attribute__((cleanup(exchange_free))) struct exchange

static int loses_patience(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                          curl_off_t sent)
{
    const struct patience *patience = context;
    return !patience->holds(patience->context);
}

static size_t take_body(char *bytes, size_t size, size_t length, void *context)
{
    struct exchange *exchange = context;
    if (exchange->seal)
        seal_add(exchange->seal, bytes, length);
    if (exchange->sink >= 0 && http_status_of(exchange->curl) == 200)
        return io_write(exchange->sink, bytes, length) < 0 ? 0 : length;
    buffer_add(&exchange->response, bytes, length);
    return exchange->response.failed || exchange->response.length > LIMIT_MESSAGE_BYTES ? 0
                                                                                        : length;
}

static size_t take_header(char *line, size_t size, size_t length, void *context)
{
    static const char name[] = AUTH_RESPONSE_HEADER ": ";
    struct exchange *exchange = context;
    size_t end = length;
    while (end > 0 && (line[end - 1] == '\r' || line[end - 1] == '\n'))
        end--;
    if (!exchange->signature && end > strlen(name) && strncasecmp(line, name, strlen(name)) == 0)
        exchange->signature = strndup(line + strlen(name), end - strlen(name));
    return length;
}

static int add_header(struct exchange *exchange, const char *line, struct error *err)
{
    struct curl_slist *longer = line ? libcurl->slist_append(exchange->headers, line) : NULL;
    if (!longer)
        return error_memory(err);
    exchange->headers = longer;
    return 0;
}

static int sign(struct exchange *exchange, const struct endpoint *endpoint,
                const struct client_request *request, struct error *err)
{
    AUTO(seal) seal = seal_request(endpoint->audience, request->method, request->target, err);
    if (!seal)
        return -1;
    seal_add(seal, exchange->request.data, exchange->request.length);
    AUTO_FREE char *credential = seal_sign(seal, endpoint->munge_socket, err);
    if (!credential || !(exchange->seal = seal_response(credential, err)))
        return -1;
    AUTO_FREE char *line = text_format(err, AUTH_REQUEST_HEADER ": %s", credential);
    return add_header(exchange, line, err);
}

static bool is_trusted(const struct endpoint *endpoint, uid_t uid)
{
    return uid == 0 || uid == endpoint->trusted || uid == geteuid();
}

/* While a daemon is down, any user could listen on its port. */
static int verify(struct exchange *exchange, const struct endpoint *endpoint, struct error *err)
{
    struct claim claim;
    if (endpoint->socket)
        return 0;
    seal_add_status(exchange->seal, http_status_of(exchange->curl));
    if (claim_read(exchange->signature, endpoint->munge_socket, &claim, err) < 0)
        return error_wrap(err, "the answer cannot be trusted");
    if (!is_trusted(endpoint, claim.uid) || !seal_matches(exchange->seal, &claim))
        return error_set(err, EACCES, "the answer is not from millraced, but from uid %u",
                         claim.uid);
    return 0;
}

static int prepare(struct exchange *exchange, const struct endpoint *endpoint,
                   const struct client_request *request, struct error *err)
{
    const char *host = endpoint->socket ? "localhost" : endpoint->host;
    bool is_ipv6 = strchr(host, ':');
    AUTO_FREE char *url =
        text_format(err, "http://%s%s%s:%d%s", is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "",
                    endpoint->socket ? 80 : endpoint->port, request->target);
    if (request->body)
        json_append(&exchange->request, request->body);
    if (!url || exchange->request.failed || !(exchange->curl = libcurl->easy_init()))
        return error_memory(err);
    if (add_header(exchange, "Content-Type: application/json", err) < 0 ||
        add_header(exchange, "Expect:", err) < 0 ||
        (!endpoint->socket && sign(exchange, endpoint, request, err) < 0))
        return -1;

    CURL *curl = exchange->curl;
    libcurl->easy_setopt(curl, CURLOPT_URL, url);
    libcurl->easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, endpoint->socket);
    libcurl->easy_setopt(curl, CURLOPT_PROXY, "");
    libcurl->easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    libcurl->easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    libcurl->easy_setopt(curl, CURLOPT_HTTPHEADER, exchange->headers);
    if (strcmp(request->method, "GET") != 0)
        libcurl->easy_setopt(curl, CURLOPT_POSTFIELDS, buffer_text(&exchange->request));
    libcurl->easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    libcurl->easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    libcurl->easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    libcurl->easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_SECONDS);
    libcurl->easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_SECONDS / 3);
    libcurl->easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    libcurl->easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    libcurl->easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    libcurl->easy_setopt(curl, CURLOPT_HEADERDATA, exchange);
    libcurl->easy_setopt(curl, CURLOPT_NOPROGRESS, exchange->patience ? 0L : 1L);
    libcurl->easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, loses_patience);
    libcurl->easy_setopt(curl, CURLOPT_XFERINFODATA, exchange->patience);
    libcurl->easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->problem);
    return 0;
}

static int refusal(const struct exchange *exchange, struct error *err)
{
    int status = http_status_of(exchange->curl);
    json_auto_t *body = json_parse(&exchange->response, err);
    AUTO_FREE char *text = json_to_bytes(json_object_get(body, "error"), err);
    int code = status == 404                    ? ENOENT
               : status == 401 || status == 403 ? EACCES
               : status == 503                  ? EHOSTDOWN
               : status < 500                   ? EINVAL
                                                : EIO;
    return text ? error_set(err, code, "%s", text) : error_set(err, code, "HTTP status %d", status);
}

static int begin(struct exchange *exchange, const struct endpoint *endpoint,
                 const struct client_request *request, struct error *err)
{
    struct stat owner;
    bool is_there = endpoint->socket && stat(endpoint->socket, &owner) == 0;
    /* The usual case with no daemon, which need not load libcurl. */
    if (endpoint->socket && !is_there && errno == ENOENT)
        return error_set(err, ECONNREFUSED, "there is no socket %s", endpoint->socket);
    if (is_there && !is_trusted(endpoint, owner.st_uid))
        return error_set(err, EACCES, "%s belongs to uid %u, not to millraced", endpoint->socket,
                         owner.st_uid);
    return libcurl_load(err) < 0 ? -1 : prepare(exchange, endpoint, request, err);
}

static int conclude(struct exchange *exchange, const struct endpoint *endpoint, CURLcode code,
                    struct error *err)
{
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return error_set(err, ECANCELED, "it has stopped answering");
    if (code != CURLE_OK) {
        long connected = 0;
        libcurl->easy_getinfo(exchange->curl, CURLINFO_REQUEST_SIZE, &connected);
        int cause = code == CURLE_OPERATION_TIMEDOUT ? ETIMEDOUT : ECONNRESET;
        return error_set(err, connected ? cause : ECONNREFUSED, "%s",
                         *exchange->problem ? exchange->problem : libcurl->easy_strerror(code));
    }
    /* A server that refuses our credential may be unable to make one that we accept. */
    if (http_status_of(exchange->curl) != 401 && verify(exchange, endpoint, err) < 0)
        return -1;
    return http_status_of(exchange->curl) == 200 ? 0 : refusal(exchange, err);
}

static int perform(struct exchange *exchange, const struct endpoint *endpoint,
                   const struct client_request *request, struct error *err)
{
    return begin(exchange, endpoint, request, err) < 0
               ? -1
               : conclude(exchange, endpoint, libcurl->easy_perform(exchange->curl), err);
}

json_t *client_call(const struct endpoint *endpoint, const struct client_request *request,
                    struct error *err)
{
    return client_call_while(endpoint, request, NULL, err);
}

json_t *client_call_while(const struct endpoint *endpoint, const struct client_request *request,
                          const struct patience *patience, struct error *err)
{
    AUTO_EXCHANGE exchange = {.sink = -1, .patience = patience};
    return perform(&exchange, endpoint, request, err) < 0 ? NULL
                                                          : json_parse(&exchange.response, err);
}

int client_download(const struct endpoint *endpoint, const struct client_request *request, int fd,
                    struct error *err)
{
    AUTO_EXCHANGE exchange = {.sink = fd};
    return perform(&exchange, endpoint, request, err);
}

bool client_may_retry(const struct error *err)
{
    return err->code == ECONNREFUSED || err->code == ECONNRESET || err->code == ETIMEDOUT ||
           err->code == EHOSTDOWN;
}

struct calls {
    CURLM *multi;
    size_t count;
    struct slot {
        struct exchange exchange;
        const struct endpoint *endpoint; /* NULL: the slot is free */
    } slots[];
};

struct calls *calls_create(size_t slots, struct error *err)
{
    if (libcurl_load(err) < 0)
        return NULL;
    AUTO_FREE struct calls *calls = calloc(1, sizeof(*calls) + slots * sizeof(*calls->slots));
    if (!calls || !(calls->multi = libcurl->multi_init())) {
        error_memory(err);
        return NULL;
    }
    calls->count = slots;
    return TAKE(calls);
}

static void vacate(struct calls *calls, struct slot *slot)
{
    if (slot->endpoint)
        libcurl->multi_remove_handle(calls->multi, slot->exchange.curl);
    exchange_free(&slot->exchange);
    *slot = (struct slot){0};
}

void calls_destroy(struct calls *calls)
{
    for (size_t i = 0; i < calls->count; i++)
        vacate(calls, &calls->slots[i]);
    libcurl->multi_cleanup(calls->multi);
    free(calls);
}

int calls_start(struct calls *calls, size_t number, const struct endpoint *endpoint,
                const struct client_request *request, struct error *err)
{
    struct slot *slot = &calls->slots[number];
    vacate(calls, slot);
    slot->exchange.sink = -1;
    if (begin(&slot->exchange, endpoint, request, err) < 0)
        return -1;
    /* libcurl would send a request again if a connection that it had used before broke. */
    libcurl->easy_setopt(slot->exchange.curl, CURLOPT_FORBID_REUSE, 1L);
    if (libcurl->multi_add_handle(calls->multi, slot->exchange.curl) != CURLM_OK)
        return error_memory(err);
    slot->endpoint = endpoint;
    return 0;
}

static CURLMsg *next_end(struct calls *calls)
{
    int count;
    libcurl->multi_perform(calls->multi, &count);
    return libcurl->multi_info_read(calls->multi, &count);
}

int calls_next(struct calls *calls, int wait_ms, json_t **reply, struct error *err)
{
    const CURLMsg *end = next_end(calls);
    if (!end && libcurl->multi_poll(calls->multi, NULL, 0, wait_ms, NULL) == CURLM_OK)
        end = next_end(calls);
    for (size_t i = 0; end && i < calls->count; i++) {
        struct slot *slot = &calls->slots[i];
        if (slot->exchange.curl != end->easy_handle)
            continue;
        *reply = conclude(&slot->exchange, slot->endpoint, end->data.result, err) < 0
                     ? NULL
                     : json_parse(&slot->exchange.response, err);
        vacate(calls, slot);
        return (int)i;
    }
    return -1;
}
