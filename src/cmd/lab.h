/* The subcommands of millrace-lab. */
#pragma once

#include "cmd/cli.h"

int lab_run(struct cli *cli);
int lab_compare(struct cli *cli);
int lab_up(struct cli *cli);
int lab_check(struct cli *cli);

int lab_exec(struct cli *cli);
int lab_shell(struct cli *cli);
int lab_act(struct cli *cli);
int lab_down(struct cli *cli);

int lab_cache(struct cli *cli);

/* Prints text of several lines to stderr, and returns `status`. */
int lab_fail(const char *text, int status);
