/* check_manager(): whether it answers, its alerts, and its dashboard. */
#include <string.h>

#include "base/text.h"
#include "doctor/checks.h"
#include "queue/contact.h"

enum { TIMEOUT_MS = 20000 };

static json_t *ask(const struct doctor *doctor, const char *target, struct error *err)
{
    return contact_manager(doctor->config,
                           &(struct client_request){"GET", target, NULL, TIMEOUT_MS}, NULL, err);
}

static void check_alerts(struct doctor *doctor)
{
    struct error err;
    json_auto_t *overview = ask(doctor, "/v1/overview", &err);
    const json_t *alerts = json_object_get(overview, "alerts");
    if (!overview)
        doctor_cause(doctor_say(doctor, "alerts", GRADE_SKIPPED, "the manager gives none"),
                     err.text);
    for (size_t i = 0; i < json_array_size(alerts); i++) {
        const json_t *alert = json_array_get(alerts, i);
        bool is_error = strcmp(json_text_at(alert, "severity"), "error") == 0;
        json_t *finding = doctor_say(doctor, "alerts", is_error ? GRADE_PROBLEM : GRADE_WARNING,
                                     "the manager has an alert");
        json_object_set(finding, "cause", json_object_get(alert, "text"));
        doctor_fix(finding, "%s", json_text_at(alert, "fix"));
    }
    doctor_approve(doctor, "alerts", "the manager has none");
}

static void check_dashboard(struct doctor *doctor)
{
    const struct config *config = doctor->config;
    const char *listen = config->dashboard.listen;
    bool is_loopback = text_starts_with(listen, "127.") || strcmp(listen, "::1") == 0 ||
                       strcmp(listen, "localhost") == 0;
    struct error err;
    json_auto_t *link = contact_manager(
        config, &(struct client_request){"POST", "/v1/sign-in-links", NULL, TIMEOUT_MS}, NULL,
        &err);
    if (config->dashboard.serve && !link)
        doctor_fix(doctor_cause(
                       doctor_say(doctor, "dashboard", GRADE_WARNING, "the manager gives no link"),
                       err.text),
                   "free its port or change dashboard { port }, and reload the manager");
    if (config->dashboard.serve && !is_loopback && !config->dashboard.key)
        doctor_fix(doctor_say(doctor, "dashboard", GRADE_WARNING,
                              "it listens on %s without TLS, so its tokens can be overheard",
                              listen),
                   "set dashboard { certificate; key }, or listen on 127.0.0.1 behind a proxy");
}

void check_manager(struct doctor *doctor, bool has_slurm)
{
    struct error err;
    const struct config *config = doctor->config;
    if (!has_slurm && !contact_is_possible(config)) {
        doctor_say(doctor, "manager", GRADE_SKIPPED,
                   "none runs here, and manager { host } is not set");
        return;
    }
    json_auto_t *ping = ask(doctor, "/v1/ping", &err);
    if (!ping) {
        const char *fix = doctor_fix_for_munge(err.text);
        doctor_fix(
            doctor_cause(doctor_say(doctor, "manager", GRADE_PROBLEM, "it does not answer"),
                         err.text),
            "%s",
            fix ? fix
                : "start millraced manager; from other hosts it needs manager { host; listen }");
        return;
    }
    if (strcmp(json_text_at(ping, "version"), MILLRACE_VERSION) != 0)
        doctor_fix(doctor_say(doctor, "manager", GRADE_WARNING,
                              "it is not of this release, " MILLRACE_VERSION),
                   FIX_RELEASE);
    doctor_approve(doctor, "manager", "it answers");
    check_alerts(doctor);
    check_dashboard(doctor);
}
