/* The subcommands of millrace-lore. Their cli's config_file is the index that --index names. */
#pragma once

#include "base/units.h"
#include "cmd/cli.h"
#include "lore/index.h"

int lore_index(struct cli *cli);
int lore_label(struct cli *cli);
int lore_report(struct cli *cli);
int lore_search(struct cli *cli);
int lore_threads(struct cli *cli);
int lore_show(struct cli *cli);
int lore_patch(struct cli *cli);

/* clang-format off */
#define LORE_INDEX {"index", required_argument, NULL, 'i'}
/* clang-format on */
/* cli_option(), but it takes LORE_INDEX itself. */
int lore_option(struct cli *cli, const char *letters, const struct option *options);

void lore_print_json(const json_t *value);
/* Prints `prefix`, a member that is text, and `suffix`; or nothing if it is empty. */
void lore_print(const char *prefix, const json_t *object, const char *key, const char *suffix);
/* The day in UTC of the member "date". */
struct shown lore_day(const json_t *object);
/* The line under a thread's or a commit's subject. */
void lore_print_facts(const char *indent, const json_t *about);
/* Writes a file whole or not at all; "-" is standard output. */
int lore_write(const char *path, const struct buffer *content, struct error *err);
