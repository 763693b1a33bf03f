/* check_nodes(): asks each node's daemon to check its node, and says once what many have said. */
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/host.h"
#include "base/pool.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "net/auth.h"
#include "slurm/dispatch.h"
#include "slurm/query.h"
#include "slurm/site.h"

enum { MOST_SKEW_MS = 2000 };

struct visit {
    const struct post *post;
    json_t *findings;
    int64_t rwid;
    bool is_only_gateway; /* and none of Slurm's nodes */
};

struct round {
    const struct config *config;
    const json_t *request;
    struct visit *visits;
};

static void explain_silence(struct doctor *own, const struct visit *visit, struct error *err)
{
    const char *fix = doctor_fix_for_munge(err->text);
    if (fix)
        doctor_fix(doctor_cause(doctor_say(own, "munge", GRADE_PROBLEM, "credentials are refused"),
                                err->text),
                   "%s", fix);
    else if (err->code == ENOENT)
        doctor_fix(
            doctor_say(own, "nodes", GRADE_WARNING, "the node daemon is of an earlier release"),
            FIX_RELEASE);
    else if (strstr(err->text, AUTH_MISDIRECTED) && visit->is_only_gateway)
        doctor_fix(
            doctor_say(own, "nodes", GRADE_PROBLEM, "that is not the gateway's own host name"),
            "set gateway { host } to what hostname prints there");
    else if (strstr(err->text, AUTH_MISDIRECTED))
        doctor_fix(
            doctor_say(own, "nodes", GRADE_PROBLEM, "the host's name is not Slurm's NodeHostname"),
            "correct NodeHostname in slurm.conf");
    else
        doctor_fix(
            doctor_say(own, "nodes", visit->is_only_gateway ? GRADE_WARNING : GRADE_PROBLEM,
                       "the node daemon %s",
                       err->code == ETIMEDOUT ? "does not answer in time" : "cannot be reached"),
            "start millraced node there, with node { listen } set and port %d open; if it "
            "will not start, run millrace doctor there",
            (int)own->config->node.port);
}

/* The node began after we asked, and ended before we heard. */
static void compare_clocks(struct doctor *own, const json_t *reply, int64_t asked_at)
{
    int64_t behind = asked_at - json_int_at(reply, "began_at");
    int64_t ahead = json_int_at(reply, "ended_at") - clock_wall_ms();
    if (MAX(behind, ahead) > MOST_SKEW_MS)
        doctor_fix(doctor_say(own, "clock", GRADE_WARNING, "the clock is %lld s %s this host's",
                              (long long)(MAX(behind, ahead) + 500) / 1000,
                              behind > 0 ? "behind" : "ahead of"),
                   "run chronyd or ntpd on every host; at five minutes MUNGE refuses all");
    doctor_approve(own, "clock", "the clock is within %d s of this host's", MOST_SKEW_MS / 1000);
}

static void visit_node(void *context, size_t i)
{
    const struct round *round = context;
    struct visit *visit = &round->visits[i];
    struct doctor own = {round->config, visit->findings = json_array()};
    struct error err;
    int64_t asked_at = clock_wall_ms();
    json_auto_t *reply = dispatch_checkup(round->config, visit->post, round->request, &err);
    if (!reply) {
        explain_silence(&own, visit, &err);
        return;
    }
    if (strcmp(json_text_at(reply, "version"), MILLRACE_VERSION) != 0)
        doctor_fix(doctor_say(&own, "nodes", GRADE_WARNING,
                              "the node daemon is of release %s, not " MILLRACE_VERSION,
                              json_text_at(reply, "version")),
                   FIX_RELEASE);
    doctor_approve(&own, "nodes", "the node daemon answers");
    compare_clocks(&own, reply, asked_at);
    json_array_extend(own.findings, json_object_get(reply, "findings"));
    visit->rwid = json_int_at(reply, "rwid");
}

