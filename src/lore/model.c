#include "lore/model.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/units.h"
#include "lore/containers.h"
#include "lore/prompt.h"
#include "lore/web.h"

enum {
    TRIES = 6,
    FIRST_WAIT_MS = 250,
    LONGEST_WAIT_S = 120,
    TIMEOUT_S = 600,
    OWN_TOKENS = 700, /* of the instructions and the reply */
    BYTES_PER_TOKEN = 3,
    SMALLEST_ROOM = 400,
};

struct model {
    char *url, *name, *method;
    const char *key;
    size_t room; /* bytes of mail in a request */
    struct reporter notes;
};

/* A gateway's "took too long" and Go's "context deadline exceeded" only say that it is busy. */
static bool says_too_long(long status, const char *text)
{
    if (status == 400 || status == 422)
        return strcasestr(text, "context") || strcasestr(text, "too long") ||
               strcasestr(text, "too large");
    if (status == 500)
        return strcasestr(text, "context size") || strcasestr(text, "context length") ||
               strcasestr(text, "too large");
    return status == 413;
}

static int refusal(const char *url, long status, const struct buffer *body, struct error *err)
{
    json_auto_t *reply = json_loadb(buffer_text(body), body->length, 0, NULL);
    const json_t *cause = json_object_get(reply, "error");
    const char *text = json_is_string(cause) ? json_string_value(cause)
                                             : json_text_at(cause ? cause : reply, "message");
    text = *text ? text : buffer_text(body);
    bool may_pass = status == 408 || status == 429 || status >= 500;
    int code = may_pass ? ECONNREFUSED : status == 400 || status == 422 ? EILSEQ : EINVAL;
    code = says_too_long(status, text) ? EMSGSIZE : code;
    return error_set(err, code, "%s: status %ld: %.300s%s", url, status, text,
                     status == 401   ? "; put the key in MILLRACE_MODEL_KEY"
                     : status == 404 ? "; check --model-url and --model"
                                     : "");
}

/* Waits three times as long after each failure that may pass, or as long as the server asks. Fails
 * with EMSGSIZE if the request is too long, and with EILSEQ if the server chokes on it. */
static json_t *call(const struct model *model, const char *route, const char *json,
                    struct error *err)
{
    AUTO_GFREE char *url = g_strconcat(model->url, route, NULL);
    int64_t wait_ms = FIRST_WAIT_MS;
    for (int tries = 1;; tries++, wait_ms *= 3) {
        AUTO_BUFFER body = {0};
        struct web_reply reply;
        struct web_request request = {.url = url,
                                      .json = json,
                                      .token = model->key,
                                      .timeout_s = TIMEOUT_S,
                                      .limit = LIMIT_MODEL_REPLY_BYTES,
                                      .body = &body};
        if (web_call(&request, &reply, err) == 0) {
            json_t *parsed =
                reply.status == 200 ? json_loadb(buffer_text(&body), body.length, 0, NULL) : NULL;
            if (parsed)
                return parsed;
            if (reply.status == 200)
                error_set(err, EBADMSG, "%s: the reply is not JSON", url);
            else
                refusal(url, reply.status, &body, err);
        }
        /* An address where nothing has ever answered is more likely wrong than busy. */
        if (err->code != ECONNREFUSED || tries >= (reply.status || json ? TRIES : 2)) {
            err->code = err->code == ECONNREFUSED && reply.status == 500 ? EILSEQ : err->code;
            return NULL;
        }
        int64_t pause_ms = MAX(wait_ms, MIN(reply.retry_after_s, LONGEST_WAIT_S) * 1000);
        report(&model->notes, "%s; trying again in %s", err->text, units_duration(pause_ms).text);
        clock_sleep_ms(pause_ms);
    }
}

static int find_name(struct model *model, struct error *err)
{
    json_auto_t *models = call(model, "/models", NULL, err);
    const char *name = json_text_at(json_array_get(json_object_get(models, "data"), 0), "id");
    /* A server for one model may have no such list, and then takes any name. */
    if (!models && err->code == ECONNREFUSED)
        return -1;
    model->name = g_strdup(*name ? name : "default");
    return 0;
}

