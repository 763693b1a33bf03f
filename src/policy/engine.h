/* Policies, bound to this machine: the tree, the jobs' claims, the archives and the audit log. What
 * is costly is opened when it is first needed. For one thread at a time, but for engine_stop(). */
#pragma once

#include "hsm/claims.h"
#include "hsm/hsm.h"
#include "policy/marks.h"
#include "policy/policy.h"

struct engine_setup {
    const struct config *config;
    const struct policies *policies;
    struct reporter problems; /* hears of each action that fails */
    struct reporter warnings; /* and this of alerts too */
    struct reporter notices;
    bool is_dry; /* nothing is changed */
};

struct engine {
    struct engine_setup setup;
    struct fs *fs;
    struct entry root;
    struct strings roots; /* the absolute paths by which a pattern may name it */
    char *dir;            /* of the policies' own files */
    char *audit_path;
    int audit;

    bool is_blind; /* the claims or an archive could not be opened, so a run cannot go on */
    struct claims *claims;
    struct hsm *readers; /* one for each archive, in their order */
    size_t reader_count;
    struct hsm plain;     /* has no archive: for reading and copying files */
    struct hsm writer;    /* batch.c opens and closes it */
    struct marks **marks; /* by a policy's index */
    struct engine_name {
        uint64_t id;
        char *text;
    } names[2][64]; /* of users and groups */
};

/* Fails with EINVAL if the policies were written for another file system. */
struct engine *engine_open(const struct engine_setup *setup, struct error *err);
void engine_close(struct engine *engine);
DEFINE_AUTO(engine, engine_close)

/* Where the policies' own files are, for the caller to free. */
char *engine_directory(const struct config *config, struct error *err);
/* Warns of paths, users and groups in the policies that can match nothing here. */
void engine_check_names(const struct engine *engine);

void engine_stop(struct engine *engine);
bool engine_is_stopping(const struct engine *engine);

struct claims *engine_claims(struct engine *engine, struct error *err);
/* Opens `readers` unless they are open. They see the archives as they are then. */
int engine_open_readers(struct engine *engine, struct error *err);
void engine_close_readers(struct engine *engine);
/* Opens `writer`, and claims the tree. Its failures go to `problems`. */
int engine_open_writer(struct engine *engine, const struct archive_config *which,
                       struct reporter problems, struct error *err);
/* Takes the policy's lock, and keeps it. See marks_open(). */
int engine_lock(struct engine *engine, const struct policy *policy, bool waits, struct error *err);
struct marks *engine_marks(struct engine *engine, const struct policy *policy, struct error *err);
/* The name of a user or a group, or else its number. Valid until the next call. */
const char *engine_account(struct engine *engine, bool is_group, uint64_t id, struct error *err);
/* The part of the absolute `path` that is in the tree, or NULL. */
const char *engine_below(const struct engine *engine, const char *path);
