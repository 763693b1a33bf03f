/* check_slurm(): the controller's settings, and the shims beside slurm.conf. */
#include <string.h>

#include "base/host.h"
#include "base/text.h"
#include "base/units.h"
#include "doctor/checks.h"
#include "slurm/install.h"
#include "slurm/query.h"
#include "slurm/site.h"

#define REINSTALL "run millrace slurm install, and restart slurmctld"

enum { NO_EPILOG_TIMEOUT = 65534 };

static bool lists(const char *list, const char *name)
{
    for (const char *at = list; *at; at += strcspn(at, ","), at += *at == ',')
        if (text_starts_with(at, name) && strchr(",", at[strlen(name)]))
            return true;
    return false;
}

static void check_plugins(struct doctor *doctor, const json_t *slurm)
{
    const char *type = json_text_at(slurm, "BurstBufferType");
    const char *filters = json_text_at(slurm, "JobSubmitPlugins");
    if (strcmp(type, "burst_buffer/lua") != 0)
        doctor_fix(doctor_say(doctor, "burst buffer", GRADE_PROBLEM,
                              "Slurm's BurstBufferType is %s, so no job is staged",
                              *type ? type : "not set"),
                   "put BurstBufferType=burst_buffer/lua in slurm.conf, and restart slurmctld");
    if (!lists(filters, "lua") && !lists(filters, "job_submit/lua"))
        doctor_fix(doctor_say(doctor, "burst buffer", GRADE_PROBLEM,
                              "Slurm's JobSubmitPlugins lacks lua, so a job can start before the "
                              "output of the one that it follows is back"),
                   "add lua to JobSubmitPlugins in slurm.conf, and restart slurmctld");
}

static void check_shims(struct doctor *doctor)
{
    const char *const shims[] = {"burst_buffer.lua", "job_submit.lua"};
    struct error err;
    AUTO_FREE char *dir = config_slurm_directory(&err);
    AUTO_FREE char *directive = site_burst_buffer_setting("Directive");
    for (size_t i = 0; dir && i < COUNT_OF(shims); i++)
        if (install_check_shim(dir, shims[i], &err) < 0)
            doctor_fix(doctor_say(doctor, "burst buffer", GRADE_PROBLEM, "%s", err.text),
                       REINSTALL);
    if (!directive || strcmp(directive, "PCC") != 0)
        doctor_fix(
            doctor_say(doctor, "burst buffer", GRADE_PROBLEM,
                       "burst_buffer.conf lacks Directive=PCC, so Slurm passes over #PCC lines"),
            "put that line in %s/burst_buffer.conf, and restart slurmctld", dir ? dir : "");
}

/* Only the controller needs them, and a site need not copy them elsewhere. */
static bool has_shims(const json_t *slurm)
{
    struct host host = host_short();
    const char *controller = json_text_at(slurm, "SlurmctldHost[0]");
    AUTO_FREE char *shim = site_file("burst_buffer.lua");
    return (text_starts_with(controller, host.name) &&
            strchr(".(", controller[strlen(host.name)])) ||
           (shim && file_exists(AT_FDCWD, shim));
}

static void check_timeouts(struct doctor *doctor, const json_t *slurm, bool sees_files)
{
    const struct config *config = doctor->config;
    int64_t allowed = site_limits(config).stage_ms;
    /* From Slurm 25.05 the epilog can have a limit of its own. */
    const char *name =
        json_object_get(slurm, "EpilogTimeout") ? "EpilogTimeout" : "PrologEpilogTimeout";
    int64_t epilog = strtoll(json_text_at(slurm, name), NULL, 10);
    if (sees_files && allowed < config->slurm.stage_timeout)
        doctor_fix(doctor_say(doctor, "timeouts", GRADE_WARNING,
                              "Slurm's OtherTimeout leaves %s for staging, and stage_timeout is %s",
                              units_duration(allowed).text,
                              units_duration(config->slurm.stage_timeout).text),
                   "put OtherTimeout=%lld in burst_buffer.conf, and restart slurmctld",
                   (long long)install_other_timeout(config));
    if (epilog > 0 && epilog < NO_EPILOG_TIMEOUT && epilog * 1000 <= config->slurm.epilog_wait)
        doctor_fix(doctor_say(doctor, "timeouts", GRADE_PROBLEM,
                              "Slurm's %s is %s and epilog_wait is %s, so a long write-back drains "
                              "its node",
                              name, units_duration(epilog * 1000).text,
                              units_duration(config->slurm.epilog_wait).text),
                   "raise %s in slurm.conf, or lower slurm { epilog_wait }", name);
    doctor_approve(doctor, "timeouts", "Slurm waits as long as millrace does");
}

static bool expects_slurm(const struct config *config)
{
    AUTO_FREE char *file = site_file("slurm.conf");
    return config->slurm.commands || getenv("SLURM_CONF") || getenv("SLURM_CONF_SERVER") ||
           (file && file_exists(AT_FDCWD, file)) || file_exists(AT_FDCWD, "/run/slurm/conf");
}

json_t *check_slurm(struct doctor *doctor)
{
    struct error err;
    if (!expects_slurm(doctor->config)) {
        doctor_say(doctor, "slurm", GRADE_SKIPPED,
                   "there is no slurm.conf; set SLURM_CONF if it is elsewhere");
        return NULL;
    }
    json_t *slurm = query_settings(doctor->config, &err);
    if (!slurm) {
        doctor_fix(doctor_cause(doctor_say(doctor, "slurm", GRADE_PROBLEM, "Slurm cannot be asked"),
                                err.text),
                   err.code == ENOENT ? "set slurm { commands } to the directory of scontrol"
                                      : "see that slurmctld and munged run, as by scontrol ping");
        return NULL;
    }
    bool sees_files = has_shims(slurm);
    doctor_say(doctor, "slurm", GRADE_OK, "%s", json_text_at(slurm, "SLURM_VERSION"));
    check_plugins(doctor, slurm);
    if (sees_files)
        check_shims(doctor);
    else
        doctor_say(doctor, "burst buffer", GRADE_SKIPPED,
                   "for the shims, run this on the controller");
    doctor_approve(doctor, "burst buffer", "Slurm calls this release's shims");
    check_timeouts(doctor, slurm, sees_files);
    return slurm;
}
