/* With several hosts, all are pinged at once, so one that is silent costs nothing. The others are
 * pinged again while a call lasts, as a manager that is frozen or cut off never hangs up. */
#include "queue/contact.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

enum { PING_MS = 3000, SEARCH_PAUSE_MS = 200, WATCH_PAUSE_MS = 1000, TICK_MS = 50 };
enum { MOST_CANDIDATES = LIMIT_MANAGER_HOSTS + 1, THE_CALL = MOST_CANDIDATES };

struct candidate {
    struct endpoint endpoint;
    int64_t ping_at_ms;  /* INT64_MAX while one is under way */
    struct error answer; /* to its last try; no code: there is none yet */
};

struct contact {
    const struct client_request *request;
    const struct patience *patience;
    int64_t began_ms;
    struct strings hosts;
    struct candidate candidates[MOST_CANDIDATES];
    size_t count;

    struct calls *calls;
    struct candidate *called; /* NULL: the request is not under way */
    int64_t term;
    json_t *reply;
};

static bool is_here(const struct config *config)
{
    return access(config->manager.socket, F_OK) == 0;
}

bool contact_is_possible(const struct config *config)
{
    return config->manager.host || is_here(config);
}

bool contact_has_standby(const struct config *config)
{
    return config->manager.host && strchr(config->manager.host, ',');
}

static int list_candidates(struct contact *contact, const struct config *config, struct error *err)
{
    struct endpoint endpoint = {config->manager.socket,    NULL,
                                (int)config->manager.port, "manager",
                                config->munge.socket,      config_slurm_uid(config)};
    if (config_manager_hosts(config, &contact->hosts, err) < 0)
        return -1;
    if (is_here(config))
        contact->candidates[contact->count++].endpoint = endpoint;
    endpoint.socket = NULL;
    for (size_t i = 0; i < contact->hosts.count; i++) {
        endpoint.host = contact->hosts.items[i];
        contact->candidates[contact->count++].endpoint = endpoint;
    }
    if (contact->count == 0)
        return error_set(err, ECONNREFUSED, "%s is not there, and no manager host is set",
                         config->manager.socket);
    return 0;
}

static int64_t time_left(const struct contact *contact)
{
    int64_t limit = contact->request->timeout_ms;
    return limit == 0 ? 0 : MAX(limit - (clock_steady_ms() - contact->began_ms), 1);
}

static int check_patience(const struct contact *contact, struct error *err)
{
    const struct patience *patience = contact->patience;
    return !patience || patience->holds(patience->context)
               ? 0
               : error_set(err, ECANCELED, "it has stopped answering");
}

/* Fails, with what each has said, unless one may yet turn out to be active. */
static int check_hope(const struct contact *contact, struct error *err)
{
    AUTO_BUFFER all = {0};
    bool has_hope = false;
    int code = ECONNREFUSED;
    for (const struct candidate *at = contact->candidates;
         at < contact->candidates + contact->count; at++)
        has_hope = has_hope || at->answer.code == 0 || at->answer.code == EHOSTDOWN;
    if (has_hope && time_left(contact) != 1 &&
        clock_steady_ms() - contact->began_ms < LIMIT_TAKEOVER_SECONDS * INT64_C(1000))
        return 0;
    for (const struct candidate *at = contact->candidates;
         at < contact->candidates + contact->count; at++) {
        if (code != EACCES && (at->answer.code == EACCES || at->answer.code == ETIMEDOUT))
            code = at->answer.code;
        if (contact->count > 1)
            buffer_printf(&all, "%s%s: ", all.length > 0 ? "; " : "",
                          at->endpoint.socket ? at->endpoint.socket : at->endpoint.host);
        buffer_add_text(&all, at->answer.code ? at->answer.text : "no answer");
    }
    return error_set(err, code, "%s", buffer_text(&all));
}

