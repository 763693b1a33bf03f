#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "doctor/checks.h"
#include "slurm/lfsccm.h"

static PRINTF_LIKE(1, 0) json_t *format(const char *fmt, va_list args)
{
    char text[2 * LIMIT_ERROR_TEXT];
    vsnprintf(text, sizeof(text), fmt, args);
    return json_bytes(text);
}

static json_t *add(struct doctor *doctor, const char *check, enum grade grade, json_t *text)
{
    static const char *const grades[] = {"ok", "skipped", "warning", "problem"};
    json_t *finding =
        json_pack("{ss ss so}", "check", check, "status", grades[grade], "text", text);
    return json_array_append_new(doctor->findings, finding) < 0 ? NULL : finding;
}

json_t *doctor_say(struct doctor *doctor, const char *check, enum grade grade, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    json_t *finding = add(doctor, check, grade, format(fmt, args));
    va_end(args);
    return finding;
}

void doctor_fix(json_t *finding, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    json_object_set_new(finding, "fix", format(fmt, args));
    va_end(args);
}

json_t *doctor_cause(json_t *finding, const char *cause)
{
    json_object_set_new(finding, "cause", json_bytes(cause));
    return finding;
}

void doctor_approve(struct doctor *doctor, const char *check, const char *fmt, ...)
{
    for (size_t i = 0; i < json_array_size(doctor->findings); i++)
        if (strcmp(json_text_at(json_array_get(doctor->findings, i), "check"), check) == 0)
            return;
    va_list args;
    va_start(args, fmt);
    add(doctor, check, GRADE_OK, format(fmt, args));
    va_end(args);
}

static void check_configuration(struct doctor *doctor, struct config *config)
{
    struct error err;
    if (!config->file)
        doctor_fix(doctor_say(doctor, "configuration", GRADE_WARNING,
                              "there is none, so only millrace run and millrace copy work"),
                   "run millrace init, or for Slurm write " MILLRACE_SYSTEM_CONFIG
                   "; see millrace.conf(5)");
    else if (config_require_safe(config, &err) < 0)
        doctor_fix(doctor_say(doctor, "configuration", GRADE_PROBLEM, "%s", err.text),
                   "chown root and chmod go-w %s", config->file);
    if (lfsccm_complete(config, &err) < 0)
        doctor_fix(doctor_say(doctor, "configuration", GRADE_PROBLEM, "%s", err.text),
                   "correct that line");
    doctor_approve(doctor, "configuration", "%s", config->file ? config->file : "");
}

json_t *doctor_examine_failure(const struct error *failure)
{
    struct doctor doctor = {NULL, json_array()};
    doctor_fix(doctor_cause(doctor_say(&doctor, "configuration", GRADE_PROBLEM,
                                       "it cannot be read, so nothing else is checked"),
                            failure->text),
               "correct it; see millrace.conf(5)");
    return doctor.findings;
}

json_t *doctor_examine(struct config *config, const struct strings *servers, struct error *err)
{
    struct doctor doctor = {config, json_array()};
    check_configuration(&doctor, config);
    json_auto_t *slurm = check_slurm(&doctor);
    const char *plugstack = json_text_at(slurm, "PlugStackConfig");
    if (slurm)
        check_plugin(&doctor, plugstack);
    if (slurm || config->manager.host)
        check_munge(&doctor);
    check_manager(&doctor, slurm);
    check_cache(&doctor);
    check_pcc(&doctor);
    if (slurm)
        check_nodes(&doctor, plugstack);
    check_storage(&doctor);
    check_mds(&doctor, servers);
    if (!doctor.findings)
        error_memory(err);
    return doctor.findings;
}

json_t *doctor_examine_node(const struct config *config, const json_t *request, struct error *err)
{
    struct doctor doctor = {config, json_array()};
    json_int_t began_at = clock_wall_ms();
    check_plugin(&doctor, json_text_at(request, "plugstack"));
    check_cache(&doctor);
    check_pcc(&doctor);
    json_t *reply = json_pack("{ss sI sI sI so}", "version", MILLRACE_VERSION, "began_at", began_at,
                              "ended_at", (json_int_t)clock_wall_ms(), "rwid",
                              (json_int_t)(config->pcc.native_rw ? config->pcc.rwid : 0),
                              "findings", doctor.findings);
    if (!reply)
        error_memory(err);
    return reply;
}