struct model *model_open(const struct model_options *options, struct error *err)
{
    const char *host = strstr(options->url, "://");
    AUTO(model) model = g_new0(struct model, 1);
    AUTO_GFREE char *url = g_strdup(options->url);
    while (g_str_has_suffix(url, "/"))
        url[strlen(url) - 1] = '\0';
    if (g_str_has_suffix(url, "/chat/completions"))
        url[strlen(url) - strlen("/chat/completions")] = '\0';
    bool has_path = host && strrchr(url, '/') > url + (host - options->url) + 2;
    model->url = g_strconcat(url, has_path ? "" : "/v1", NULL);
    model->key = options->key;
    model->notes = options->notes;
    model->room = (size_t)MAX((options->context - OWN_TOKENS) * BYTES_PER_TOKEN, SMALLEST_ROOM);
    model->name = options->name ? g_utf8_make_valid(options->name, -1) : NULL;
    if (!model->name && find_name(model, err) < 0)
        return NULL;
    model->method = g_strconcat("model:", model->name, NULL);
    return TAKE(model);
}

void model_close(struct model *model)
{
    g_free(model->url);
    g_free(model->name);
    g_free(model->method);
    g_free(model);
}

const char *model_method(const struct model *model)
{
    return model->method;
}

struct inquiry {
    const struct model *model;
    struct thread *thread;
    struct label *label;
    struct buffer reply;
};

static int ask(struct inquiry *inquiry, size_t room, const char *complaint, struct error *err)
{
    AUTO_FREE char *request =
        prompt_request(inquiry->thread, inquiry->model->name, room, complaint, err);
    json_auto_t *reply = request ? call(inquiry->model, "/chat/completions", request, err) : NULL;
    if (!reply)
        return -1;
    const json_t *choice = json_array_get(json_object_get(reply, "choices"), 0);
    buffer_truncate(&inquiry->reply, 0);
    buffer_add_text(&inquiry->reply, json_text_at(json_object_get(choice, "message"), "content"));
    if (prompt_read_reply(buffer_text(&inquiry->reply), inquiry->thread, inquiry->label, err) == 0)
        return 0;
    if (strcmp(json_text_at(choice, "finish_reason"), "length") == 0)
        error_set(err, EBADMSG,
                  "the reply was cut off for its length; the model must be brief, and not think "
                  "aloud");
    return -1;
}

/* Tokens cannot be counted from here, so a request that is too long is halved until it fits. A
 * reply that is not valid gets one more chance. */
static int persist(struct inquiry *inquiry, struct error *err)
{
    struct error complaint = {0};
    for (size_t room = inquiry->model->room;;) {
        if (ask(inquiry, room, complaint.code ? complaint.text : NULL, err) == 0)
            return 0;
        if (err->code == EMSGSIZE && room > SMALLEST_ROOM) {
            room = MAX(MIN(room, prompt_size(inquiry->thread)) / 2, SMALLEST_ROOM);
        } else if (err->code == EBADMSG && !complaint.code) {
            complaint = *err;
        } else {
            bool is_this_threads =
                err->code == EMSGSIZE || err->code == EFBIG || err->code == EILSEQ;
            err->code = is_this_threads ? EBADMSG : err->code;
            return -1;
        }
    }
}

int model_label(struct model *model, struct lore *lore, struct thread *thread, struct label *label,
                struct error *err)
{
    AUTO_FREE char *request = prompt_request(thread, model->name, model->room, NULL, err);
    if (!request)
        return -1;
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits(request, strlen(request)));
    struct db_value key = db_bytes(&digest, sizeof(digest));
    AUTO_BUFFER cached = {0};
    label->method = model->method;
    int is_cached = db_run(lore->db, "reply", DB_ARGS(key), db_take_bytes, &cached, err);
    if (is_cached != 0)
        return is_cached < 0 || prompt_read_reply(buffer_text(&cached), thread, label, err) < 0 ? -1
                                                                                                : 1;
    struct inquiry inquiry = {.model = model, .thread = thread, .label = label};
    int result = persist(&inquiry, err);
    if (result == 0)
        result = db_run(lore->db, "put_reply", DB_ARGS(key, db_text(buffer_text(&inquiry.reply))),
                        NULL, NULL, err);
    buffer_free(&inquiry.reply);
    return result;
}
