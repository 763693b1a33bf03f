#include "queue/ask.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "base/token.h"
#include "queue/contact.h"

enum { ANSWER_MS = 60000, PROGRESS_MS = 500, LONGEST_PAUSE_MS = 1000 };

static json_t *describe_wish(const struct config *config, const struct ticket *wish,
                             struct error *err)
{
    const struct archive_config *archive =
        archive_config_find(config->archives, wish->archive_id, err);
    json_auto_t *body = archive ? fields_to_json(ticket_wish_fields, wish) : NULL;
    /* The name lets the request be repeated if its answer is lost. */
    if (archive && (json_object_update_new(
                        body, json_pack("{soso}", "tree", json_bytes(config->filesystem.path),
                                        "archive_url", json_bytes(archive->url))) < 0 ||
                    (!wish->name &&
                     json_object_set_new(body, "name", json_string(token_random().text)) < 0))) {
        error_memory(err);
        return NULL;
    }
    return TAKE(body);
}

int64_t ask_submit(const struct config *config, const struct ticket *wish, struct error *err)
{
    if (!contact_is_possible(config))
        return error_set(err, ENOENT, "there is no manager");
    json_auto_t *body = describe_wish(config, wish, err);
    int64_t deadline = 0;
    for (int64_t pause = 100; body; clock_back_off(&pause, LONGEST_PAUSE_MS)) {
        json_auto_t *reply = contact_manager(
            config, &(struct client_request){"POST", "/v1/tickets", body, ANSWER_MS}, NULL, err);
        if (reply)
            return json_int_at(reply, "id");
        /* Nothing was sent, so nothing is queued. */
        if (!deadline && err->code == ECONNREFUSED)
            return error_wrap(err, "the manager");
        deadline = deadline ? deadline : clock_steady_ms() + config->slurm.manager_wait;
        if (!client_may_retry(err))
            return -1;
        if (clock_steady_ms() > deadline) {
            err->code = ETIMEDOUT;
            return error_wrap(err, "the manager may have queued it, but does not answer");
        }
    }
    return -1;
}

int ask_cancel(const struct config *config, int64_t id, const struct strings *paths,
               struct error *err)
{
    json_auto_t *body =
        json_pack("{sIso*}", "id", (json_int_t)id, "paths", paths ? json_strings(paths) : NULL);
    if (!body || (paths && !json_object_get(body, "paths")))
        return error_memory(err);
    json_auto_t *reply = contact_manager(
        config, &(struct client_request){"POST", "/v1/queue/cancel", body, ANSWER_MS}, NULL, err);
    return reply ? (int)json_int_at(reply, "tickets") : -1;
}

struct watching {
    const struct watch *watch;
    int64_t failures;
    int64_t rewalks;
    struct map told; /* the paths that have failed */
    char *warned;    /* of this, last */
};

static bool goes_on(const void *context)
{
    const struct watch *watch = context;
    return !watch->gives_up || !watch->gives_up(watch->context);
}

static void warn_once(struct watching *watching, const char *text)
{
    if (text && watching->watch->warnings.report &&
        (!watching->warned || strcmp(watching->warned, text) != 0))
        report(&watching->watch->warnings, "waiting: %s", text);
    text_replace(&watching->warned, text, &(struct error){0});
}

struct told_path {
    const char *name;
    char text[];
};

/* A walk that begins again meets the same failures again. */
static int tell_failure(struct watching *watching, const char *path, struct error *err)
{
    const struct watch *watch = watching->watch;
    bool is_told = map_find(&watching->told, path);
    if (watch->failed && (!is_told || watching->rewalks == 0))
        watch->failed(watch->context, path, err);
    if (is_told)
        return 0;
    AUTO_FREE struct told_path *told = malloc(sizeof(*told) + strlen(path) + 1);
    if (!told)
        return error_memory(err);
    told->name = memcpy(told->text, path, strlen(path) + 1);
    if (map_add(&watching->told, told, err) < 0)
        return -1;
    told = NULL;
    return 0;
}

/* Returns 1 if there is nothing more to hear. */
static int hear(struct watching *watching, const json_t *reply, struct ticket *ticket,
                struct error *err)
{
    const struct watch *watch = watching->watch;
    const json_t *failures = json_object_get(reply, "failures");
    if (fields_from_json(ticket_fields, reply, ticket, err) < 0)
        return -1;
    if (ticket->rewalks != watching->rewalks) {
        watching->rewalks = ticket->rewalks;
        watching->failures = 0;
        return 0;
    }
    for (size_t i = 0; i < json_array_size(failures); i++, watching->failures++) {
        const json_t *failure = json_array_get(failures, i);
        AUTO_FREE char *path = json_to_bytes(json_object_get(failure, "path"), err);
        AUTO_FREE char *text = path ? json_to_bytes(json_object_get(failure, "error"), err) : NULL;
        if (!text)
            return -1;
        error_fill(err, (int)json_int_at(failure, "code"), "%s", text);
        if (tell_failure(watching, path, err) < 0)
            return -1;
    }
    if (watch->progress)
        watch->progress(watch->context, ticket);
    if (!ticket_is_settled(ticket))
        warn_once(watching, ticket->problem);
    return ticket->state >= TICKET_DONE &&
           (json_array_size(failures) == 0 || watching->failures >= ticket->failed);
}

static int await(const struct config *config, int64_t id, struct watching *watching,
                 struct ticket *ticket, struct error *err)
{
    const struct patience patience = {goes_on, watching->watch};
    for (int64_t pause = 100; goes_on(watching->watch);) {
        char target[128];
        snprintf(target, sizeof(target), "/v1/tickets/%lld?wait_ms=%d&skip=%lld", (long long)id,
                 PROGRESS_MS, (long long)watching->failures);
        json_auto_t *reply = contact_manager(
            config, &(struct client_request){"GET", target, NULL, ANSWER_MS}, &patience, err);
        int is_over = reply ? hear(watching, reply, ticket, err) : 0;
        if (is_over != 0)
            return is_over < 0 ? -1 : 0;
        if (reply || err->code == ECANCELED)
            continue;
        if (!client_may_retry(err) && err->code != EIO)
            return -1;
        warn_once(watching, "the manager does not answer; the work goes on when it does");
        clock_back_off(&pause, LONGEST_PAUSE_MS);
    }
    if (ask_cancel(config, id, NULL, err) < 0)
        return error_wrap(err, "ticket %lld is still queued", (long long)id);
    return error_set(err, ECANCELED, "it was stopped");
}

int ask_await(const struct config *config, int64_t id, const struct watch *watch,
              struct ticket *ticket, struct error *err)
{
    struct watching watching = {.watch = watch};
    int result = await(config, id, &watching, ticket, err);
    free(watching.warned);
    map_clear(&watching.told, free);
    return result;
}
