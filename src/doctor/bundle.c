/* doctor_bundle(). It takes only what is known to be harmless: no log, no environment, no policy,
 * and no words of a site's commands or a database. */
#include <string.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "config/blocks.h"
#include "doctor/checks.h"
#include "queue/contact.h"
#include "slurm/query.h"

#define LEFT_OUT "(left out)"

enum { TIMEOUT_MS = 20000 };

static bool may_be_secret(const struct block *setting)
{
    return blocks_is_named(setting->name, "postgres") ||
           blocks_is_named(setting->name, "endpoint") || strcasestr(setting->name, "command") ||
           strpbrk(setting->value, "@?");
}

static json_t *list_settings(const char *file)
{
    AUTO_BUFFER text = {0};
    struct error ignored;
    json_t *list = json_array();
    if (!file || file_read(AT_FDCWD, file, LIMIT_CONFIG_BYTES, &text, &ignored) < 0)
        return list;
    AUTO(block) root = blocks_parse(file, buffer_text(&text), text.length, &ignored);
    for (const struct block *block = root ? root->children : NULL; block; block = block->next)
        for (const struct block *item = block->policy_end ? NULL : block->children; item;
             item = item->next)
            if (item->value)
                json_array_append_new(
                    list, json_pack("{so so so}", "block", json_bytes(block->name), "name",
                                    json_bytes(item->name), "value",
                                    json_bytes(may_be_secret(item) ? LEFT_OUT : item->value)));
    return list;
}

static json_t *list_findings(const json_t *findings)
{
    static const char *const harmless[] = {"slurm", "plugin", "munge", "manager", "nodes", "cache"};
    json_t *list = json_deep_copy(findings);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *finding = json_array_get(list, i);
        size_t kind = 0;
        while (kind < COUNT_OF(harmless) &&
               strcmp(json_text_at(finding, "check"), harmless[kind]) != 0)
            kind++;
        if (kind == COUNT_OF(harmless) && json_object_get(finding, "cause"))
            json_object_set_new(finding, "cause", json_string(LEFT_OUT));
    }
    return list;
}

static json_t *describe_slurm(const struct config *config)
{
    static const char *const names[] = {
        "SLURM_VERSION",       "AuthType",         "BurstBufferType",
        "GresTypes",           "JobContainerType", "JobSubmitPlugins",
        "PlugStackConfig",     "PreemptMode",      "ProctrackType",
        "PrologEpilogTimeout", "PrologFlags",      "SchedulerParameters",
        "SchedulerType",       "SelectType",       "SlurmctldParameters",
        "TaskPlugin"};
    json_auto_t *all = query_settings(config, &(struct error){0});
    json_t *chosen = json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_object_set(chosen, names[i], json_object_get(all, names[i]));
    return chosen;
}

static bool has_found(const json_t *findings, const char *check)
{
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (strcmp(json_text_at(json_array_get(findings, i), "check"), check) == 0)
            return true;
    return false;
}

json_t *doctor_bundle(const struct config *config, const json_t *findings, struct error *err)
{
    struct utsname system = {0};
    const struct client_request request = {"GET", "/v1/status", NULL, TIMEOUT_MS};
    uname(&system);
    json_t *bundle = json_pack(
        "{ss sI so so so so so* so*}", "version", MILLRACE_VERSION, "made_at",
        (json_int_t)clock_wall_ms(), "kernel", json_bytes(system.release), "machine",
        json_bytes(system.machine), "findings", list_findings(findings), "settings",
        list_settings(config ? config->file : NULL), "slurm",
        has_found(findings, "timeouts") ? describe_slurm(config) : NULL, "status",
        has_found(findings, "alerts") ? contact_manager(config, &request, NULL, err) : NULL);
    if (!bundle)
        error_memory(err);
    return bundle;
}
