/* index and label, which share the options of a model. */
#include <string.h>

#include "base/text.h"
#include "cmd/lore.h"
#include "lore/labelling.h"
#include "lore/report.h"
#include "lore/source.h"
#include "lore/threading.h"

#define SHARED_HELP                                                                     \
    "  --model-url URL         label with the model at this OpenAI-compatible server\n" \
    "  --model NAME            its name; by default the first that the server lists\n"  \
    "  --model-context TOKENS  how much it can read at once (4096)\n"                   \
    "  --model-limit N         label only the newest N threads that it has not\n"       \
    "  -j, --jobs N            requests to it at once (1)\n"                            \
    "  --json                  print the counts as JSON\n"                              \
    "\n"                                                                                \
    "A server's key goes in MILLRACE_MODEL_KEY.\n"

static const char index_help[] =
    "Usage: millrace-lore index [OPTION...] SOURCE...\n"
    "\n"
    "Adds what is new in each SOURCE, and labels the threads that changed. A source is an mbox,\n"
    "gzipped or not; a folder of them; a pipermail archive's address; a Maildir; a public-inbox;\n"
    "a git repository; or - for standard input.\n"
    "\n"
    "  -l, --list NAME         file the mail under this list, not under the source's name\n"
    "  --no-subject-threading  join messages only by their references\n" SHARED_HELP;

static const char label_help[] =
    "Usage: millrace-lore label [OPTION...]\n"
    "\n"
    "Has a model label the threads that it has not. With no model, labels all by the rules.\n"
    "\n"
    "  -l, --list NAME         give the model only this list\n" SHARED_HELP;

enum {
    MOST_WARNINGS = 20,
    PROGRESS_STEP = 1000,
    USUAL_CONTEXT = 4096,
    MOST_CONTEXT = 10000000,
    MOST_JOBS = 256
};

struct order {
    struct model_options model;
    struct model_run run;
    bool by_subject, wants_json;
};

static void parse(struct cli *cli, bool is_index, struct order *order)
{
    static const struct option options[] = {
        {"no-subject-threading", no_argument, NULL, 's'},
        {"list", required_argument, NULL, 'l'},
        {"model-url", required_argument, NULL, 'u'},
        {"model", required_argument, NULL, 'm'},
        {"model-context", required_argument, NULL, 'c'},
        {"model-limit", required_argument, NULL, 'n'},
        {"jobs", required_argument, NULL, 'j'},
        {"json", no_argument, NULL, 'J'},
        LORE_INDEX,
        CLI_HELP,
        {0},
    };
    const struct reporter warnings = {cli_warning_line, NULL};
    const char *key = getenv("MILLRACE_MODEL_KEY");
    bool needs_url = false;
    *order = (struct order){
        .model = {.key = key && *key ? key : NULL, .context = USUAL_CONTEXT, .notes = warnings},
        .run = {.limit = INT32_MAX, .jobs = 1, .warnings = warnings},
        .by_subject = true,
    };
    for (int option; (option = lore_option(cli, ":i:l:j:h", options + !is_index)) != -1;) {
        needs_url = needs_url || strchr("mcn", option) || (option == 'l' && !is_index);
        switch (option) {
        case 's':
            order->by_subject = false;
            break;
        case 'l':
            order->run.list = optarg;
            break;
        case 'u':
            order->model.url = optarg;
            break;
        case 'm':
            order->model.name = optarg;
            break;
        case 'c':
            order->model.context = cli_count(cli, "--model-context", optarg, MOST_CONTEXT);
            break;
        case 'n':
            order->run.limit = cli_count(cli, "--model-limit", optarg, INT32_MAX);
            break;
        case 'j':
            order->run.jobs = (int)cli_count(cli, "--jobs", optarg, MOST_JOBS);
            break;
        default:
            order->wants_json = true;
        }
    }
    const char *url = order->model.url;
    if (order->run.list && !*order->run.list)
        exit(cli_usage(cli, "--list needs a name"));
    if (!url && needs_url)
        exit(cli_usage(cli, "those options need --model-url"));
    if (url && !text_starts_with(url, "http://") && !text_starts_with(url, "https://"))
        exit(cli_usage(cli, "--model-url: '%s' does not start with http:// or https://", url));
}

static void show_intake(const struct intake *intake)
{
    if (intake->documents % PROGRESS_STEP == 0)
        fprintf(stderr, "\r\033[K%lld messages, %lld commits", (long long)intake->messages,
                (long long)intake->commits);
}

static void show_run(const struct model_run *run)
{
    fprintf(stderr, "\r\033[K%lld of %lld threads", (long long)run->labelled,
            (long long)run->wanted);
}

static void end_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

