/* millrace policy run. */
#include "base/clock.h"
#include "base/json.h"
#include "catalog/scan.h"
#include "cmd/policy.h"
#include "policy/past_runs.h"

struct listing {
    const struct policy_command *command;
    int64_t count;
};

static int print_deed(void *context, const struct deed *deed, struct error *err)
{
    struct listing *listing = context;
    if (listing->command->as_json) {
        json_auto_t *item = trigger_deed_to_json(deed, err);
        return item ? cli_print_item("actions", item, listing->count++ == 0, err) : -1;
    }
    AUTO_FREE char *path = subject_path(&deed->subject, err);
    if (!path)
        return -1;
    if (listing->command->ends_with_nul)
        printf("%s%c", path, '\0');
    else
        text_print_line(stdout, "", path);
    return 0;
}

static int scan_first(struct engine *engine, struct error *err)
{
    const struct engine_setup *setup = &engine->setup;
    int has_catalog = trigger_has_catalog(setup->config, err);
    if (has_catalog != 0)
        return has_catalog;
    if (setup->is_dry) {
        report(&setup->warnings,
               "no scan has covered the whole file system yet; run millrace scan");
        return 0;
    }
    report(&setup->notices, "no scan has covered the whole file system yet, so one does now");
    AUTO_STRINGS root = {0};
    AUTO(catalog) catalog = catalog_open(&setup->config->catalog, CATALOG_WRITE, err);
    struct scan_options options = {.problems = setup->warnings};
    if (!catalog || strings_add(&root, "", err) < 0)
        return -1;
    return catalog_scan(catalog, engine->fs, &root, &options, &(struct scan_totals){0}, err);
}

static int take_turn(struct engine *engine, const struct policy *policy, struct error *err)
{
    if (engine->setup.is_dry || engine_lock(engine, policy, false, err) == 0)
        return 0;
    if (err->code != EWOULDBLOCK)
        return -1;
    report(&engine->setup.warnings, "waiting for another run of %s", policy->name);
    return engine_lock(engine, policy, true, err);
}

static int fire(struct policy_command *command, struct firing *firing, struct error *err)
{
    const struct engine *engine = firing->engine;
    const struct threshold mark = {command->target_share >= 0, false, true, command->target_share};
    enum trigger_kind kind = *command->target ? command->target_kind : TRIGGER_GLOBAL;
    const struct trigger by_hand = {kind, *command->target ? command->target : NULL, .high = mark,
                                    .low = mark, .spot = firing->policy->spot};
    if ((kind == TRIGGER_OST || kind >= TRIGGER_POOL) && !fs_lustre(engine->fs))
        return error_set(err, EINVAL, "%s is not on Lustre, so it has no such target",
                         fs_path(engine->fs));
    if ((!command->is_dry && trigger_require_allowed(command->config, firing->policy, err) < 0) ||
        take_turn(firing->engine, firing->policy, err) < 0 || scan_first(firing->engine, err) < 0)
        return -1;
    int64_t began_at = clock_wall_ms();
    int has_run = mark.is_set || *command->target ? trigger_fire(firing, &by_hand, err)
                  : command->ignores_triggers     ? trigger_fire(firing, NULL, err)
                                                  : trigger_fire_all(firing, err);
    past_runs_add(firing, began_at, has_run, err);
    return has_run;
}

static void print_json(const struct firing *firing, const struct listing *listing, bool has_run)
{
    json_auto_t *result = trigger_totals_to_json(firing, has_run);
    if (!listing->command->is_dry) {
        cli_print_json(result);
        return;
    }
    fputs(listing->count > 0 ? "\n], " : "{\"actions\": [], ", stdout);
    json_dumpf(result, stdout, JSON_EMBED);
    puts("}");
}

int policy_run(struct policy_command *command)
{
    struct error err;
    struct listing listing = {command, 0};
    const struct policy *policy = policies_find(command->policies, command->operand, &err);
    if (!policy)
        return cli_fail(&err, EXIT_USAGE);
    if (!policy->rules) {
        error_set(&err, EINVAL, "policy '%s' has no rules; add a block %s_rules", policy->name,
                  policy->name);
        return cli_fail(&err, EXIT_USAGE);
    }
    AUTO_FREE char *tree =
        command->tree ? fs_locate(command->config->filesystem.path, command->tree, &err) : NULL;
    if (command->tree && !tree)
        return cli_fail(&err, EXIT_USAGE);
    struct firing firing = {command->engine,        policy,
                            tree ? tree : "",       command->limits,
                            {print_deed, &listing}, .lineup = NULL};
    int has_run = fire(command, &firing, &err);
    cleanup_db(&firing.lineup);

    AUTO_BUFFER summary = {0};
    if (has_run == 0 && *command->target && command->target_share < 0)
        buffer_printf(&summary, "%s: the catalog has nothing of that target", policy->name);
    else if (has_run == 0)
        buffer_printf(&summary, "%s: usage is below the high mark, so nothing is done; see --all",
                      policy->name);
    else
        trigger_summarise(&firing, &summary);
    bool has_news = has_run >= 0 || firing.totals.done > 0;
    if (command->as_json && has_news)
        print_json(&firing, &listing, has_run != 0);
    else if (has_news && (!command->is_quiet || firing.totals.end == RUN_TOO_MANY_FAILURES))
        text_print_line(command->is_dry ? stderr : stdout, "", buffer_text(&summary));
    if (has_run < 0)
        return cli_fail_by_code(&err);
    return firing.totals.failed > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
