#include "hsm/undelete.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "cmd/verb.h"
#include "hsm/enrol.h"
#include "hsm/hollow.h"

static const char help[] =
    "Usage: millrace undelete [OPTION...] PATH...\n"
    "Brings back what is missing at each PATH from the archive. It overwrites nothing.\n"
    "\n"
    "  --to DEST         put the one PATH there, not in its own place\n"
    "  --as-of TIME      as it was archived then, such as '2026-01-31 14:05' or '3h ago'\n"
    "  --list            only list what would come back\n" VERB_RELEASED_HELP VERB_HELP;

struct lister {
    bool as_json;
    int64_t count;
};

static int print_entry(void *context, const char *path, const struct name *name,
                       const struct node *node, struct error *err)
{
    struct lister *lister = context;
    int64_t size = S_ISREG(node->entry.mode) ? (int64_t)node->entry.size : 0;
    if (lister->as_json) {
        json_auto_t *item =
            json_pack("{sosIsIso}", "path", json_bytes(path), "size", (json_int_t)size, "recorded",
                      (json_int_t)(node->since / NS_PER_MS), "deleted",
                      name->until ? json_integer(name->until / NS_PER_MS) : json_null());
        return cli_print_item("files", item, lister->count++ == 0, err);
    }
    char columns[128];
    if (lister->count++ == 0)
        printf("%-19s  %-19s  %10s  PATH\n", "ARCHIVED", "FOUND DELETED", "SIZE");
    snprintf(columns, sizeof(columns), "%-19s  %-19s  %10s  ",
             units_moment(node->since / NS_PER_MS).text, units_moment(name->until / NS_PER_MS).text,
             S_ISREG(node->entry.mode) ? units_size(size).text : "-");
    text_print_line(stdout, columns, path);
    return 0;
}

static int undelete_all(struct verb *verb, struct undelete *request, struct error *err)
{
    struct hsm *hsm = &verb->hsm;
    for (size_t i = 0; i < verb->paths.count; i++) {
        request->path = verb->paths.items[i];
        if (hsm_undelete(hsm, request, err) == 0)
            continue;
        if (err->code != ENOENT || verb->paths.count == 1)
            return -1;
        hsm->failed++;
        cli_error_line(NULL, err->text);
    }
    /* The root itself may be a new directory by now. */
    bool is_whole = !*verb->paths.items[0] && !request->to && !request->as_of && !request->list;
    if (!is_whole || hsm->failed > 0)
        return 0;
    if ((!hsm->fs && hsm_open_tree(hsm, hsm->config->filesystem.path, err) < 0) ||
        hsm_note_heir(hsm, err) < 0)
        return -1;
    hsm_update_catalog(hsm, &verb->paths);
    return 0;
}

/* `expire` looks for released files only on the tree's own file system. */
static int open_for(struct verb *verb, const struct undelete *request)
{
    struct error err;
    AUTO_FREE char *inside =
        request->to ? fs_locate(verb->config->filesystem.path, request->to, &err) : NULL;
    if (!request->list && (!request->to || inside) && enrol_require_acting(verb->config, &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    if (!request->as_released || request->list)
        return verb_open_chosen(verb, ARCHIVE_READ);
    if (request->to && !inside) {
        error_prefix(&err, "released files must be in the tree");
        return cli_fail(&err, EXIT_USAGE);
    }
    int status = verb_open_to_write(verb, false);
    return status == 0 && hollow_prepare(&verb->hsm, fs_root(verb->hsm.fs), &err) < 0
               ? cli_fail(&err, EXIT_FAILURE)
               : status;
}

int cmd_undelete(struct cli *cli)
{
    static const struct option options[] = {{"to", required_argument, NULL, 't'},
                                            {"as-of", required_argument, NULL, 'a'},
                                            {"list", no_argument, NULL, 'l'},
                                            VERB_RELEASED,
                                            VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli};
    struct lister lister = {0};
    struct undelete request = {.context = &lister};
    for (int option; (option = verb_option(&verb, help, options)) != -1;) {
        request.to = option == 't' ? optarg : request.to;
        request.as_of = option == 'a' ? verb_moment(&verb, optarg) : request.as_of;
        request.list = option == 'l' ? print_entry : request.list;
        request.as_released = request.as_released || option == 'R';
    }
    if (optind == cli->argc)
        return cli_usage(cli, "undelete takes at least one path");
    if (request.to && (cli->argc - optind > 1 || !*request.to))
        return cli_usage(cli, "--to takes a destination for one path");
    struct error err;
    AUTO_FREE char *to = request.to ? path_from_here(request.to, &err) : NULL;
    if (request.to && !(request.to = to))
        return cli_fail(&err, EXIT_FAILURE);
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    if (status != 0 || (status = open_for(&verb, &request)) != 0)
        return status;

    lister.as_json = verb.as_json;
    if (request.list) {
        progress_stop(&verb.progress);
        verb.is_quiet = true;
        verb.as_json = false;
    }
    int result = undelete_all(&verb, &request, &err);
    if (result == 0 && request.list && lister.as_json)
        cli_end_items("files", lister.count);
    return verb_finish_undeleting(&verb, result, &err, &request);
}
