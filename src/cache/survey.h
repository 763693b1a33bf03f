/* What a request names on the shared file system, found with the user's own rights. */
#pragma once

#include "base/actor.h"
#include "base/json.h"
#include "cache/request.h"

struct survey {
    char *root;             /* a directory, with no symlinks in its path; NULL until resolved */
    struct strings members; /* for a file or a pattern, the paths below `root`; else empty */
    struct strings hollow;  /* directories below `root` to list as empty; set by the caller */
    int64_t ino;
    int64_t filesystem_type;
    char *mount_point;
    bool lists_attributes; /* reading a directory refreshes what is known of its files */
    bool no_exec;
    bool root_writable;

    char *digest; /* this and the rest are NULL or 0 until it is listed */
    int64_t files;
    int64_t bytes;
    int64_t denied;
    int64_t writable; /* entries that the user might be able to change */
    int64_t trapped;  /* files that the user may change but not replace, as write-back must */
    int64_t foreign;  /* entries whose owner or group is not the user's own */
    int64_t mounts;   /* entries on another file system than `root` */
    int64_t escapes;  /* symlinks that lead out of `root` */
};

extern const struct field survey_fields[];
void survey_free(struct survey *survey);
#define AUTO_SURVEY __attribute__((cleanup(survey_free))) struct survey

/* Follows symlinks, expands a pattern, and makes a missing directory if the request says so. */
int survey_resolve(struct actor *actor, const struct request *request, struct survey *survey,
                   struct error *err);

/* Opens `root` as the user, and checks that it is still the same directory. */
int survey_open_root(struct actor *actor, const struct survey *survey, struct error *err);

/* Lists a resolved survey into the empty file `listing`, parents before children. */
int survey_list(struct actor *actor, struct survey *survey, int threads, int listing,
                struct error *err);
/* The digest of a new listing, which knows of any change during a read of a file. The caller frees
 * it. */
char *survey_digest_now(struct actor *actor, const struct survey *survey, int threads,
                        struct error *err);

extern const struct actor_op survey_op_resolve;
extern const struct actor_op survey_op_list;