/* For one host, whose socket is tried first. */
static json_t *call_in_turn(struct contact *contact, struct error *err)
{
    for (;; clock_sleep_ms(SEARCH_PAUSE_MS)) {
        for (size_t i = 0; i < contact->count; i++) {
            struct candidate *candidate = &contact->candidates[i];
            struct client_request request = *contact->request;
            request.timeout_ms = time_left(contact);
            json_t *reply =
                client_call_while(&candidate->endpoint, &request, contact->patience, err);
            if (reply || (err->code != ECONNREFUSED && err->code != EHOSTDOWN))
                return reply;
            candidate->answer = *err;
        }
        if (check_hope(contact, err) < 0 || check_patience(contact, err) < 0)
            return NULL;
    }
}

static void send_pings(struct contact *contact)
{
    static const struct client_request ping = {"GET", "/v1/ping", NULL, PING_MS};
    int64_t now = clock_steady_ms();
    for (size_t i = 0; i < contact->count; i++) {
        struct candidate *candidate = &contact->candidates[i];
        if (candidate == contact->called || now < candidate->ping_at_ms)
            continue;
        bool is_sent =
            calls_start(contact->calls, i, &candidate->endpoint, &ping, &candidate->answer) == 0;
        candidate->ping_at_ms = is_sent ? INT64_MAX : now + WATCH_PAUSE_MS;
    }
}

static int send_request(struct contact *contact, struct candidate *active, struct error *err)
{
    struct client_request request = *contact->request;
    AUTO_FREE char *target =
        text_format(err, "%s%c" CONTACT_TERM "=%lld", request.target,
                    strchr(request.target, '?') ? '&' : '?', (long long)contact->term);
    request.target = target;
    request.timeout_ms = time_left(contact);
    contact->called = active;
    return target ? calls_start(contact->calls, THE_CALL, &active->endpoint, &request, err) : -1;
}

static int hear_ping(struct contact *contact, struct candidate *candidate, const json_t *reply,
                     struct error *err)
{
    candidate->ping_at_ms =
        clock_steady_ms() + (contact->called || reply ? WATCH_PAUSE_MS : SEARCH_PAUSE_MS);
    candidate->answer = reply ? (struct error){0} : *err;
    if (!reply)
        return 0;
    if (contact->called)
        return json_int_at(reply, "term") > contact->term
                   ? error_set(err, ECONNRESET, "another manager has taken over")
                   : 0;
    contact->term = json_int_at(reply, "term");
    return send_request(contact, candidate, err);
}

/* Returns 1 once there is a reply. */
static int hear(struct contact *contact, struct error *err)
{
    json_auto_t *reply = NULL;
    int slot = calls_next(contact->calls, TICK_MS, &reply, err);
    if (slot < 0)
        return 0;
    if (slot != THE_CALL)
        return hear_ping(contact, &contact->candidates[slot], reply, err);
    if ((contact->reply = TAKE(reply)))
        return 1;
    if (err->code != ECONNREFUSED && err->code != EHOSTDOWN)
        return -1;
    if (contact->called)
        contact->called->answer = *err;
    contact->called = NULL;
    return 0;
}

static json_t *call_the_active(struct contact *contact, struct error *err)
{
    AUTO(calls) calls = contact->calls = calls_create(THE_CALL + 1, err);
    for (int result = calls ? 0 : -1; result == 0;) {
        send_pings(contact);
        result = hear(contact, err);
        if (result == 0 && !contact->called)
            result = check_hope(contact, err);
        if (result == 0)
            result = check_patience(contact, err);
    }
    return contact->reply;
}

json_t *contact_manager(const struct config *config, const struct client_request *request,
                        const struct patience *patience, struct error *err)
{
    struct contact contact = {request, patience, .began_ms = clock_steady_ms()};
    json_t *reply = list_candidates(&contact, config, err) < 0 ? NULL
                    : contact.hosts.count > 1                  ? call_the_active(&contact, err)
                                                               : call_in_turn(&contact, err);
    strings_free(&contact.hosts);
    return reply;
}
