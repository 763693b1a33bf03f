/* check_mds(): Lustre's coordinator and changelog, which only lctl on a metadata server shows. */
#include <string.h>
#include <sys/param.h>

#include "base/process.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "fs/lustre/changelog.h"
#include "fs/lustre/files.h"

enum { TIMEOUT_MS = 30000, MOST_BACKLOG = 1000000, SSH_FAILURE = 255 };

/* Adds what lctl prints for `pattern` to `targets`: for each MDT, its parameters by name. */
static int fetch(const char *server, const char *pattern, json_t *targets, struct error *err)
{
    AUTO_BUFFER text = {0};
    AUTO_BUFFER complaints = {0};
    const char *argv[] = {"ssh",  "-oBatchMode=yes", "--",    server,
                          "lctl", "get_param",       pattern, NULL};
    int status = process_run(server ? argv : argv + 4, TIMEOUT_MS, &text, &complaints, err);
    if (status < 0)
        return -1;
    if (status == SSH_FAILURE || status == 127)
        return error_set(err, EIO, "%.*s", (int)strcspn(buffer_text(&complaints), "\r\n"),
                         buffer_text(&complaints));
    /* A value runs on to the next line that starts as the pattern does. */
    char start[] = {'\n', pattern[0], pattern[1], pattern[2], '.', '\0'};
    for (char *at = text.data, *next; at && text_starts_with(at, start + 1); at = next) {
        if ((next = strstr(at, start)))
            *next++ = '\0';
        at += strlen(start + 1);
        const char *target = strsep(&at, ".");
        const char *name = strsep(&at, "=");
        if (at && !json_object_get(targets, target))
            json_object_set_new(targets, target, json_object());
        if (at)
            json_object_set_new(json_object_get(targets, target), name, json_bytes(at));
    }
    return 0;
}

static int fetch_all(const char *server, json_t *targets, struct error *err)
{
    static const char *const patterns[] = {"mdt.*.hsm_control", "mdt.*.hsm.max_requests",
                                           "mdt.*.hsm.policy", "mdt.*.hsm.agents",
                                           "mdd.*.changelog_users"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fetch(server, patterns[i], targets, err) < 0)
            return -1;
    return 0;
}

static int64_t count_agents(const char *agents, int64_t id)
{
    static const char key[] = " archive_id=";
    int64_t count = 0;
    for (char *at = strstr(agents, key); at; at = strstr(at, key)) {
        at += strlen(key);
        bool serves = text_starts_with(at, "ANY") || strtoll(at, &at, 10) == id;
        while (!serves && *at == ',')
            serves = strtoll(at + 1, &at, 10) == id;
        count += serves;
    }
    return count;
}

static void check_slots(struct doctor *doctor, const char *mdt, const json_t *target)
{
    const struct config *config = doctor->config;
    int64_t movers = 1;
    for (const struct archive_config *at = config->archives; at; at = at->next) {
        int64_t agents = count_agents(json_text_at(target, "hsm.agents"), at->id);
        movers = MAX(movers, agents);
        if (agents == 0)
            doctor_fix(
                doctor_say(doctor, "coordinator", GRADE_PROBLEM,
                           "%s has no copytool for archive %lld, so readers of released files wait",
                           mdt, (long long)at->id),
                "start millraced mover, or the manager, as root on a client");
    }
    int64_t slots = strtoll(json_text_at(target, "hsm.max_requests"), NULL, 10);
    if (slots / movers != config->lustre.max_requests)
        doctor_fix(
            doctor_say(
                doctor, "max_requests", GRADE_WARNING,
                "%s passes %lld at a time to %lld copytool%s, and millrace expects %lld for each",
                mdt, (long long)slots, (long long)movers, movers == 1 ? "" : "s",
                (long long)config->lustre.max_requests),
            "lctl set_param mdt.%s.hsm.max_requests=%lld, or change lustre { max_requests }", mdt,
            (long long)config->lustre.max_requests * movers);
}

static void check_coordinator(struct doctor *doctor, const char *mdt, const json_t *target)
{
    const struct config *config = doctor->config;
    bool is_hsm = config->lustre.hsm && !config->lustre.observe_only;
    const char *control = json_text_at(target, "hsm_control");
    if (!is_hsm && !config->pcc.native_rw)
        return;
    if (!text_starts_with(control, "enabled"))
        doctor_fix(doctor_say(doctor, "coordinator", GRADE_PROBLEM, "it is %.*s on %s",
                              (int)strcspn(control, "\n"), control, mdt),
                   "lctl set_param -P mdt.%s.hsm_control=enabled", mdt);
    else if (is_hsm)
        check_slots(doctor, mdt, target);
    if (strstr(json_text_at(target, "hsm.policy"), "[NoRetryAction]"))
        doctor_fix(
            doctor_say(doctor, "coordinator", GRADE_WARNING,
                       "%s has NoRetryAction, so readers get an error when a copytool is stopped",
                       mdt),
            "lctl set_param -P mdt.%s.hsm.policy=-NoRetryAction", mdt);
}

