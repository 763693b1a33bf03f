/* Repeats a job's changes to its private tree in a twin of that tree on the gateway, from where
 * they are written back as any job's are. Both ends run as root, on trees in their caches.
 *
 * Invariants:
 *  1. A path has a row in the sender's index before it can be in the twin, so its removal is seen.
 *  2. A row says that a version has been sent only once the twin has made it durable.
 *  3. A row stops saying so before the twin's entry can be replaced or removed, since a job that
 *     renames a directory and back again shows the very same versions as before. */
#pragma once

#include "cache/job.h"
#include "net/line.h"

struct mirror;

/* For a path of `job` that has output. If `job_is_running`, only closed files are sent, in the
 * order in which they were closed, and removals wait for the next round. */
struct mirror *mirror_open(const struct cache *cache, const struct job *job,
                           const struct job_path *path, bool job_is_running, struct error *err);
void mirror_close(struct mirror *mirror);
DEFINE_AUTO(mirror, mirror_close)

/* Returns how many entries have changed since the last round. */
int64_t mirror_find(struct mirror *mirror, struct error *err);
/* About how much the twin will hold once it has those. */
int64_t mirror_bytes(const struct mirror *mirror);
/* Sends them to mirror_apply(). */
int mirror_send(struct mirror *mirror, struct line *line, struct error *err);

/* With `in_order`, the files' ctimes tell the order in which they arrived. */
int mirror_apply(const struct tree *twin, bool in_order, struct line *line, struct error *err);

/* Each step is one of these numbers. An entry follows PUT, REMOVE and LINK; then its stream for
 * PUT, and for LINK the entry that it is another name of. The receiver answers COMMIT and END with
 * a message, once all so far is durable. */
enum mirror_step { MIRROR_PUT = 1, MIRROR_REMOVE, MIRROR_COMMIT, MIRROR_END, MIRROR_LINK };
