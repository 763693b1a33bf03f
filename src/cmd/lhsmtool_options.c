/* lhsmtool_posix's command line, and its configuration file. */
#include <string.h>
#include <yaml.h>

#include "base/file.h"
#include "base/text.h"
#include "cmd/lhsmtool.h"

enum { ABORT = 256, DAEMON, DRY_RUN, NO_ATTR, NO_SHADOW, NO_XATTR };
enum { MIB = 1 << 20, LARGEST_CHUNK = 1 << 30, USUAL_UPDATE_MS = 30000 };

/* getopt_long() takes the start of a name too, and two that mean the same are not ambiguous. */
static const struct option options[] = {
    {"abort-on-error", no_argument, NULL, ABORT},
    {"abort_on_error", no_argument, NULL, ABORT},
    {"archive", required_argument, NULL, 'A'},
    {"archive-format", required_argument, NULL, 'F'},
    {"archive-upgrade", required_argument, NULL, 'U'},
    {"bandwidth", required_argument, NULL, 'b'},
    {"chunk-size", required_argument, NULL, 'c'},
    {"chunk_size", required_argument, NULL, 'c'},
    {"config", required_argument, NULL, 'C'},
    {"daemon", no_argument, NULL, DAEMON},
    {"dry-run", no_argument, NULL, DRY_RUN},
    {"event-fifo", required_argument, NULL, 'f'},
    {"event_fifo", required_argument, NULL, 'f'},
    {"hsm-root", required_argument, NULL, 'p'},
    {"hsm_root", required_argument, NULL, 'p'},
    {"import", no_argument, NULL, 'i'},
    {"max-sequence", no_argument, NULL, 'M'},
    {"max_sequence", no_argument, NULL, 'M'},
    {"no-attr", no_argument, NULL, NO_ATTR},
    {"no_attr", no_argument, NULL, NO_ATTR},
    {"no-shadow", no_argument, NULL, NO_SHADOW},
    {"no_shadow", no_argument, NULL, NO_SHADOW},
    {"no-xattr", no_argument, NULL, NO_XATTR},
    {"no_xattr", no_argument, NULL, NO_XATTR},
    {"pid-file", required_argument, NULL, 'P'},
    {"quiet", no_argument, NULL, 'q'},
    {"rebind", no_argument, NULL, 'r'},
    {"update-interval", required_argument, NULL, 'u'},
    {"update_interval", required_argument, NULL, 'u'},
    {"verbose", no_argument, NULL, 'v'},
    CLI_HELP,
    {0},
};

static int parse_format(const struct cli *cli, const char *what, const char *text)
{
    if (strcmp(text, "v1") != 0 && strcmp(text, "v2") != 0)
        exit(cli_usage(cli, "%s: '%s' is not a format; use v1 or v2", what, text));
    return text[1] - '0';
}

static int64_t parse_number(const struct cli *cli, const char *option, const char *text)
{
    int64_t number;
    if (!text_to_number(text, INT32_MAX, &number))
        exit(cli_usage(cli, "%s: '%s' is not a number from 0 to %d", option, text, INT32_MAX));
    return number;
}

/* A number with no unit is of MiB. */
static uint64_t parse_size(const struct cli *cli, const char *option, const char *text)
{
    char with_unit[64];
    bool is_bare = *text && !text[strspn(text, "0123456789.")];
    snprintf(with_unit, sizeof(with_unit), "%.60s%s", text, is_bare ? "M" : "");
    return (uint64_t)cli_size(cli, option, with_unit);
}

static void add_id(struct lhsmtool *tool, int id)
{
    for (size_t at = 0; at < tool->archive_ids.length; at += sizeof(id))
        if (memcmp(tool->archive_ids.data + at, &id, sizeof(id)) == 0)
            return;
    buffer_add(&tool->archive_ids, &id, sizeof(id));
}

static void take_option(struct cli *cli, struct lhsmtool *tool, int option)
{
    struct plain_archive *archive = &tool->archive;
    tool->aborts_on_error |= option == ABORT;
    tool->is_daemon |= option == DAEMON;
    archive->is_dry_run |= option == DRY_RUN;
    archive->without_attributes |= option == NO_ATTR;
    archive->without_shadow |= option == NO_SHADOW;
    archive->without_xattrs |= option == NO_XATTR;
    tool->verbosity += (option == 'v') - (option == 'q');
    tool->mode = option == 'i'   ? LHSMTOOL_IMPORT
                 : option == 'r' ? LHSMTOOL_REBIND
                 : option == 'M' ? LHSMTOOL_MAX_SEQUENCE
                 : option == 'U' ? LHSMTOOL_UPGRADE
                                 : tool->mode;
    if (option == 'b')
        archive->bytes_a_second = parse_size(cli, "--bandwidth", optarg);
    else if (option == 'c')
        archive->chunk_bytes = parse_size(cli, "--chunk-size", optarg);
    else if (option == 'C')
        cli->config_file = optarg;
    else if (option == 'F' || option == 'U')
        archive->format =
            parse_format(cli, option == 'F' ? "--archive-format" : "--archive-upgrade", optarg);
    else if (option == 'f')
        tool->event_fifo = optarg;
    else if (option == 'P')
        tool->pid_file = optarg;
    else if (option == 'p')
        archive->root = optarg;
    else if (option == 'u')
        archive->progress_each_ms = parse_number(cli, "--update-interval", optarg) * 1000 ?: 1;
}

