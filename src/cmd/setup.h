/* Writing the configuration, which `init` and `recover` both do. */
#pragma once

#include "cmd/cli.h"

/* clang-format off */
#define SETUP_OPTIONS {"archive", required_argument, NULL, 'a'}, {"set", required_argument, NULL, 's'}
#define SETUP_HELP \
    "  --archive URL     a directory, or s3://bucket/prefix\n" \
    "  --set NAME=VALUE  one of that archive's settings; see millrace.conf(5)\n"
/* clang-format on */

struct setup {
    const char *typed_url;
    struct strings settings; /* NAME=VALUE */
    struct archive_config *described;
    const struct archive_config *archive; /* the described one, or the configured one at its URL */
};

void setup_free(struct setup *setup);
#define AUTO_SETUP __attribute__((cleanup(setup_free))) struct setup

/* Takes `option` if it is one of SETUP_OPTIONS. */
void setup_option(const struct cli *cli, struct setup *setup, int option);
/* Reads the file that would be written, which need not exist yet. */
struct config *setup_config(const struct cli *cli);
/* Sets `archive`, if a URL was given. */
int setup_choose(struct setup *setup, const struct config *config, struct error *err);
/* Adds what the configuration lacks of `root` and that archive, and keeps the rest as it is.
 * Returns the file's path, for the caller to free. */
char *setup_write(const struct cli *cli, const struct setup *setup, const struct config *config,
                  const char *root, struct error *err);