static void compare_rwids(const struct round *round, size_t count)
{
    for (struct visit *visit = round->visits; visit < round->visits + count; visit++) {
        size_t sharers = 0;
        for (size_t i = 0; visit->rwid && i < count; i++)
            sharers += round->visits[i].rwid == visit->rwid;
        if (sharers > 1)
            doctor_fix(
                doctor_say(
                    &(struct doctor){round->config, visit->findings}, "pcc", GRADE_PROBLEM,
                    "several nodes have rwid %lld, so Lustre may ask the wrong one for a file",
                    (long long)visit->rwid),
                FIX_RWID);
    }
}

static void merge(struct doctor *doctor, json_t *said, const struct visit *visit)
{
    size_t i;
    json_t *finding;
    json_array_foreach (visit->findings, i, finding) {
        if (visit->is_only_gateway && strcmp(json_text_at(finding, "check"), "plugin") == 0)
            continue;
        AUTO_FREE char *key = json_dumps(finding, JSON_SORT_KEYS);
        if (key && !json_object_get(said, key)) {
            json_object_set(said, key, finding);
            json_object_set_new(finding, "nodes", json_array());
            json_array_append(doctor->findings, finding);
        }
        json_array_append_new(json_object_get(json_object_get(said, key), "nodes"),
                              json_bytes(visit->post->name));
    }
}

/* Those that Slurm has powered down, or has not yet brought up. */
static int list_sleepers(const struct config *config, struct strings *names, struct error *err)
{
    AUTO_TABLE nodes = {0};
    if (query_nodes(config, "", &nodes, err) < 0)
        return -1;
    for (size_t i = 0; i < nodes.rows; i++) {
        char *const *row = table_row(&nodes, i);
        if (strpbrk(row[NODE_STATE], "~#%") && strings_add(names, row[NODE_NAME], err) < 0)
            return -1;
    }
    strings_sort(names);
    return 0;
}

static bool is_visited(const char *host, const struct visit *visits, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(host_shorten(visits[i].post->hostname).name, host_shorten(host).name) == 0)
            return true;
    return false;
}

static int visit_all(struct doctor *doctor, const char *plugstack, struct error *err)
{
    AUTO_SITE site = {0};
    AUTO_RUN_RECORD nodes = {0};
    AUTO_STRINGS sleepers = {0};
    if (site_load(doctor->config, &site, err) < 0 || site_add_posts(&site, "", &nodes, err) < 0 ||
        list_sleepers(doctor->config, &sleepers, err) < 0)
        return -1;
    AUTO_FREE struct visit *visits = calloc(nodes.post_count + 1, sizeof(*visits));
    json_auto_t *request = json_pack("{ss}", "plugstack", plugstack);
    json_auto_t *said = json_object();
    if (!visits || !request)
        return error_memory(err);
    size_t count = 0;
    for (const struct post *post = nodes.posts; post < nodes.posts + nodes.post_count; post++)
        if (post->is_open && !strings_contain_sorted(&sleepers, post->name))
            visits[count++].post = post;
    size_t skipped = nodes.post_count - count;
    char *host = doctor->config->gateway.host;
    struct post gateway = {.name = host, .address = host, .hostname = host};
    if (host && !is_visited(host, visits, count))
        visits[count++] = (struct visit){&gateway, .is_only_gateway = true};
    struct round round = {doctor->config, request, visits};
    pool_for(count, DISPATCH_THREADS, visit_node, &round);
    compare_rwids(&round, count);
    for (size_t i = 0; i < count; i++) {
        merge(doctor, said, &visits[i]);
        json_decref(visits[i].findings);
    }
    if (skipped > 0)
        doctor_say(doctor, "nodes", GRADE_SKIPPED, "%zu are powered down, or not in lfsccm.conf",
                   skipped);
    return 0;
}

void check_nodes(struct doctor *doctor, const char *plugstack)
{
    struct error err;
    if (geteuid() != 0 && geteuid() != config_slurm_uid(doctor->config))
        doctor_say(doctor, "nodes", GRADE_SKIPPED, "only root and SlurmUser may ask them");
    else if (visit_all(doctor, plugstack, &err) < 0)
        doctor_fix(doctor_cause(doctor_say(doctor, "nodes", GRADE_PROBLEM, "they cannot be listed"),
                                err.text),
                   "see that sinfo works, and that lfsccm.conf is sound");
}
