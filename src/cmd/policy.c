#include "cmd/policy.h"

#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "fs/lustre/layout_targets.h"

static const char help[] =
    "Usage: millrace policy check [FILE]\n"
    "       millrace policy run NAME [OPTION...]\n"
    "       millrace policy explain PATH\n"
    "Reads policies in robinhood v3's language. `check` judges their text. `run` does what the\n"
    "policy's triggers call for now. `explain` says which rule applies to PATH, why, and when.\n"
    "\n"
    "  -f, --file FILE     use these policies, not the configured ones\n"
    "  --json              print the result as JSON\n"
    "  -q, --quiet         print only errors and warnings\n"
    "\n"
    "For run:\n"
    "  -n, --dry-run       print each path that it would act on, and change nothing\n"
    "  --print0            end those paths with a NUL, and do not escape them\n"
    "  --all               act on all that is due, whatever the triggers say\n"
    "  --target KIND:NAME  the same for one user, group, projid, pool or ost, as in ost:3\n"
    "  --target-usage PCT  act until the file system, or that target, is this full\n"
    "  --below PATH        act only at and below PATH\n"
    "  --max-count N       stop after N actions\n"
    "  --max-volume SIZE   stop when their files' sizes add up to SIZE\n";

static void command_free(struct policy_command *command)
{
    cleanup_engine(&command->engine);
    cleanup_policies(&command->policies);
    cleanup_config(&command->config);
}

static void read_target(struct policy_command *command, const char *text)
{
    static const char *const names[] = {"ost", "user", "group", "pool", "projid", NULL};
    const char *colon = strchr(text, ':');
    struct error err;
    char kind[16];
    if (!colon || !colon[1])
        exit(cli_usage(command->cli, "--target is written KIND:NAME, such as ost:3"));
    snprintf(kind, sizeof(kind), "%.*s", (int)(colon - text), text);
    int found = source_choose("kind of target", kind, names, &err);
    command->target_kind = (enum trigger_kind)(TRIGGER_OST + found);
    command->target[0] = colon + 1;
    if (found < 0 ||
        (command->target_kind == TRIGGER_OST && osts_parse(colon + 1, &(struct osts){0}, &err) < 0))
        exit(cli_usage(command->cli, "--target: %s", err.text));
    if (command->target_kind == TRIGGER_PROJECT &&
        !text_to_number(colon + 1, UINT32_MAX, &(int64_t){0}))
        exit(cli_usage(command->cli, "--target: '%s' is not a project's number", colon + 1));
}

