#include "store/s3_attempt.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "net/http.h"
#include "store/s3_xml.h"

enum { CONNECT_TIMEOUT_MS = 10 * 1000, STALL_SECONDS = 120, TRANSFER_BUFFER_BYTES = 512 << 10 };

bool s3_is_metadata_address(const struct sockaddr *address)
{
    const unsigned char *bytes = (const void *)&((const struct sockaddr_in *)address)->sin_addr;
    if (address->sa_family == AF_INET6) {
        const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;
        if (!IN6_IS_ADDR_V4MAPPED(six))
            return IN6_IS_ADDR_LINKLOCAL(six) || memcmp(six, "\xfd\x00\x0e\xc2", 4) == 0;
        bytes = six->s6_addr + 12;
    }
    return bytes[0] == 169 && bytes[1] == 254;
}

static size_t take_body(char *bytes, size_t size, size_t length, void *context)
{
    struct s3_attempt *attempt = context;
    const struct s3_request *request = attempt->request;
    int status = http_status_of(attempt->curl);
    if (!request->range || status >= 300) {
        buffer_add(&attempt->body, bytes, length);
        return attempt->body.failed || attempt->body.length > LIMIT_MESSAGE_BYTES ? 0 : length;
    }
    if ((status != 206 && request->range_offset > 0) ||
        length > request->range_bytes - attempt->received)
        return 0;
    memcpy(request->range + attempt->received, bytes, length);
    attempt->received += length;
    return length;
}

static void keep_header(const char *line, size_t length, const char *name, char *out, size_t room)
{
    size_t at = strlen(name);
    if (length <= at || strncasecmp(line, name, at) != 0)
        return;
    while (at < length && line[at] == ' ')
        at++;
    while (length > at && strchr("\r\n ", line[length - 1]))
        length--;
    snprintf(out, room, "%.*s", (int)(length - at), line + at);
}

static size_t take_header(char *line, size_t size, size_t length, void *context)
{
    struct s3_attempt *attempt = context;
    struct s3_answer *answer = attempt->answer;
    char framing[2] = "";
    if (length > strlen("HTTP/") && memcmp(line, "HTTP/", strlen("HTTP/")) == 0)
        attempt->has_head = attempt->is_framed = false;
    keep_header(line, length, "content-length:", framing, sizeof(framing));
    keep_header(line, length, "transfer-encoding:", framing, sizeof(framing));
    attempt->is_framed = attempt->is_framed || *framing;
    attempt->has_head = attempt->has_head || *line == '\r' || *line == '\n';
    keep_header(line, length, "etag:", answer->etag, sizeof(answer->etag));
    keep_header(line, length, "x-amz-meta-writer:", answer->writer, sizeof(answer->writer));
    return length;
}

static int64_t body_bytes(const struct s3_request *request)
{
    return request->text ? (int64_t)strlen(request->text) : request->file_bytes;
}

static size_t give_body(char *bytes, size_t size, size_t room, void *context)
{
    struct s3_attempt *attempt = context;
    const struct s3_request *request = attempt->request;
    size_t length = MIN(room, (size_t)(body_bytes(request) - attempt->sent));
    if (request->text)
        memcpy(bytes, request->text + attempt->sent, length);
    else if (io_read_at(request->file, bytes, length, attempt->sent) != (ssize_t)length)
        return CURL_READFUNC_ABORT;
    attempt->sent += (int64_t)length;
    return length;
}

/* libcurl sends the body again if a connection that it had kept turns out to be closed. */
static int rewind_body(void *context, curl_off_t offset, int origin)
{
    ((struct s3_attempt *)context)->sent = offset;
    return CURL_SEEKFUNC_OK;
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    struct s3_attempt *attempt = context;
    if (!s3_is_metadata_address(&address->addr))
        return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    attempt->was_barred = true;
    return CURL_SOCKET_BAD;
}

static void set_options(struct s3_attempt *attempt, const char *url,
                        const struct curl_slist *headers)
{
    CURL *curl = attempt->curl;
    const char *method = attempt->request->method;
    int64_t timeout = attempt->timeout_ms;
    libcurl->easy_setopt(curl, CURLOPT_URL, url);
    libcurl->easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    libcurl->easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    libcurl->easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    libcurl->easy_setopt(curl, CURLOPT_USERAGENT, "millrace/" MILLRACE_VERSION);
    libcurl->easy_setopt(curl, CURLOPT_NOBODY, (long)(strcmp(method, "HEAD") == 0));
    if (*method == 'P') {
        libcurl->easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        libcurl->easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
                             (curl_off_t)body_bytes(attempt->request));
    }
    libcurl->easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    libcurl->easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    const char *certificates = getenv("AWS_CA_BUNDLE");
    if (certificates && *certificates)
        libcurl->easy_setopt(curl, CURLOPT_CAINFO, certificates);
    libcurl->easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    libcurl->easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    libcurl->easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                         timeout ? (long)howmany(timeout, 1000) : (long)STALL_SECONDS);
    libcurl->easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
    libcurl->easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
    libcurl->easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    libcurl->easy_setopt(curl, CURLOPT_OPENSOCKETDATA, attempt);
    libcurl->easy_setopt(curl, CURLOPT_READFUNCTION, give_body);
    libcurl->easy_setopt(curl, CURLOPT_READDATA, attempt);
    libcurl->easy_setopt(curl, CURLOPT_SEEKFUNCTION, rewind_body);
    libcurl->easy_setopt(curl, CURLOPT_SEEKDATA, attempt);
    libcurl->easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    libcurl->easy_setopt(curl, CURLOPT_WRITEDATA, attempt);
    libcurl->easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    libcurl->easy_setopt(curl, CURLOPT_HEADERDATA, attempt);
    libcurl->easy_setopt(curl, CURLOPT_ERRORBUFFER, attempt->problem);
}

