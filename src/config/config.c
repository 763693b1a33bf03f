#include "config/config.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/user.h"
#include "config/blocks.h"
#include "config/places.h"
#include "config/setting.h"

/* clang-format off */
#define SETTING(block, name, kind, preset) \
    {#block, #name, SETTING_##kind, offsetof(struct config, block) + \
     offsetof(__typeof__((struct config){0}.block), name), preset, 0, 0}
/* clang-format on */

static const struct setting settings[] = {
    SETTING(filesystem, path, PATH, NULL),
    SETTING(catalog, file, PATH, NULL),
    SETTING(catalog, postgres, TEXT, NULL),
    SETTING(catalog, shared_directory, PATH, NULL),
    SETTING(feed, follow, SWITCH, "yes"),
    SETTING(feed, follow_system_disk, SWITCH, "no"),
    SETTING(feed, follow_reads, SWITCH, "no"),
    SETTING(feed, delay, DURATION, "1s"),
    SETTING(feed, scan_interval, DURATION, "1h"),
    SETTING(feed, rescan_interval, DURATION, "1d"),
    SETTING(lustre, hsm, SWITCH, "no"),
    SETTING(lustre, observe_only, SWITCH, "no"),
    SETTING(lustre, max_requests, NUMBER, "3"),
    SETTING(lustre, changelog_user, TEXT, NULL),
    SETTING(lustre, posix_archives, TEXT, NULL),
    SETTING(lustre, other_archives, TEXT, NULL),
    SETTING(pcc, directory, PATH, NULL),
    SETTING(pcc, roid, NUMBER, NULL),
    SETTING(pcc, rwid, NUMBER, NULL),
    SETTING(pcc, native_rw, SWITCH, "no"),
    SETTING(policy, file, PATHS, NULL),
    SETTING(policy, audit_log, PATH, NULL),
    SETTING(cache, directory, PATH, NULL),
    SETTING(cache, size, SIZE, NULL),
    SETTING(cache, bandwidth, SIZE, NULL),
    SETTING(cache, threads, THREADS, NULL),
    SETTING(manager, host, TEXT, NULL),
    SETTING(manager, listen, TEXT, "127.0.0.1"),
    SETTING(manager, port, PORT, "7940"),
    SETTING(manager, socket, PATH, NULL),
    SETTING(manager, state_directory, PATH, NULL),
    SETTING(manager, history, DURATION, "30d"),
    SETTING(dashboard, serve, SWITCH, "yes"),
    SETTING(dashboard, listen, TEXT, "127.0.0.1"),
    SETTING(dashboard, port, PORT, "7942"),
    SETTING(dashboard, url, TEXT, NULL),
    SETTING(dashboard, certificate, PATH, NULL),
    SETTING(dashboard, key, PATH, NULL),
    SETTING(dashboard, metrics_token_file, PATH, NULL),
    SETTING(gpu, sample, SWITCH, "yes"),
    SETTING(gpu, interval, DURATION, "5s"),
    SETTING(queue, lease, DURATION, "15s"),
    SETTING(queue, spare_mover, SWITCH, "yes"),
    SETTING(queue, users_may_remove, SWITCH, "yes"),
    SETTING(queue, alert_command, PATH, NULL),
    SETTING(mover, slots, THREADS, "2"),
    SETTING(mover, bandwidth, SIZE, NULL),
    SETTING(mover, threads, THREADS, NULL),
    SETTING(node, listen, TEXT, "127.0.0.1"),
    SETTING(node, port, PORT, "7941"),
    SETTING(node, report_interval, DURATION, "30s"),
    SETTING(slurm, user, TEXT, "slurm"),
    SETTING(slurm, commands, PATH, NULL),
    SETTING(slurm, lfsccm_conf, PATH, NULL),
    SETTING(slurm, stage_timeout, DURATION, "1h"),
    SETTING(slurm, epilog_wait, DURATION, "5m"),
    SETTING(slurm, manager_wait, DURATION, "30s"),
    SETTING(slurm, node_wait, DURATION, "2m"),
    SETTING(slurm, suspend_program, PATH, NULL),
    SETTING(planner, prefetch, SWITCH, "yes"),
    SETTING(planner, interval, DURATION, "10s"),
    SETTING(planner, horizon, DURATION, "10h"),
    SETTING(planner, settle, DURATION, "45s"),
    SETTING(planner, bandwidth, SIZE, NULL),
    SETTING(planner, transfers, THREADS, "16"),
    SETTING(planner, steer, SWITCH, "no"),
    SETTING(gateway, host, TEXT, NULL),
    SETTING(gateway, nodes, TEXT, NULL),
    SETTING(gateway, paths, PATHS, NULL),
    SETTING(munge, socket, PATH, NULL),
};

void config_free(struct config *config)
{
    settings_free(settings, COUNT_OF(settings), config);
    archive_config_free(config->archives);
    free(config->catalog.shared);
    free(config->file);
    free(config);
}

static int unknown(const struct block *block, const struct block *item, struct error *err)
{
    const char *names[COUNT_OF(settings) + 2] = {block ? NULL : "archive"};
    size_t count = !block;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (item->value && blocks_is_named(item->name, settings[i].name))
            return error_set(err, EINVAL, "'%s' belongs in block '%s'", item->name,
                             settings[i].block);
        if (!block || blocks_is_named(block->name, settings[i].block))
            names[count++] = block ? settings[i].name : settings[i].block;
    }
    return setting_refuse_unknown(item->value ? "setting" : "block", item->name, names, err);
}