static int take_setting(const struct cli *cli, struct lhsmtool *tool, const yaml_node_t *key,
                        const yaml_node_t *value, struct error *err)
{
    const char *name = key->type == YAML_SCALAR_NODE ? (const char *)key->data.scalar.value : "";
    bool is_path = strcmp(name, "archive_path") == 0;
    if (!is_path && strcmp(name, "archive_format") != 0)
        return 0;
    if (value->type != YAML_SCALAR_NODE)
        return error_set(err, EINVAL, "%s must be one word", name);
    const char *text = (const char *)value->data.scalar.value;
    if (is_path)
        return text_replace(&tool->configured_root, text, err);
    if (tool->mode != LHSMTOOL_UPGRADE)
        tool->archive.format = parse_format(cli, cli->config_file, text);
    return 0;
}

static int take_settings(const struct cli *cli, struct lhsmtool *tool, yaml_document_t *document,
                         struct error *err)
{
    const yaml_node_t *top = yaml_document_get_root_node(document);
    if (!top || top->type != YAML_MAPPING_NODE)
        return error_set(err, EINVAL, "it must have lines such as archive_path: /archive");
    for (const yaml_node_pair_t *pair = top->data.mapping.pairs.start;
         pair < top->data.mapping.pairs.top; pair++)
        if (take_setting(cli, tool, yaml_document_get_node(document, pair->key),
                         yaml_document_get_node(document, pair->value), err) < 0)
            return -1;
    tool->archive.root = tool->configured_root ?: tool->archive.root;
    return 0;
}

/* As with lhsmtool_posix, the file overrides the command line. */
static int read_config(const struct cli *cli, struct lhsmtool *tool, struct error *err)
{
    AUTO_BUFFER text = {0};
    yaml_parser_t parser;
    yaml_document_t document;
    if (file_read(AT_FDCWD, cli->config_file, MIB, &text, err) < 0)
        return -1;
    if (!yaml_parser_initialize(&parser))
        return error_memory(err);
    yaml_parser_set_input_string(&parser, (const unsigned char *)buffer_text(&text), text.length);
    int result;
    if (yaml_parser_load(&parser, &document)) {
        result = take_settings(cli, tool, &document, err);
        yaml_document_delete(&document);
    } else {
        result = error_set(err, EINVAL, "line %zu: %s", parser.problem_mark.line + 1,
                           parser.problem ?: "it is not YAML");
    }
    yaml_parser_delete(&parser);
    return result < 0 ? error_wrap(err, "%s", cli->config_file) : 0;
}

static int check_operands(const struct cli *cli, const struct lhsmtool *tool)
{
    int count = tool->operand_count;
    if (tool->mode == LHSMTOOL_IMPORT && count != 3)
        return cli_usage(cli, "--import needs a source, a destination and a mount point");
    if (tool->mode == LHSMTOOL_IMPORT && (*tool->operands[0] == '/' || *tool->operands[1] != '/'))
        return cli_usage(cli, "--import needs a source that is relative to --hsm-root, and an "
                              "absolute destination");
    if (tool->mode == LHSMTOOL_REBIND && count != 2 && count != 3)
        return cli_usage(cli, "--rebind needs two FIDs or a list of them, and a mount point");
    if (tool->mode == LHSMTOOL_SERVE && count != 1)
        return cli_usage(cli, "name one mount point of Lustre");
    return 0;
}

int lhsmtool_parse(struct cli *cli, struct lhsmtool *tool)
{
    struct error err;
    bool serves_all = false;
    tool->archive = (struct plain_archive){
        .format = 1, .chunk_bytes = MIB, .progress_each_ms = USUAL_UPDATE_MS};
    for (int option; (option = cli_option(cli, ":A:b:C:c:F:f:hiMp:P:qrU:u:v", options)) != -1;) {
        int id = option == 'A' ? (int)parse_number(cli, "--archive", optarg) : -1;
        serves_all = serves_all || id == 0;
        if (id > 0)
            add_id(tool, id);
        take_option(cli, tool, option);
    }
    if (serves_all)
        buffer_free(&tool->archive_ids);
    tool->operands = cli->argv + optind;
    tool->operand_count = cli->argc - optind;
    tool->archive.reports_at_once = tool->event_fifo != NULL;
    if (buffer_check(&tool->archive_ids, &err) < 0 ||
        (cli->config_file && read_config(cli, tool, &err) < 0))
        return cli_fail(&err, EXIT_USAGE);
    if (!tool->archive.root)
        return cli_usage(cli, "name the archive's directory with --hsm-root");
    if (tool->archive.chunk_bytes == 0 || tool->archive.chunk_bytes > LARGEST_CHUNK)
        return cli_usage(cli, "--chunk-size must be above 0, and at most 1G");
    return check_operands(cli, tool);
}
