/* The #PCC lines of a job script. This runs inside slurmctld, so it only ever looks at the text. */
#pragma once

#include "base/buffer.h"
#include "cache/request.h"

struct directive {
    struct request request; /* its path is as written */
    int line;
    int component; /* of a heterogeneous job */
};

struct directives {
    struct directive *items;
    size_t count;
    char *after;        /* a Slurm dependency whose jobs' write-back must come first, or NULL */
    bool escapes_slurm; /* one of the lines is not where, or as, Slurm looks for it */
    int doubled_line;   /* the first whose comment reads like another directive, or 0 */

    /* From the #SBATCH lines, for explaining a script before Slurm has read it. */
    bool is_heterogeneous;
    int64_t nodes;
    char *chdir;
};

void directives_free(struct directives *directives);
#define AUTO_DIRECTIVES __attribute__((cleanup(directives_free))) struct directives

/* An error starts with `name` and the line. */
int directives_parse(const char *name, const char *text, size_t length,
                     struct directives *directives, struct error *err);

bool directives_write(const struct directives *directives);
/* These two speak of the job, or the first component, whose script this is. */
bool directives_stage(const struct directives *directives);
bool directives_are_strict(const struct directives *directives);

/* Adds what is unwise in the text alone, for a job on `nodes` nodes. Fails if it is also strict. */
int directives_review(const char *name, const struct directives *directives, int64_t nodes,
                      struct strings *warnings, struct error *err);

/* What the symbols in a path stand for. One that is NULL is not known, and is left as it is. */
struct symbols {
    const char *work_dir;      /* %d, and the base of relative paths */
    const char *home;          /* ~ */
    const char *user;          /* %u */
    const char *job_id;        /* %j */
    const char *job_name;      /* %x */
    const char *array_job_id;  /* %A */
    const char *array_task_id; /* %a */
};

/* The absolute path, for the caller to free. Sets *is_complete if every symbol was known. */
char *directives_expand(const char *path, const struct symbols *symbols, bool *is_complete,
                        struct error *err);
