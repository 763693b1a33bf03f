/* What the subcommands of millrace share. Each parses, calls and prints, and returns the exit
 * status. */
#pragma once

#include <getopt.h>
#include <jansson.h>
#include <stdio.h>

#include "base/buffer.h"
#include "config/config.h"

enum { EXIT_USAGE = 2 };

struct cli {
    const char *config_file; /* from -c, or NULL */
    const char *name;        /* of the subcommand */
    const char *help;
    int argc; /* from the subcommand's name on */
    char **argv;
    bool has_own_h; /* -h is not short for --help */
};

int cmd_archive(struct cli *cli);
int cmd_cache(struct cli *cli);
int cmd_cancel(struct cli *cli);
int cmd_check(struct cli *cli);
int cmd_copy(struct cli *cli);
int cmd_dashboard(struct cli *cli);
int cmd_doctor(struct cli *cli);
int cmd_du(struct cli *cli);
int cmd_enter(struct cli *cli);
int cmd_expire(struct cli *cli);
int cmd_export(struct cli *cli);
int cmd_feed(struct cli *cli);
int cmd_find(struct cli *cli);
int cmd_import(struct cli *cli);
int cmd_init(struct cli *cli);
int cmd_jobs(struct cli *cli);
int cmd_link(struct cli *cli);
int cmd_migrate(struct cli *cli);
int cmd_policy(struct cli *cli);
int cmd_queue(struct cli *cli);
int cmd_recover(struct cli *cli);
int cmd_release(struct cli *cli);
int cmd_remove(struct cli *cli);
int cmd_report(struct cli *cli);
int cmd_report_gpu(struct cli *cli);
int cmd_restore(struct cli *cli);
int cmd_run(struct cli *cli);
int cmd_scan(struct cli *cli);
int cmd_slurm(struct cli *cli);
int cmd_state(struct cli *cli);
int cmd_undelete(struct cli *cli);
int cmd_verify(struct cli *cli);

/* clang-format off */
#define CLI_HELP {"help", no_argument, NULL, 'h'}
/* clang-format on */

struct cli_command {
    const char *name;
    int (*run)(struct cli *cli);
};

/* Runs the subcommand that follows a program's own options. */
int cli_dispatch(struct cli *cli, const struct cli_command *commands, size_t count);

/* getopt_long(), but it exits after printing help or naming a bad option. `letters` starts with
 * ':', or with "+:" to stop at the first operand. */
int cli_option(const struct cli *cli, const char *letters, const struct option *options);
/* These exit with EXIT_USAGE when they fail. */
int64_t cli_size(const struct cli *cli, const char *option, const char *text);
int64_t cli_count(const struct cli *cli, const char *option, const char *text, int64_t max);
/* The position of `word`, in any case, among the NULL-terminated `names`. */
int cli_choice(const char *word, const char *const *names, struct error *err);

int cli_usage(const struct cli *cli, const char *fmt, ...) PRINTF_LIKE(2, 3);
int cli_fail(const struct error *err, int status);
/* The same, where EINVAL means bad usage or configuration, and all else a failure. */
int cli_fail_by_code(const struct error *err);
/* Ends as a command did whose waitpid() status this is, or returns the status to exit with. */
int cli_exit_like(int status);
/* Prints why, and returns NULL, if it cannot be read. */
struct config *cli_config(const struct cli *cli);

/* These write whole lines to stderr, over a progress bar if there is one. */
void cli_error_line(void *unused, const char *text);
void cli_warning_line(void *unused, const char *text);
extern const struct reporter cli_errors;
extern const struct reporter cli_warnings;

void cli_print_json(const json_t *value);
/* Prints {"NAME": [ITEM, ...]} an item at a time. */
int cli_print_item(const char *name, const json_t *item, bool is_first, struct error *err);
void cli_end_items(const char *name, int64_t count);
/* Prints a JSON string that stands for bytes, escaped for a terminal. */
void cli_print_bytes(const char *prefix, const json_t *string, const char *suffix);
const char *cli_plural(int64_t count);
