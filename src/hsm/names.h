/* The tree as the archive knows it: nodes, and the names that lead to them. */
#pragma once

#include "hsm/archive.h"

#define LATEST INT64_MAX

/* A node from the index. `node.id` is 0 if there is none. */
struct known {
    struct row row;
    struct node node;
    bool is_damaged; /* its version is */
};

void known_free(struct known *known);
#define AUTO_KNOWN __attribute__((cleanup(known_free))) struct known

/* These return 1 if there is one, and 0 if not. */
int names_node_at(struct archive *archive, int64_t node, int64_t time, struct known *known,
                  struct error *err);
int names_node_of(struct archive *archive, struct fs_id file, struct known *known,
                  struct error *err);
/* `row` is for version_from(). */
int names_version(struct archive *archive, const char *id, struct row *row, struct error *err);
/* The last use of a name that had begun by `time`, which may have ended since. `name` has its
 * `parent` and `text`, and gets the rest. */
int names_last(struct archive *archive, struct name *name, int64_t time, struct error *err);
/* The same for a whole path, through the last directories of those names. The root has a name that
 * always stands. If a directory on the way had ended by `time`, so has the result. `way`, if not
 * NULL, gets the names of those directories, the root's first, as rows. */
int names_resolve(struct archive *archive, const char *path, int64_t time, struct name *name,
                  struct buffer *way, struct error *err);
int names_is_named(struct archive *archive, int64_t node, struct error *err);

/* Fails with EBADMSG, for a file whose version the index lacks. */
int names_no_version(struct error *err);
bool name_stands(const struct name *name, int64_t time);
/* The last moment up to `time` at which it stood. */
int64_t name_last_moment(const struct name *name, int64_t time);
/* A path that the node has, or had last. For the caller to free. */
char *names_path_of(struct archive *archive, int64_t node, bool *stands, struct error *err);

/* Returns 1 the first time that it is given this node, until the index's marks are cleared. A
 * descent uses it, as a crafted archive could have a directory within itself. */
int names_visit_once(struct archive *archive, int64_t node, int depth, struct error *err);

/* The rest are for a writer. The first two need `archive->lock`. */

/* Records that the node has this name, and with `is_new` that it is in this state. Gives it a
 * number if its id is 0. */
int names_record(struct archive *archive, int64_t parent, const char *text, struct node *node,
                 bool is_new, struct error *err);
/* Records that the name, if it stands, is gone. Returns 1 if it stood. */
int names_end(struct archive *archive, int64_t parent, const char *text, struct error *err);
/* Ends the names in directories that have none of their own. It comes last, so that a directory
 * which was only moved costs two records. */
int names_end_orphans(struct archive *archive, struct error *err);
