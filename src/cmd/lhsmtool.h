/* What the parts of lhsmtool_millrace share. */
#pragma once

#include "cmd/cli.h"
#include "copytool/plain.h"

enum lhsmtool_mode {
    LHSMTOOL_SERVE,
    LHSMTOOL_IMPORT,
    LHSMTOOL_REBIND,
    LHSMTOOL_MAX_SEQUENCE,
    LHSMTOOL_UPGRADE,
};

struct lhsmtool {
    enum lhsmtool_mode mode;
    struct plain_archive archive;
    struct buffer archive_ids; /* of int; none: all */
    bool is_daemon;
    bool aborts_on_error;
    int verbosity; /* 0 unless told */
    const char *event_fifo;
    const char *pid_file;
    char **operands; /* the last is the mount point */
    int operand_count;
    char *configured_root;
};

/* Returns 0, or the status to exit with. */
int lhsmtool_parse(struct cli *cli, struct lhsmtool *tool);
int lhsmtool_serve(struct lhsmtool *tool, struct error *err);
