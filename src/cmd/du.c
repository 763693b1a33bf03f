#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "cmd/managed.h"
#include "cmd/sheet.h"

static const char help[] =
    "Usage: millrace du [OPTION...] [PATH...]\n"
    "Shows how much is in each PATH, or in the whole file system, as du does but from the "
    "catalog.\n"
    "\n"
    "  -s, --summarize        show only each PATH\n"
    "  -d, --max-depth N      show only N levels below it\n"
    "  -a, --all              show files too\n"
    "  -c, --total            end with the total\n"
    "  -h, --human-readable   show sizes like 1.5G\n"
    "  -k, -m                 show KiB, which is the default, or MiB\n"
    "  -B, --block-size SIZE  show units of SIZE\n"
    "      --apparent-size    count sizes, not the space that they take\n"
    "  -b, --bytes            show apparent sizes in bytes\n"
    "      --inodes           count entries\n"
    "  -0, --null             end lines with NUL\n"
    "      --user NAME, --group NAME, --state STATE   count only these\n"
    "      --projid N, --ost N, --pool NAME           the same, on Lustre\n"
    "      --json, --csv      print entries, bytes and disk_bytes\n";

static const struct column columns[] = {{"path", NULL, COLUMN_TEXT},
                                        {"entries", NULL, COLUMN_NUMBER},
                                        {"bytes", NULL, COLUMN_SIZE},
                                        {"disk_bytes", NULL, COLUMN_SIZE},
                                        {0}};

struct printer {
    struct sheet sheet;
    uint64_t unit; /* 0: for humans */
    bool is_apparent;
    bool counts_entries;
    bool has_total;
    bool is_terminal;
    char line_end;
    const char *typed; /* the operand */
    const char *start; /* its path in the tree */
};

static uint64_t divide_up(uint64_t value, uint64_t unit)
{
    return value / unit + (value % unit > 0);
}

/* Rounds up, and has one decimal below 10, as du -h does. */
static void print_human(uint64_t value)
{
    int step = 0;
    uint64_t unit = 1;
    for (; divide_up(value, unit) >= 1024; step++)
        unit *= 1024;
    uint64_t tenths = value / unit * 10 + divide_up(value % unit * 10, unit);
    if (step == 0)
        printf("%" PRIu64, value);
    else if (tenths < 100)
        printf("%" PRIu64 ".%" PRIu64 "%c", tenths / 10, tenths % 10, " KMGTPE"[step]);
    else
        printf("%" PRIu64 "%c", divide_up(value, unit), " KMGTPE"[step]);
}

static void print_line(struct printer *printer, const char *name, const struct catalog_sum *sum)
{
    if (printer->sheet.format != SHEET_TEXT) {
        sheet_row(&printer->sheet, (union cell[]){{name},
                                                  {.number = sum->count},
                                                  {.number = sum->size},
                                                  {.number = sum->blocks * 512}});
        return;
    }
    uint64_t value = printer->counts_entries ? sum->count
                     : printer->is_apparent  ? sum->size
                                             : sum->blocks * 512;
    if (printer->unit == 0)
        print_human(value);
    else
        printf("%" PRIu64, printer->counts_entries ? value : divide_up(value, printer->unit));
    if (printer->is_terminal && printer->line_end == '\n')
        text_print_line(stdout, "\t", name);
    else
        printf("\t%s%c", name, printer->line_end);
}

static int print_sum(void *context, const char *path, const struct catalog_sum *sum,
                     struct error *err)
{
    struct printer *printer = context;
    AUTO_BUFFER shown = {0};
    buffer_add_text(&shown, printer->typed);
    managed_extend_path(&shown, path_below(printer->start, path));
    if (buffer_check(&shown, err) < 0)
        return -1;
    print_line(printer, shown.data, sum);
    return 0;
}