static const char *advice_for(int status, const char *code)
{
    static const char *const advice[][2] = {
        {"AuthorizationHeaderMalformed", "; check the region"},
        {"ExpiredToken", "; renew the credentials"},
        {"InvalidObjectState", "; set offline and recall_command"},
        {"RequestTimeTooSkewed", "; set this machine's clock"},
    };
    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (strcmp(code, advice[i][0]) == 0)
            return advice[i][1];
    if (status == 403)
        return "; check the credentials";
    if (status / 100 == 3)
        return "; check the region and the endpoint";
    return status / 100 == 4 && !*code ? "; check the endpoint" : "";
}

static int refusal(struct s3_attempt *attempt, int status, struct error *err)
{
    const json_t *xml = attempt->answer->xml;
    const char *code = json_text_at(xml, "Code");
    bool is_head = strcmp(attempt->request->method, "HEAD") == 0;
    if (strcmp(code, "NoSuchBucket") == 0)
        return error_set(err, ENXIO, "%s has no such bucket", attempt->host);
    if (status == 404 && (is_head || text_starts_with(code, "NoSuch")))
        return error_set(err, ENOENT, "it is missing");
    if (status == 416)
        return error_set(err, ENODATA, "it is truncated");
    if (status == 412)
        return error_set(err, EEXIST, "it exists already");
    bool is_full = status == 507 || strstr(code, "Quota") || strstr(code, "StorageFull");
    attempt->may_repeat = (!is_full && status >= 500 && status != 501) || status == 200 ||
                          status == 429 || status == 408 || strcmp(code, "RequestTimeout") == 0 ||
                          strcmp(code, "ConditionalRequestConflict") == 0 ||
                          strcmp(code, "XAmzContentSHA256Mismatch") == 0;
    attempt->answer->is_spoilt = (status == 500 || status == 503) && *code &&
                                 strcmp(code, "SlowDown") != 0 &&
                                 strcmp(code, "ServiceUnavailable") != 0;
    return error_set(err,
                     is_full         ? ENOSPC
                     : status == 501 ? ENOSYS
                     : status == 403 ? EACCES
                                     : EPROTO,
                     "%s answered %d%s%s%s%s%s", attempt->host, status, *code ? " " : "", code,
                     *code ? ": " : "", json_text_at(xml, "Message"), advice_for(status, code));
}

/* libcurl takes a connection that closes for the end of the headers, and of a body that has no
 * length. What such an answer lacks says nothing about the object. */
static bool has_broken_off(const struct s3_attempt *attempt, CURLcode code, int status)
{
    const struct s3_request *request = attempt->request;
    if (!attempt->has_head || code == CURLE_PARTIAL_FILE || code == CURLE_OPERATION_TIMEDOUT)
        return true;
    if (attempt->is_framed)
        return false;
    if (status >= 300)
        return !attempt->answer->xml && text_starts_with(buffer_text(&attempt->body), "<?xml");
    return request->wants_xml ? !attempt->answer->xml : attempt->received < request->range_bytes;
}

static int judge(struct s3_attempt *attempt, CURLcode code, struct error *err)
{
    const struct s3_request *request = attempt->request;
    struct s3_answer *answer = attempt->answer;
    const char *host = attempt->host;
    int status = http_status_of(attempt->curl);
    if (code != CURLE_OK && attempt->was_barred)
        return error_set(err, EINVAL, "%s is a metadata address; check the endpoint", host);
    if (code == CURLE_WRITE_ERROR)
        return error_set(err, EPROTO, "%s sent more than was asked for", host);
    if (code != CURLE_OK && status < 300) {
        bool is_distrusted =
            code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
        attempt->may_repeat = !is_distrusted;
        answer->is_spoilt = code == CURLE_PARTIAL_FILE;
        return error_set(err, EHOSTUNREACH, "%s %s: %s%s",
                         attempt->has_head ? "lost the answer of" : "cannot reach", host,
                         *attempt->problem ? attempt->problem : libcurl->easy_strerror(code),
                         is_distrusted ? "; AWS_CA_BUNDLE names the certificates to trust" : "");
    }
    if (attempt->body.length > 0 || request->wants_xml)
        answer->xml = s3_xml_parse(&attempt->body, err);
    if (has_broken_off(attempt, code, status)) {
        attempt->may_repeat = true;
        return error_set(err, EHOSTUNREACH, "lost the answer of %s: it broke off", host);
    }
    /* Completing an upload can fail after its status has been sent. */
    if (status >= 300 || strcmp(json_text_at(answer->xml, ""), "Error") == 0)
        return refusal(attempt, status, err);
    if (request->wants_xml && !answer->xml)
        return -1;
    curl_off_t length = -1;
    libcurl->easy_getinfo(attempt->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    answer->length = length;
    return attempt->received < request->range_bytes ? error_set(err, ENODATA, "it is truncated")
                                                    : 0;
}

static void free_headers(struct curl_slist **headers)
{
    libcurl->slist_free_all(*headers);
}

int s3_attempt_run(struct s3_attempt *attempt, const char *url, const struct strings *headers,
                   struct error *err)
{
    __attribute__((cleanup(free_headers))) struct curl_slist *list = NULL;
    for (size_t i = 0; i < headers->count; i++) {
        struct curl_slist *longer = libcurl->slist_append(list, headers->items[i]);
        if (!longer)
            return error_memory(err);
        list = longer;
    }
    set_options(attempt, url, list);
    int result = judge(attempt, libcurl->easy_perform(attempt->curl), err);
    libcurl->easy_reset(attempt->curl);
    buffer_free(&attempt->body);
    return result;
}
