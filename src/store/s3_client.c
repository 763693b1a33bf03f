#include "store/s3_client.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"
#include "store/s3_attempt.h"
#include "store/s3_sign.h"

enum {
    IDLE_CONNECTIONS = 32,
    FIRST_PAUSE_MS = 200,
    LONGEST_PAUSE_MS = 20 * 1000,
    RENEW_SECONDS = 300,
};

struct s3_client {
    const struct archive_config *config;
    char *region;
    const char *scheme;
    char *host;
    char *base; /* the path of the bucket, with no slash at its end */
    pthread_mutex_t lock;
    struct s3_keys keys;
    CURL *idle[IDLE_CONNECTIONS];
    size_t idle_count;
};

void s3_answer_free(struct s3_answer *answer)
{
    json_decref(answer->xml);
    *answer = (struct s3_answer){0};
}

static int find_address(struct s3_client *client, const char *bucket, const char *endpoint,
                        struct error *err)
{
    bool is_plain = text_starts_with(endpoint, "http://");
    const char *host = is_plain                                 ? endpoint + strlen("http://")
                       : text_starts_with(endpoint, "https://") ? endpoint + strlen("https://")
                                                                : "";
    int length = (int)strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                   "0123456789.-_:[]");
    if (length == 0 || host[length + (host[length] == '/')])
        return error_set(err, EINVAL,
                         "the endpoint '%s' is not like https://host or http://host:port",
                         endpoint);
    const char *style = client->config->addressing;
    bool is_virtual = style ? strcmp(style, "virtual") == 0
                            : strstr(host, ".amazonaws.com") && !strchr(bucket, '.');
    client->scheme = is_plain ? "http" : "https";
    client->host =
        text_format(err, "%s%s%.*s", is_virtual ? bucket : "", is_virtual ? "." : "", length, host);
    client->base = text_format(err, "%s%s", is_virtual ? "" : "/", is_virtual ? "" : bucket);
    return client->host && client->base ? 0 : -1;
}

struct s3_client *s3_client_create(const char *bucket, const struct archive_config *config,
                                   struct error *err)
{
    AUTO(s3_client) client = calloc(1, sizeof(*client));
    AUTO_FREE char *endpoint = NULL;
    if (!client) {
        error_memory(err);
        return NULL;
    }
    client->config = config;
    pthread_mutex_init(&client->lock, NULL);
    if (libcurl_load(err) < 0 || s3_place_find(config, &endpoint, &client->region, err) < 0 ||
        (!endpoint &&
         !(endpoint = text_format(err, "https://s3.%s.amazonaws.com", client->region))))
        return NULL;
    if (find_address(client, bucket, endpoint, err) < 0 ||
        s3_keys_find(config, &client->keys, err) < 0)
        return NULL;
    return TAKE(client);
}

void s3_client_destroy(struct s3_client *client)
{
    while (client->idle_count > 0)
        libcurl->easy_cleanup(client->idle[--client->idle_count]);
    s3_keys_free(&client->keys);
    free(client->region);
    free(client->host);
    free(client->base);
    free(client);
}

const char *s3_client_region(const struct s3_client *client)
{
    return client->region;
}

/* With keys that are renewed in time. */
static int sign(struct s3_client *client, struct s3_signing *signing, struct strings *headers,
                struct error *err)
{
    HOLD(&client->lock);
    if (client->keys.expires && clock_wall_ms() / 1000 > client->keys.expires - RENEW_SECONDS) {
        AUTO_S3_KEYS fresh = {0};
        if (s3_keys_find(client->config, &fresh, err) < 0)
            return -1;
        s3_keys_free(&client->keys);
        client->keys = fresh;
        fresh = (struct s3_keys){0};
    }
    signing->keys = &client->keys;
    signing->time = clock_wall_ms() / 1000;
    return s3_sign(signing, headers, err);
}

static int make_headers(struct s3_client *client, const struct s3_request *request,
                        struct s3_signing *signing, struct strings *headers, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(request->headers); i++)
        if (request->headers[i] && strings_add(headers, request->headers[i], err) < 0)
            return -1;
    long long first = request->range_offset;
    long long last = first + (long long)request->range_bytes - 1;
    if ((request->range && strings_addf(headers, err, "range:bytes=%lld-%lld", first, last) < 0) ||
        strings_addf(headers, err, "host:%s", client->host) < 0 ||
        sign(client, signing, headers, err) < 0)
        return -1;
    return strings_add(headers, "expect:", err);
}

static CURL *take_connection(struct s3_client *client)
{
    HOLD(&client->lock);
    return client->idle_count ? client->idle[--client->idle_count] : libcurl->easy_init();
}

static void keep_connection(struct s3_client *client, CURL *curl)
{
    HOLD(&client->lock);
    if (client->idle_count < IDLE_CONNECTIONS)
        client->idle[client->idle_count++] = curl;
    else
        libcurl->easy_cleanup(curl);
}

static int try_once(struct s3_client *client, struct s3_attempt *attempt, const char *payload_hash,
                    struct error *err)
{
    const struct s3_request *request = attempt->request;
    const char *query = request->query ? request->query : "";
    AUTO_BUFFER path = {0};
    AUTO_STRINGS headers = {0};
    buffer_printf(&path, "%s%s", client->base, *request->key || !*client->base ? "/" : "");
    s3_escape(&path, request->key, true);
    AUTO_FREE char *url = text_format(err, "%s://%s%s%s%s", client->scheme, client->host,
                                      buffer_text(&path), *query ? "?" : "", query);
    struct s3_signing signing = {.region = client->region,
                                 .method = request->method,
                                 .path = path.data,
                                 .query = query,
                                 .payload_hash = payload_hash};
    if (!url || buffer_check(&path, err) < 0 ||
        make_headers(client, request, &signing, &headers, err) < 0)
        return -1;
    if (!(attempt->curl = take_connection(client)))
        return error_memory(err);
    int result = s3_attempt_run(attempt, url, &headers, err);
    keep_connection(client, attempt->curl);
    return result;
}

static int give_up(int64_t tries, struct error *err)
{
    struct error last = *err;
    error_set(err, last.code, "%s; check the server and the network, and try again", last.text);
    return tries > 1 ? error_wrap(err, "after %d tries", (int)tries) : -1;
}

int s3_call(struct s3_client *client, const struct s3_request *request, struct s3_answer *answer,
            struct error *err)
{
    /* The payload is always signed, so the server refuses what was damaged on its way. */
    const char *text = request->text ? request->text : "";
    struct sha256_text hash = s3_hash(text, strlen(text));
    if (request->file_bytes > 0 && s3_hash_file(request->file, request->file_bytes, &hash, err) < 0)
        return -1;
    int64_t pause = FIRST_PAUSE_MS;
    for (int64_t tries = 1;; tries++) {
        struct s3_attempt attempt = {.request = request,
                                     .answer = answer,
                                     .host = client->host,
                                     .timeout_ms = client->config->timeout};
        s3_answer_free(answer);
        int result = try_once(client, &attempt, hash.text, err);
        if (result == 0 || !attempt.may_repeat)
            return result;
        err->code = EHOSTUNREACH;
        if (tries > client->config->retries || (request->expects_spoilt && answer->is_spoilt))
            return give_up(tries, err);
        /* Many movers that failed together should not come back together. */
        clock_sleep_ms(pause / 2 + clock_steady_ns() % (pause / 2));
        pause = MIN(2 * pause, LONGEST_PAUSE_MS);
    }
}