static void take_unit_option(const struct cli *cli, int option, struct printer *printer)
{
    if (option == 'h' || option == 'H')
        printer->unit = 0;
    if (option == 'b' || option == 'k' || option == 'm')
        printer->unit = option == 'b' ? 1 : option == 'k' ? 1 << 10 : 1 << 20;
    if (option == 'B' && (printer->unit = (uint64_t)cli_size(cli, "--block-size", optarg)) == 0)
        exit(cli_usage(cli, "--block-size must be at least 1"));
    printer->is_apparent = printer->is_apparent || option == 'b' || option == 'A';
    printer->counts_entries = printer->counts_entries || option == 'I';
}

static void read_options(struct cli *cli, struct catalog_du_options *du, struct printer *printer)
{
    static const struct option options[] = {{"summarize", no_argument, NULL, 's'},
                                            {"max-depth", required_argument, NULL, 'd'},
                                            {"all", no_argument, NULL, 'a'},
                                            {"total", no_argument, NULL, 'c'},
                                            {"human-readable", no_argument, NULL, 'H'},
                                            {"block-size", required_argument, NULL, 'B'},
                                            {"apparent-size", no_argument, NULL, 'A'},
                                            {"bytes", no_argument, NULL, 'b'},
                                            {"inodes", no_argument, NULL, 'I'},
                                            {"null", no_argument, NULL, '0'},
                                            {"one-file-system", no_argument, NULL, 'x'},
                                            MANAGED_FILTER_OPTIONS,
                                            SHEET_OPTIONS,
                                            CLI_HELP,
                                            {0}};
    cli->help = help;
    cli->has_own_h = true;
    for (int option; (option = cli_option(cli, ":sd:achkmB:b0x", options)) != -1;) {
        int64_t depth = 0;
        if (option == 'd' && !text_to_number(optarg, INT_MAX, &depth))
            exit(cli_usage(cli, "--max-depth: '%s' is not a number", optarg));
        if (option == 'd' || option == 's')
            du->max_depth = (int)depth;
        if (option == '0')
            printer->line_end = '\0';
        du->shows_files = du->shows_files || option == 'a';
        printer->has_total = printer->has_total || option == 'c';
        printer->sheet.format = sheet_option(option, printer->sheet.format);
        take_unit_option(cli, option, printer);
        managed_filter_option(cli, option, &du->filter);
    }
}

static int add_operand(struct catalog_du *du, const char *root, const char *typed,
                       struct printer *printer, struct catalog_sum *total, struct error *err)
{
    AUTO_FREE char *path = fs_locate(root, typed, err);
    if (!path)
        return -1;
    printer->typed = typed;
    printer->start = path;
    return catalog_du_add(du, path, total, err) < 0 ? error_wrap(err, "%s", typed) : 0;
}

int cmd_du(struct cli *cli)
{
    struct printer printer = {.unit = 1024, .line_end = '\n', .is_terminal = isatty(STDOUT_FILENO)};
    struct catalog_du_options options = {catalog_filter_any(), INT_MAX, false, print_sum, &printer};
    read_options(cli, &options, &printer);

    AUTO_MANAGED managed = {0};
    struct catalog_freshness freshness;
    struct catalog_sum total = {0};
    struct error err;
    int status = managed_open_to_answer(cli, &managed, &freshness);
    if (status != 0)
        return status;
    AUTO(catalog_du) du = catalog_du_create(managed.catalog, &options, &err);
    if (!du)
        return cli_fail(&err, EXIT_FAILURE);
    const char *root = managed.config->filesystem.path;
    sheet_begin(&printer.sheet, "paths", columns);
    for (int i = optind; i == optind || i < cli->argc; i++)
        if (add_operand(du, root, i < cli->argc ? cli->argv[i] : root, &printer, &total, &err) < 0)
            status = cli_fail(&err, EXIT_FAILURE);
    if (printer.has_total)
        print_line(&printer, "total", &total);
    sheet_end(&printer.sheet);
    return sheet_finish(&printer.sheet, &err) < 0 ? cli_fail(&err, EXIT_FAILURE) : status;
}
