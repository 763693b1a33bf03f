/* Runs a command that a site has configured. It is split into words once, by quotes and blanks, and
 * only then are {placeholders} filled in, so no value can add a word. No shell is involved. */
#pragma once

#include "base/buffer.h"
#include "base/cleanup.h"

struct site_call {
    const char *setting; /* its name, for messages */
    const char *command;
    const char *key;  /* for {key}, if not NULL */
    const char *file; /* for {file}, if not NULL */
    int64_t timeout_ms;
    int *input;  /* if not NULL, its stdin */
    int *output; /* if not NULL, gets a file for the caller to close, which holds its stdout */
};

/* If it ran and failed, the code is EREMOTEIO, or ENOSPC if it spoke of that, and the text has the
 * end of its stderr. */
int site_run(const struct site_call *call, struct error *err);
