#include "cmd/lore.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "lore/containers.h"
#include "lore/phrases.h"

static const char help[] =
    "Usage: millrace-lore [--index FILE] COMMAND [ARGUMENT...]\n"
    "\n"
    "  index    read mail archives and git histories\n"
    "  search   find the threads and commits that match some words or a log\n"
    "  show     print a thread or a commit\n"
    "  patch    write a commit as a patch\n"
    "\n"
    "  report   say what is asked, what is answered, and by whom\n"
    "  threads  list threads with their labels\n"
    "  label    label threads again, by the rules or with a language model\n"
    "  rules    print the rules\n"
    "\n"
    "  -i, --index FILE  use this index, not lore.db in the state folder\n"
    "  -V, --version     print the version\n"
    "\n"
    "--index may also follow the command. Each command takes --help.\n";

int lore_option(struct cli *cli, const char *letters, const struct option *options)
{
    int option;
    while ((option = cli_option(cli, letters, options)) == 'i')
        cli->config_file = optarg;
    return option;
}

void lore_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(4) | JSON_ENSURE_ASCII);
    putchar('\n');
}

void lore_print(const char *prefix, const json_t *object, const char *key, const char *suffix)
{
    AUTO_GFREE char *text = g_strdelimit(g_strdup(json_text_at(object, key)), "\t", ' ');
    json_auto_t *string = json_string(text);
    if (*text)
        cli_print_bytes(prefix, string, suffix);
}

struct shown lore_day(const json_t *object)
{
    struct shown shown = {"undated"};
    struct tm parts;
    time_t date = json_int_at(object, "date");
    if (date > 0 && gmtime_r(&date, &parts))
        strftime(shown.text, sizeof(shown.text), "%F", &parts);
    return shown;
}

static void print_releases(const json_t *commit)
{
    size_t i;
    const json_t *twin;
    const char *last = json_text_at(commit, "release"), *joint = ", also in ";
    if (!*last)
        fputs(", in no release yet", stdout);
    lore_print(", first in ", commit, "release", "");
    json_array_foreach (json_object_get(commit, "also"), i, twin) {
        const char *release = json_text_at(twin, "release");
        if (*release && strcmp(release, last) != 0) {
            lore_print(joint, twin, "release", "");
            joint = " and ";
            last = release;
        }
    }
}

void lore_print_facts(const char *indent, const json_t *about)
{
    printf("%s%s", indent, lore_day(about).text);
    if (json_object_get(about, "commit")) {
        lore_print(", by ", about, "author", "");
        lore_print(", ticket ", about, "ticket", "");
        print_releases(about);
    } else {
        int64_t count = json_int_at(about, "messages");
        lore_print(" on ", about, "list", "");
        printf(", %lld message%s", (long long)count, cli_plural(count));
        lore_print(", ", about, "outcome", "");
        bool is_confirmed = strcmp(json_text_at(about, "outcome"), "confirmed") == 0;
        lore_print(is_confirmed ? " answer by " : " by ", about, "answered_by", "");
        const json_t *tickets = json_object_get(about, "tickets");
        for (size_t i = 0; i < json_array_size(tickets); i++)
            cli_print_bytes(i ? " " : ", names ", json_array_get(tickets, i), "");
    }
    putchar('\n');
}

int lore_write(const char *path, const struct buffer *content, struct error *err)
{
    struct stat status;
    if (strcmp(path, "-") == 0) {
        fwrite(content->data, 1, content->length, stdout);
        return 0;
    }
    /* A rename would replace a link or a device, not what it leads to. */
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
        return fd < 0 || io_write(fd, content->data, content->length) < 0
                   ? error_sys(err, "%s", path)
                   : 0;
    }
    AUTO_GFREE char *folder = g_path_get_dirname(path);
    AUTO_FD int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_sys(err, "%s", folder);
    mode_t mask = umask(0);
    umask(mask);
    return file_replace(dir, path_name(path), content, 0666 & ~mask, FILE_ATOMIC, err);
}

static int lore_rules(struct cli *cli)
{
    static const struct option options[] = {CLI_HELP, {0}};
    cli->help = "Usage: millrace-lore rules\n\nPrints the phrases by which threads are labelled.\n";
    cli_option(cli, ":h", options);
    return optind < cli->argc ? cli_usage(cli, "it takes no arguments")
                              : fputs(rules_txt, stdout) < 0;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        LORE_INDEX, {"version", no_argument, NULL, 'V'}, CLI_HELP, {0}};
    static const struct cli_command commands[] = {
        {"index", lore_index}, {"search", lore_search}, {"show", lore_show},
        {"patch", lore_patch}, {"report", lore_report}, {"threads", lore_threads},
        {"label", lore_label}, {"rules", lore_rules},
    };
    struct cli cli = {.name = "", .help = help, .argc = argc, .argv = argv};
    if (lore_option(&cli, "+:i:Vh", options) == 'V')
        return puts("millrace-lore " MILLRACE_VERSION) < 0;
    return cli_dispatch(&cli, commands, COUNT_OF(commands));
}