static int apply_setting(struct config *config, const struct block *block, const struct block *item,
                         int lines[], struct error *err)
{
    for (size_t i = 0; item->value && i < COUNT_OF(settings); i++) {
        if (!blocks_is_named(block->name, settings[i].block) ||
            !blocks_is_named(item->name, settings[i].name))
            continue;
        if (lines[i])
            return error_set(err, EINVAL, "'%s' is already set on line %d", item->name, lines[i]);
        lines[i] = item->line;
        return setting_apply(&settings[i], item->name, item->value, config, err);
    }
    return unknown(block, item, err);
}

static bool is_known_block(const struct block *block)
{
    for (size_t i = 0; !block->value && i < COUNT_OF(settings); i++)
        if (blocks_is_named(block->name, settings[i].block))
            return true;
    return false;
}

static int read_settings(struct config *config, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (file_read(AT_FDCWD, config->file, LIMIT_CONFIG_BYTES, &text, err) < 0)
        return -1;
    AUTO(block) root = blocks_parse(config->file, buffer_text(&text), text.length, err);
    if (!root)
        return -1;
    int lines[COUNT_OF(settings)] = {0};
    for (const struct block *block = root->children; block; block = block->next) {
        if (!block->value && blocks_is_named(block->name, "archive")) {
            if (archive_config_read(config->file, block, &config->archives, err) < 0)
                return -1;
            continue;
        }
        if (block->policy_end) {
            config->policy.is_inline = true;
            continue;
        }
        if (!is_known_block(block) && unknown(NULL, block, err) < 0)
            return error_wrap(err, "%s:%d:%d", config->file, block->line, block->column);
        for (const struct block *item = block->children; item; item = item->next)
            if (apply_setting(config, block, item, lines, err) < 0)
                return error_wrap(err, "%s:%d:%d", config->file, item->line, item->column);
    }
    return 0;
}

int config_manager_hosts(const struct config *config, struct strings *hosts, struct error *err)
{
    for (const char *at = config->manager.host; at; at = *at ? at + 1 : NULL) {
        at += strspn(at, " \t");
        size_t length = strcspn(at, ", \t");
        if (strings_addf(hosts, err, "%.*s", (int)length, at) < 0)
            return -1;
        at += length + strspn(at + length, " \t");
        if (length == 0 || (*at && *at != ',') || hosts->count > LIMIT_MANAGER_HOSTS)
            return error_set(err, EINVAL,
                             "%s: manager { host } takes up to %d names, with commas between them",
                             config->file, LIMIT_MANAGER_HOSTS);
    }
    return 0;
}

static int load(struct config *config, const char *file, struct error *err)
{
    if (settings_preset(settings, COUNT_OF(settings), config, err) < 0)
        return -1;
    if (file ? !(config->file = path_from_here(file, err)) : places_find_file(config, err) < 0)
        return -1;
    if (config->file && read_settings(config, err) < 0)
        return -1;
    if (config->queue.lease < 1000 || config->mover.slots > LIMIT_MOVER_SLOTS)
        return error_set(err, EINVAL,
                         "%s: a lease must be at least 1s, and a mover has at most %d slots",
                         config->file, LIMIT_MOVER_SLOTS);
    if (config->gpu.interval < 100 || config->node.report_interval < 100)
        return error_set(err, EINVAL,
                         "%s: gpu { interval } and node { report_interval } must be at least 100ms",
                         config->file);
    if (!config->dashboard.certificate != !config->dashboard.key)
        return error_set(err, EINVAL, "%s: block 'dashboard' needs both certificate and key",
                         config->file);
    int given = !!config->gateway.host + !!config->gateway.nodes + !!config->gateway.paths.count;
    if (given != 0 && given != 3)
        return error_set(err, EINVAL, "%s: block 'gateway' needs host, nodes and paths",
                         config->file);
    AUTO_STRINGS hosts = {0};
    return config_manager_hosts(config, &hosts, err) < 0 ? -1 : places_fill(config, err);
}

struct config *config_load(const char *file, struct error *err)
{
    AUTO(config) config = calloc(1, sizeof(*config));
    if (!config) {
        error_memory(err);
        return NULL;
    }
    return load(config, file, err) < 0 ? NULL : TAKE(config);
}

char *config_slurm_directory(struct error *err)
{
    const char *file = getenv("SLURM_CONF");
    return path_parent(file && *file == '/' ? file : "/etc/slurm/slurm.conf", err);
}

uid_t config_slurm_uid(const struct config *config)
{
    uid_t uid;
    struct error ignored;
    return user_find_uid(config->slurm.user, &uid, &ignored) < 0 ? 0 : uid;
}

int config_require_safe(const struct config *config, struct error *err)
{
    struct stat found;
    if (!config->file)
        return 0;
    if (stat(config->file, &found) < 0)
        return error_sys(err, "%s", config->file);
    if (found.st_uid != 0 && found.st_uid != geteuid())
        return error_set(err, EPERM, "%s belongs to uid %u; run chown root on it", config->file,
                         found.st_uid);
    if (found.st_mode & (S_IWGRP | S_IWOTH))
        return error_set(err, EPERM, "others can change %s; run chmod go-w on it", config->file);
    return 0;
}
