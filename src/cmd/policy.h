/* What the verbs of `millrace policy` share. */
#pragma once

#include "cmd/cli.h"
#include "policy/engine.h"

struct policy_command {
    struct cli *cli;
    const char *operand; /* after the verb */
    const char *file;    /* NULL: the configured ones */
    bool as_json;
    bool is_quiet;
    bool is_dry;
    bool ends_with_nul;
    bool ignores_triggers;
    const char *tree;
    struct run_limits limits;
    enum trigger_kind target_kind; /* TRIGGER_PERIODIC: there is no --target */
    const char *target[2];         /* its name, and a NULL */
    int64_t target_share;          /* -1: none was given */

    struct config *config;
    struct policies *policies;
    struct engine *engine;
};

/* These get the engine open, and return the exit status. */
int policy_run(struct policy_command *command);
int policy_explain(struct policy_command *command);
