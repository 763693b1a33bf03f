/* A job script that is named on the command line. */
#pragma once

#include "slurm/directives.h"

/* Reads `file`, or with "-" stdin, and finds the directory that its relative paths start from. */
int script_load(const char *file, struct directives *directives, char **work_dir,
                struct error *err);

/* The command that runs `file`: the interpreter of its first line, as the kernel would read that.
 */
int script_command(const char *file, struct strings *argv, struct error *err);