static void warn_of_broken(void *context, const char *text)
{
    const struct intake *intake = context;
    if (intake->broken <= MOST_WARNINGS + 1)
        cli_warning_line(NULL, intake->broken <= MOST_WARNINGS
                                   ? text
                                   : "further broken messages are only counted");
}

/* Returns the exit status, and adds to the counts. */
static int run_model(struct lore *lore, struct order *order, json_t *counts)
{
    struct error err;
    struct model_run *run = &order->run;
    run->progress = isatty(STDERR_FILENO) ? show_run : NULL;
    AUTO(model) model =
        report_check_list(lore, run->list, &err) < 0 ? NULL : model_open(&order->model, &err);
    int result = model ? labelling_by_model(lore, model, run, &err) : -1;
    end_progress();
    json_object_set_new(counts, "model",
                        json_pack("{sI,sI,sI}", "labelled", (json_int_t)run->labelled, "cached",
                                  (json_int_t)run->cached, "refused", (json_int_t)run->refused));
    if (model && !order->wants_json)
        printf("The model labelled %lld thread%s, %lld from its cached replies; %lld got no valid "
               "reply.\n",
               (long long)run->labelled, cli_plural(run->labelled), (long long)run->cached,
               (long long)run->refused);
    if (result < 0 && run->labelled > 0)
        error_prefix(&err, "stopped with its labels saved; run it again to go on");
    return result < 0 ? cli_fail(&err, EXIT_FAILURE) : run->refused > 0;
}

static int finish(struct lore *lore, struct order *order, json_t *counts, int status)
{
    if (order->model.url && run_model(lore, order, counts) != 0)
        status = EXIT_FAILURE;
    if (order->wants_json)
        lore_print_json(counts);
    return status;
}

static int read_sources(const struct cli *cli, const struct order *order, struct intake *intake,
                        struct error *err)
{
    if (intake_begin(intake, err) < 0)
        return -1;
    for (int i = optind; i < cli->argc; i++)
        if (source_read(intake, cli->argv[i], order->run.list, err) < 0 &&
            intake_survive(intake, err) < 0)
            return -1;
    if (intake_finish(intake, err) < 0 ||
        threading_update(intake->lore, order->by_subject, err) < 0)
        return -1;
    return labelling_by_rules(intake->lore, false, err);
}

int lore_index(struct cli *cli)
{
    struct error err;
    struct order order;
    cli->help = index_help;
    parse(cli, true, &order);
    if (optind == cli->argc)
        return cli_usage(cli, "name a source");
    AUTO(lore) lore = lore_open(cli->config_file, true, &err);
    struct intake intake = {.lore = lore,
                            .warnings = {warn_of_broken, &intake},
                            .failures = {cli_error_line, NULL},
                            .progress = isatty(STDERR_FILENO) ? show_intake : NULL};
    int threads = lore ? read_sources(cli, &order, &intake, &err) : -1;
    end_progress();
    if (threads < 0)
        return cli_fail(&err, EXIT_FAILURE);
    json_auto_t *counts =
        json_pack("{sI,sI,sI,sI,sI,sI,si}", "messages", (json_int_t)intake.messages, "commits",
                  (json_int_t)intake.commits, "duplicates", (json_int_t)intake.duplicates, "broken",
                  (json_int_t)intake.broken, "removed", (json_int_t)intake.removed, "failed",
                  (json_int_t)intake.failed, "threads", threads);
    if (!order.wants_json)
        printf("Added %lld message%s and %lld commit%s, and labelled %d thread%s. Skipped: %lld "
               "already known, %lld broken.\n",
               (long long)intake.messages, cli_plural(intake.messages), (long long)intake.commits,
               cli_plural(intake.commits), threads, cli_plural(threads),
               (long long)intake.duplicates, (long long)intake.broken);
    return finish(lore, &order, counts, intake.failed > 0);
}

int lore_label(struct cli *cli)
{
    struct error err;
    struct order order;
    cli->help = label_help;
    parse(cli, false, &order);
    if (optind < cli->argc)
        return cli_usage(cli, "it takes no arguments");
    /* Only to say so if there is no index, where a writer would make one. */
    AUTO(lore) lore = lore_open(cli->config_file, false, &err);
    if (lore) {
        lore_close(lore);
        lore = lore_open(cli->config_file, true, &err);
    }
    int threads = lore ? labelling_by_rules(lore, !order.model.url, &err) : -1;
    if (threads < 0)
        return cli_fail(&err, EXIT_FAILURE);
    json_auto_t *counts = json_pack("{si}", "threads", threads);
    if (!order.wants_json && !order.model.url)
        printf("The rules labelled %d thread%s.\n", threads, cli_plural(threads));
    return finish(lore, &order, counts, EXIT_SUCCESS);
}