/* Each user's line is its id, perhaps with a name after a dash, and the last record that it
 * cleared. */
static bool check_readers(struct doctor *doctor, const char *mdt, const char *users,
                          const char *own)
{
    bool is_registered = false;
    int64_t last = strchr(users, ':') ? strtoll(strchr(users, ':') + 1, NULL, 10) : 0;
    for (const char *at = strstr(users, "\ncl"); at; at = strstr(at, "\ncl")) {
        char id[32];
        at++;
        snprintf(id, sizeof(id), "%.*s", (int)strcspn(at, "- \t\n"), at);
        int64_t backlog = last - strtoll(at + strcspn(at, " \t\n"), NULL, 10);
        bool is_own = strcmp(id, own) == 0;
        is_registered = is_registered || is_own;
        if (backlog <= MOST_BACKLOG)
            continue;
        json_t *finding = doctor_say(doctor, "changelog", GRADE_WARNING,
                                     "%s keeps %lld records for %s, and can fill up", mdt,
                                     (long long)backlog, id);
        if (is_own)
            doctor_fix(finding, "that is millrace: start the manager, and see millrace feed");
        else
            doctor_fix(finding, "if nothing reads as %s: lctl --device %s changelog_deregister %s",
                       id, mdt, id);
    }
    return is_registered;
}

static void check_changelog(struct doctor *doctor, const char *fs_name, const char *mdt,
                            const json_t *target)
{
    struct changelog log = {0};
    struct error err;
    uint32_t index = (uint32_t)strtoul(mdt + strlen(fs_name) + strlen("-MDT"), NULL, 16);
    const char *users = doctor->config->lustre.changelog_user;
    bool is_named = changelog_name(&log, fs_name, index, users, &err) == 0;
    if (check_readers(doctor, mdt, json_text_at(target, "changelog_users"),
                      is_named ? log.place.user : ""))
        return;
    doctor_fix(is_named ? doctor_say(doctor, "changelog", GRADE_PROBLEM,
                                     "%s has no user %s, so only scans keep the catalog", mdt,
                                     log.place.user)
                        : doctor_say(doctor, "changelog", GRADE_WARNING, "%s", err.text),
               "lctl --device %s changelog_register, and put its id in lustre { changelog_user }",
               mdt);
}

static int check_targets(struct doctor *doctor, const char *fs_name, json_t *targets)
{
    const char *mdt;
    json_t *target;
    int count = 0;
    json_object_foreach (targets, mdt, target) {
        if (!text_starts_with(mdt, fs_name) || !text_starts_with(mdt + strlen(fs_name), "-MDT"))
            continue;
        check_coordinator(doctor, mdt, target);
        check_changelog(doctor, fs_name, mdt, target);
        count++;
    }
    return count;
}

void check_mds(struct doctor *doctor, const struct strings *servers)
{
    struct error err;
    const struct config *config = doctor->config;
    AUTO(lustre) lustre =
        config->filesystem.path ? lustre_open(config->filesystem.path, &err) : NULL;
    json_auto_t *targets = json_object();
    if (!lustre && config->filesystem.path && config->lustre.hsm)
        doctor_fix(doctor_say(doctor, "coordinator", GRADE_PROBLEM, "lustre { hsm } is set, but %s",
                              err.text),
                   "mount Lustre there, and install its client library");
    if (!lustre)
        return;
    if (servers->count == 0)
        fetch_all(NULL, targets, &err);
    for (size_t i = 0; i < servers->count; i++)
        if (fetch_all(servers->items[i], targets, &err) < 0)
            doctor_fix(doctor_cause(doctor_say(doctor, "mds", GRADE_PROBLEM, "%s cannot be asked",
                                               servers->items[i]),
                                    err.text),
                       "see that ssh %s lctl version works without a password", servers->items[i]);
    int count = check_targets(doctor, lustre_name(lustre), targets);
    if (count == 0) {
        doctor_say(doctor, "mds", GRADE_SKIPPED,
                   "no MDT of %s is seen; name each metadata server with --mds",
                   lustre_name(lustre));
        return;
    }
    if (config->lustre.hsm && !config->lustre.observe_only)
        doctor_approve(doctor, "coordinator", "it runs on the %d MDT%s seen, with a copytool",
                       count, count == 1 ? "" : "s");
    doctor_approve(doctor, "changelog", "millrace is registered on the %d MDT%s seen", count,
                   count == 1 ? "" : "s");
}
