#include "base/file.h"
#include "base/json.h"
#include "catalog/catalog.h"
#include "cmd/cli.h"
#include "queue/database.h"
#include "slurm/annals.h"
#include "slurm/ledger.h"

static const char help[] =
    "Usage: millrace migrate [OPTION...]\n"
    "Moves the catalog, the queue and the manager's record of jobs from SQLite to the database "
    "that\n"
    "catalog { postgres } names. Stop the manager first. If it is interrupted, run it again.\n"
    "\n"
    "  --json  print what was moved as JSON\n";

struct part {
    const char *name;
    const struct db_schema *schema;
    char *file;
};

static int move_part(const struct config *config, const struct part *part, json_t *moved,
                     struct error *err)
{
    int64_t rows = db_move(part->file, part->schema, config->catalog.postgres, err);
    if (rows < 0)
        return -1;
    if (!moved)
        printf("moved and checked the %s: %lld row%s; its file is kept as %s" DB_MOVED_ENDING "\n",
               part->name, (long long)rows, cli_plural(rows), part->file);
    else if (json_array_append_new(moved,
                                   json_pack("{ss so sI}", "name", part->name, "file",
                                             json_bytes(part->file), "rows", (json_int_t)rows)) < 0)
        return error_memory(err);
    return 0;
}

/* Returns how many it moved. None is moved while any is in use. */
static int migrate(const struct config *config, json_t *moved, struct error *err)
{
    AUTO_FREE char *ledger = state_db_file(config, &ledger_database, err);
    AUTO_FREE char *queue = state_db_file(config, &queue_database, err);
    AUTO_FREE char *annals = state_db_file(config, &annals_database, err);
    const struct part parts[] = {
        {"record of jobs", &ledger_database.schema, ledger},
        {"record of nodes and GPUs", &annals_database.schema, annals},
        {"queue", &queue_database.schema, queue},
        {"catalog", &catalog_schema, config->catalog.file},
    };
    int count = 0;
    if (!ledger || !queue || !annals)
        return -1;
    bool exists[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!(exists[i] = file_exists(AT_FDCWD, parts[i].file)) && errno != ENOENT)
            return error_sys(err, "cannot examine %s", parts[i].file);
        if (exists[i] && db_require_unused(parts[i].file, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!exists[i])
            continue;
        if (move_part(config, &parts[i], moved, err) < 0)
            return -1;
        count++;
    }
    return count;
}

int cmd_migrate(struct cli *cli)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, CLI_HELP, {0}};
    struct error err;
    bool as_json = false;
    cli->help = help;
    while (cli_option(cli, ":h", options) != -1)
        as_json = true;
    if (optind < cli->argc)
        return cli_usage(cli,
                         "migrate takes no arguments: catalog { postgres } names the database");
    AUTO(config) config = cli_config(cli);
    if (!config)
        return EXIT_USAGE;
    if (!config->catalog.postgres)
        return cli_usage(cli, "first name a database in %s: catalog { postgres = \"dbname=NAME\" }",
                         config->file ? config->file : "millrace.conf");
    AUTO_FREE char *place = db_describe(config->catalog.postgres, &err);
    if (!place)
        return cli_fail(&err, EXIT_USAGE);
    json_auto_t *moved = as_json ? json_array() : NULL;
    int count = migrate(config, moved, &err);
    if (count < 0)
        return cli_fail(&err, EXIT_FAILURE);
    json_auto_t *all = as_json ? json_pack("{sO}", "moved", moved) : NULL;
    if (as_json)
        cli_print_json(all);
    else if (count == 0)
        printf("nothing is left here to move to %s\n", place);
    return EXIT_SUCCESS;
}
