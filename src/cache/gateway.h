/* What a node that has the shared file system does for one that has not; see relay.h.
 *
 * The gateway stages a twin of the other node's job, as that job's user, and later writes the twin
 * back like any job. A twin that has output stays until the other node ends it, however long that
 * takes, or until an administrator discards it. */
#pragma once

#include "cache/shepherd.h"
#include "net/client.h"
#include "net/line.h"

/* One message that has come over a line. Its "do" names the verb, and "key" the twin. */
struct parley {
    const struct shepherd *shepherd;
    struct line *line;
    const json_t *request;
    struct patience patience;
};

/* Stages the twin `job` unless it is here, and answers with its record and warnings. */
int gateway_open(const struct parley *parley, struct error *err);
/* For the twin's path number `path`: sends its listing; answers a pull; takes a mirror's changes.
 */
int gateway_list(const struct parley *parley, struct error *err);
int gateway_pull(const struct parley *parley, struct error *err);
int gateway_push(const struct parley *parley, struct error *err);
/* The other node has its data, so the trees of read-only paths may be evicted. */
int gateway_unpin(const struct parley *parley, struct error *err);
/* These write the twin back, for now or for good, and answer with its report. */
int gateway_sync(const struct parley *parley, struct error *err);
int gateway_end(const struct parley *parley, struct error *err);
/* These act as `uid` and `gid` on the shared `file`; see logs.h. The text follows as a block. */
int gateway_check(const struct parley *parley, struct error *err);
int gateway_append(const struct parley *parley, struct error *err);
