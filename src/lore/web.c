#include "lore/web.h"

#include <string.h>

#include "base/io.h"
#include "base/libcurl.h"
#include "lore/containers.h"

enum { CONNECT_SECONDS = 30, SILENT_SECONDS = 120, MOST_REDIRECTS = 5 };

struct transfer {
    const struct web_request *request;
    struct web_reply *reply;
    uint64_t received;
    int write_errno;
    char problem[CURL_ERROR_SIZE];
};

static size_t take_body(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct web_request *request = transfer->request;
    transfer->received += count;
    if (transfer->received > request->limit)
        return 0;
    if (request->body)
        buffer_add(request->body, bytes, count);
    else if (io_write(request->fd, bytes, count) < 0)
        transfer->write_errno = errno;
    return transfer->write_errno ? 0 : count;
}

static size_t take_header(char *bytes, size_t size, size_t count, void *context)
{
    struct web_reply *reply = ((struct transfer *)context)->reply;
    AUTO_GFREE char *name = g_strndup(bytes, count);
    char *value = strchr(name, ':');
    if (g_str_has_prefix(name, "HTTP/"))
        *reply = (struct web_reply){0};
    if (!value)
        return count;
    *value++ = '\0';
    g_strstrip(value);
    if (strpbrk(value, "\r\n") || strlen(value) > sizeof(reply->validator) / 2)
        return count;
    if (g_ascii_strcasecmp(name, "Retry-After") == 0)
        reply->retry_after_s = MAX(g_ascii_strtoll(value, NULL, 10), 0);
    if (g_ascii_strcasecmp(name, "ETag") == 0)
        snprintf(reply->validator, sizeof(reply->validator), "If-None-Match: %s", value);
    if (g_ascii_strcasecmp(name, "Last-Modified") == 0 && !*reply->validator)
        snprintf(reply->validator, sizeof(reply->validator), "If-Modified-Since: %s", value);
    return count;
}

static void set_options(CURL *curl, struct transfer *transfer)
{
    const struct web_request *request = transfer->request;
    libcurl->easy_setopt(curl, CURLOPT_URL, request->url);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    libcurl->easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    libcurl->easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    libcurl->easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    libcurl->easy_setopt(curl, CURLOPT_USERAGENT, "millrace-lore/" MILLRACE_VERSION);
    libcurl->easy_setopt(curl, CURLOPT_FOLLOWLOCATION, (long)(!request->json && !request->token));
    libcurl->easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    libcurl->easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    libcurl->easy_setopt(curl, CURLOPT_TIMEOUT, request->timeout_s);
    libcurl->easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)(request->timeout_s == 0));
    libcurl->easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENT_SECONDS);
    if (request->json)
        libcurl->easy_setopt(curl, CURLOPT_POSTFIELDS, request->json);
    libcurl->easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    libcurl->easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    libcurl->easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    libcurl->easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    libcurl->easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->problem);
}

static int conclude(CURL *curl, CURLcode code, const struct transfer *transfer, struct error *err)
{
    const struct web_request *request = transfer->request;
    if (transfer->received > request->limit)
        return error_set(err, EFBIG, "%s: the reply is larger than %llu MiB", request->url,
                         (unsigned long long)request->limit >> 20);
    errno = transfer->write_errno;
    if (errno != 0)
        return error_sys(err, "%s: cannot save it in a temporary file", request->url);
    bool is_final = code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL ||
                    code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_TOO_MANY_REDIRECTS;
    if (code != CURLE_OK)
        return error_set(err, is_final ? EINVAL : ECONNREFUSED, "%s: %s", request->url,
                         *transfer->problem ? transfer->problem : libcurl->easy_strerror(code));
    const char *url = NULL;
    libcurl->easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer->reply->status);
    libcurl->easy_getinfo(curl, CURLINFO_EFFECTIVE_URL, &url);
    g_strlcpy(transfer->reply->url, url ? url : request->url, sizeof(transfer->reply->url));
    return request->body ? buffer_check(request->body, err) : 0;
}

int web_call(const struct web_request *request, struct web_reply *reply, struct error *err)
{
    *reply = (struct web_reply){0};
    if (request->token && strpbrk(request->token, "\r\n"))
        return error_set(err, EINVAL, "the key has a line break in it");
    if (libcurl_load(err) < 0)
        return -1;
    CURL *curl = libcurl->easy_init();
    if (!curl)
        return error_memory(err);
    AUTO_GFREE char *bearer =
        request->token ? g_strconcat("Authorization: Bearer ", request->token, NULL) : NULL;
    const char *lines[] = {bearer, request->extra,
                           "Expect:", request->json ? "Content-Type: application/json" : NULL};
    struct curl_slist *headers = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        headers = lines[i] ? libcurl->slist_append(headers, lines[i]) : headers;
    struct transfer transfer = {.request = request, .reply = reply};
    set_options(curl, &transfer);
    libcurl->easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    int result = conclude(curl, libcurl->easy_perform(curl), &transfer, err);
    libcurl->easy_cleanup(curl);
    libcurl->slist_free_all(headers);
    return result;
}
