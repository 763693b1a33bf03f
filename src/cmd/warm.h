/* `cache warm --nodes`: has the manager stage paths on other machines. */
#pragma once

#include "cmd/cli.h"

struct warm_options {
    const char *nodes;
    const char *user; /* NULL: the caller */
    int64_t bandwidth;
    bool as_json;
    bool is_quiet;
};

int warm_remotely(const struct cli *cli, const struct warm_options *options, char *const *paths);
