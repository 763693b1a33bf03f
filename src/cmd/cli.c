#include "cmd/cli.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

#ifndef CLI_PROGRAM
#define CLI_PROGRAM "millrace"
#endif

int cli_usage(const struct cli *cli, const char *fmt, ...)
{
    char text[LIMIT_ERROR_TEXT];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    cli_error_line(NULL, text);
    fprintf(stderr, "See: " CLI_PROGRAM " %s%s--help\n", cli->name, *cli->name ? " " : "");
    return EXIT_USAGE;
}

int cli_option(const struct cli *cli, const char *letters, const struct option *options)
{
    opterr = 0;
    int long_index = -1;
    int option = getopt_long(cli->argc, cli->argv, letters, options, &long_index);
    const char *word = cli->argv[optind - 1];
    if (option == 'h' && (long_index >= 0 || !cli->has_own_h)) {
        fputs(cli->help, stdout);
        exit(EXIT_SUCCESS);
    }
    if (option == ':')
        exit(cli_usage(cli, "%s needs a value", word));
    if (option == '?' && optopt && !text_starts_with(word, "--"))
        exit(cli_usage(cli, "there is no option -%c", optopt));
    if (option == '?')
        exit(cli_usage(cli, "there is no option %s", word));
    return option;
}

static int run_command(struct cli *cli, const struct cli_command *commands, size_t count)
{
    AUTO_FREE const char **names = calloc(count + 1, sizeof(*names));
    const char *word = cli->argv[optind];
    for (size_t i = 0; i < count; i++) {
        if (names)
            names[i] = commands[i].name;
        if (strcmp(word, commands[i].name) != 0)
            continue;
        free(TAKE(names));
        cli->name = word;
        cli->argc -= optind;
        cli->argv += optind;
        optind = 0;
        return commands[i].run(cli);
    }
    const char *nearest = names ? text_nearest(word, names) : NULL;
    return nearest ? cli_usage(cli, "there is no command '%s'; did you mean '%s'?", word, nearest)
                   : cli_usage(cli, "there is no command '%s'", word);
}

int cli_dispatch(struct cli *cli, const struct cli_command *commands, size_t count)
{
    if (optind == cli->argc) {
        fputs(cli->help, stderr);
        return EXIT_USAGE;
    }
    process_prepare();
    int status = run_command(cli, commands, count);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        cli_error_line(NULL, "cannot write the output");
        return status ? status : EXIT_FAILURE;
    }
    return status;
}

int64_t cli_size(const struct cli *cli, const char *option, const char *text)
{
    struct error err;
    int64_t bytes;
    if (units_parse_size(text, &bytes, &err) < 0)
        exit(cli_usage(cli, "%s: %s", option, err.text));
    return bytes;
}

int64_t cli_count(const struct cli *cli, const char *option, const char *text, int64_t max)
{
    int64_t count;
    if (!text_to_number(text, max, &count) || count == 0)
        exit(cli_usage(cli, "%s: '%s' is not a number from 1 to %lld", option, text,
                       (long long)max));
    return count;
}

int cli_choice(const char *word, const char *const *names, struct error *err)
{
    AUTO_BUFFER all = {0};
    for (int i = 0; names[i]; i++) {
        if (strcasecmp(word, names[i]) == 0)
            return i;
        buffer_printf(&all, "%s%s", i == 0 ? "" : names[i + 1] ? ", " : " or ", names[i]);
    }
    return error_set(err, EINVAL, "'%s' is not %s", word, buffer_text(&all));
}

int cli_fail(const struct error *err, int status)
{
    cli_error_line(NULL, err->text);
    return status;
}

int cli_fail_by_code(const struct error *err)
{
    return cli_fail(err, err->code == EINVAL ? EXIT_USAGE : EXIT_FAILURE);
}

/* Dying of the same signal tells a shell, or Slurm, exactly what happened to the command. */
int cli_exit_like(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, WTERMSIG(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

struct config *cli_config(const struct cli *cli)
{
    struct error err;
    struct config *config = config_load(cli->config_file, &err);
    if (!config)
        cli_error_line(NULL, err.text);
    return config;
}

void cli_error_line(void *unused, const char *text)
{
    text_print_line(stderr, isatty(STDERR_FILENO) ? "\r\033[K" CLI_PROGRAM ": " : CLI_PROGRAM ": ",
                    text);
}

void cli_warning_line(void *unused, const char *text)
{
    text_print_line(stderr,
                    isatty(STDERR_FILENO) ? "\r\033[K" CLI_PROGRAM ": warning: "
                                          : CLI_PROGRAM ": warning: ",
                    text);
}

const struct reporter cli_errors = {cli_error_line, NULL};
const struct reporter cli_warnings = {cli_warning_line, NULL};

void cli_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
}

int cli_print_item(const char *name, const json_t *item, bool is_first, struct error *err)
{
    if (!item)
        return error_memory(err);
    if (is_first)
        printf("{\"%s\": [", name);
    fputs(is_first ? "\n  " : ",\n  ", stdout);
    json_dumpf(item, stdout, 0);
    return 0;
}

void cli_end_items(const char *name, int64_t count)
{
    if (count == 0)
        printf("{\"%s\": [", name);
    puts(count > 0 ? "\n]}" : "]}");
}

void cli_print_bytes(const char *prefix, const json_t *string, const char *suffix)
{
    struct error ignored;
    AUTO_FREE char *bytes = json_to_bytes(string, &ignored);
    AUTO_BUFFER shown = {0};
    text_escape(&shown, bytes ? bytes : "");
    printf("%s%s%s", prefix, buffer_text(&shown), suffix);
}

const char *cli_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
