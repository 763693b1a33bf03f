#include "hsm/state.h"

#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "cmd/verb.h"

static const char help[] =
    "Usage: millrace state [OPTION...] PATH...\n"
    "Says of each file at or below PATH whether it is new, archived, dirty, released or lost.\n"
    "\n"
    "  --confirm         ask the archive's confirm_command about each copy\n"
    "  --no-wait         changes nothing here\n" VERB_HELP;

struct printer {
    struct verb *verb;
    struct hsm *hsms;
    bool confirms;
    int64_t count;
    char *confirmed_key; /* the last one that was asked about */
    int was_confirmed;
};

static const struct archive *archive_of(const struct printer *printer, int64_t id)
{
    const struct hsm *hsm = printer->hsms;
    while (hsm->archive->config->id != id)
        hsm++;
    return hsm->archive;
}

static int confirm(struct printer *printer, const struct file_state *state, struct error *err)
{
    if (!printer->confirms || state->state != CATALOG_ARCHIVED || !*state->key || *state->source)
        return 1;
    if (!printer->confirmed_key || strcmp(printer->confirmed_key, state->key) != 0) {
        if (text_replace(&printer->confirmed_key, state->key, err) < 0)
            return -1;
        printer->was_confirmed =
            store_confirm(archive_of(printer, state->archive_id)->packs, state->key, err);
    }
    return printer->was_confirmed;
}

static int print_json(struct printer *printer, const char *path, const char *word,
                      const struct file_state *state, struct error *err)
{
    json_auto_t *item = json_pack("{soss}", "path", json_bytes(path), "state", word);
    if (state->archive_id != 0) {
        json_object_set_new(item, "archive_id", json_integer(state->archive_id));
        json_object_set_new(item, "recorded", json_integer(state->recorded / NS_PER_MS));
    }
    if (*state->key) {
        const char *source = *state->source
                                 ? state->source
                                 : store_url(archive_of(printer, state->archive_id)->packs);
        AUTO_FREE char *copy = path_join(source, state->key, err);
        json_object_set_new(item, "version", json_string(state->version));
        json_object_set_new(item, "checksum", json_string(state->checksum));
        json_object_set_new(item, "copy", json_bytes(copy ? copy : ""));
    }
    return cli_print_item("files", item, printer->count++ == 0, err);
}

static int print_state(void *context, const struct file_state *state, struct error *err)
{
    struct printer *printer = context;
    AUTO_FREE char *path = path_join(printer->hsms->shown_root, state->path, err);
    int is_confirmed = path ? confirm(printer, state, err) : -1;
    if (is_confirmed < 0)
        return -1;
    const char *word = is_confirmed ? catalog_state_names[state->state] : "pending";
    if (printer->verb->as_json)
        return print_json(printer, path, word, state, err);
    char column[16];
    snprintf(column, sizeof(column), "%-9s", word);
    text_print_line(stdout, column, path);
    return 0;
}

static int print_all(struct printer *printer, struct error *err)
{
    struct verb *verb = printer->verb;
    size_t count = 0;
    for (const struct archive_config *at = verb->config->archives; at; at = at->next) {
        if (verb->archive_id != 0 && verb->archive_id != at->id)
            continue;
        struct hsm *hsm = &printer->hsms[count++];
        *hsm =
            (struct hsm){verb->config, cli_errors, .warnings = cli_warnings,
                         .mover = {verb->hsm.mover.bandwidth, .threads = verb->hsm.mover.threads}};
        if (hsm_open(hsm, at, ARCHIVE_READ, err) < 0)
            return verb_explain_opening(verb, err);
    }
    if (hsm_open_tree(printer->hsms, verb->config->filesystem.path, err) < 0 ||
        hsm_state(printer->hsms, count, &verb->paths, print_state, printer, err) < 0)
        return -1;
    if (verb->as_json)
        cli_end_items("files", printer->count);
    return 0;
}

int cmd_state(struct cli *cli)
{
    static const struct option options[] = {
        {"confirm", no_argument, NULL, 'c'}, {"no-wait", no_argument, NULL, 'n'}, VERB_OPTIONS};
    AUTO_VERB verb = {.cli = cli};
    struct printer printer = {.verb = &verb};
    for (int option; (option = verb_option(&verb, help, options)) != -1;)
        printer.confirms = printer.confirms || option == 'c';
    if (optind == cli->argc)
        return cli_usage(cli, "state takes at least one path");
    int status = verb_configure(&verb, cli->argv + optind, cli->argc - optind);
    if (status != 0)
        return status;

    struct error err;
    size_t count = 1;
    for (const struct archive_config *at = verb.config->archives; at->next; at = at->next)
        count++;
    AUTO_FREE struct hsm *hsms = printer.hsms = calloc(count, sizeof(*hsms));
    if (!hsms ? error_memory(&err) : print_all(&printer, &err))
        status = cli_fail(&err, EXIT_FAILURE);
    for (size_t i = 0; hsms && i < count; i++) {
        status = hsms[i].failed > 0 ? EXIT_FAILURE : status;
        hsm_close(&hsms[i]);
    }
    free(printer.confirmed_key);
    return status;
}