/* Returns whether an option was given that only `run` takes. */
static bool read_options(struct policy_command *command)
{
    static const struct option options[] = {{"file", required_argument, NULL, 'f'},
                                            {"json", no_argument, NULL, 'J'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {"dry-run", no_argument, NULL, 'n'},
                                            {"print0", no_argument, NULL, '0'},
                                            {"all", no_argument, NULL, 'a'},
                                            {"target-usage", required_argument, NULL, 'u'},
                                            {"target", required_argument, NULL, 't'},
                                            {"below", required_argument, NULL, 'b'},
                                            {"max-count", required_argument, NULL, 'c'},
                                            {"max-volume", required_argument, NULL, 'v'},
                                            CLI_HELP,
                                            {0}};
    struct cli *cli = command->cli;
    struct error err;
    bool is_for_run = false;
    for (int option; (option = cli_option(cli, ":f:qnh", options)) != -1;) {
        is_for_run = is_for_run || !strchr("fJq", option);
        command->file = option == 'f' ? optarg : command->file;
        command->tree = option == 'b' ? optarg : command->tree;
        command->as_json |= option == 'J';
        command->is_quiet |= option == 'q';
        command->is_dry |= option == 'n';
        command->ends_with_nul |= option == '0';
        command->ignores_triggers |= option == 'a';
        if (option == 't')
            read_target(command, optarg);
        if (option == 'c')
            command->limits.count = cli_count(cli, "--max-count", optarg, INT64_MAX / 2);
        if (option == 'v' && (command->limits.bytes = cli_size(cli, "--max-volume", optarg)) == 0)
            exit(cli_usage(cli, "--max-volume must be more than 0"));
        if (option == 'u' && source_share(optarg, &command->target_share, &err) < 0)
            exit(cli_usage(cli, "--target-usage: %s", err.text));
    }
    return is_for_run;
}

/* Whether the file is a millrace.conf, and not one of policies alone. */
static bool has_settings(const char *file)
{
    struct error ignored;
    struct stat status;
    AUTO_BUFFER text = {0};
    if (stat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
        file_read(AT_FDCWD, file, LIMIT_CONFIG_BYTES, &text, &ignored) < 0)
        return false;
    AUTO(block) root = blocks_parse(file, buffer_text(&text), text.length, &ignored);
    for (const struct block *at = root ? root->children : NULL; at; at = at->next)
        if (blocks_is_named(at->name, "filesystem") || blocks_is_named(at->name, "policy"))
            return true;
    return false;
}

static int load(struct policy_command *command, bool is_check)
{
    const struct reporter notices = {command->is_quiet ? report_nothing : cli_error_line, NULL};
    struct error err;
    if (is_check && command->file && has_settings(command->file))
        command->cli->config_file = TAKE(command->file);
    if ((!is_check || !command->file) && !(command->config = cli_config(command->cli)))
        return EXIT_USAGE;
    command->policies =
        policies_load(command->config, command->file, &cli_warnings,
                      is_check ? &notices : &(struct reporter){report_nothing, NULL}, &err);
    if (!command->policies)
        return cli_fail(&err, EXIT_USAGE);
    if (!command->file && command->policies->files.count == 0) {
        cli_error_line(NULL, "no policies are configured; add policy { file = FILE } to "
                             "millrace.conf, or give --file FILE");
        return EXIT_USAGE;
    }
    if (is_check)
        return 0;
    struct engine_setup setup = {command->config, command->policies, cli_errors,
                                 cli_warnings,    notices,           command->is_dry};
    if (!(command->engine = engine_open(&setup, &err)))
        return cli_fail_by_code(&err);
    engine_check_names(command->engine);
    return 0;
}

static int list_policies(const struct policy_command *command)
{
    json_auto_t *list = json_array();
    for (const struct policy *policy = command->policies->first; policy; policy = policy->next) {
        json_t *rules = json_array();
        int triggers = 0;
        for (const struct rule *rule = policy->rules; rule; rule = rule->next)
            json_array_append_new(rules,
                                  json_pack("{s:o, s:s}", "name", json_bytes(rule->name), "action",
                                            action_names[policy_action(policy, rule)->kind]));
        for (const struct trigger *trigger = policy->triggers; trigger; trigger = trigger->next)
            triggers++;
        int64_t count = (int64_t)json_array_size(rules);
        if (!command->as_json && !command->is_quiet)
            printf("%s: %d rule%s, %d trigger%s\n", policy->name, (int)count, cli_plural(count),
                   triggers, cli_plural(triggers));
        json_array_append_new(list, json_pack("{s:s, s:o, s:i}", "name", policy->name, "rules",
                                              rules, "triggers", triggers));
    }
    json_auto_t *result = json_pack("{s:O}", "policies", list);
    if (command->as_json)
        cli_print_json(result);
    else if (!command->is_quiet && !command->policies->first)
        puts("no policy is defined");
    return EXIT_SUCCESS;
}

int cmd_policy(struct cli *cli)
{
    static const char *const verbs[] = {"check", "run", "explain", NULL};
    enum { CHECK, RUN, EXPLAIN };
    __attribute__((cleanup(command_free))) struct policy_command command = {cli,
                                                                            .target_share = -1};
    struct error err;
    cli->help = help;
    bool is_for_run = read_options(&command);
    if (optind == cli->argc)
        return cli_usage(cli, "policy takes check, run or explain");
    int verb = source_choose("policy command", cli->argv[optind], verbs, &err);
    if (verb < 0)
        return cli_usage(cli, "%s", err.text);
    int count = cli->argc - optind - 1;
    command.operand = count > 0 ? cli->argv[optind + 1] : NULL;
    if (count > 1 || (verb == CHECK ? count == 1 && command.file : count == 0))
        return cli_usage(cli, "policy %s takes one %s", verbs[verb],
                         (const char *[]){"file", "policy's name", "path"}[verb]);
    if (is_for_run && verb != RUN)
        return cli_usage(cli, "policy %s takes only --file, --json and --quiet", verbs[verb]);
    if (verb == CHECK && command.operand)
        command.file = command.operand;
    command.is_dry = command.is_dry || verb == EXPLAIN;
    int status = load(&command, verb == CHECK);
    if (status != 0)
        return status;
    return verb == CHECK ? list_policies(&command)
                         : (verb == RUN ? policy_run : policy_explain)(&command);
}
