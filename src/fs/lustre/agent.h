/* A copytool's side of Lustre's coordinator: it is sent actions, and must end each. It needs root.
 * An agent is safe to share between threads; an action belongs to one at a time.
 *
 * Closing an agent waits for nothing: it lasts until its last action has ended. */
#pragma once

#include "base/buffer.h"
#include "fs/lustre/hsm.h"

struct lustre_agent;

struct lustre_action {
    enum lustre_verb verb; /* never LUSTRE_RELEASE */
    struct fs_id fid;
    uint32_t archive_id;
    uint64_t cookie; /* a LUSTRE_CANCEL has that of the action that it is for */
};

/* With no `archive_ids` it serves all. `lustre` must outlive it and its actions. */
struct lustre_agent *lustre_agent_register(const struct lustre *lustre, const int archive_ids[],
                                           size_t count, struct error *err);
void lustre_agent_close(struct lustre_agent *agent);
DEFINE_AUTO(lustre_agent, lustre_agent_close)

/* Waits up to `wait_ms`, and hands `take` each action that has come, in order. Returns how many.
 * After a failure the agent is good only for closing. One thread calls it. */
typedef void lustre_action_taker(void *context, struct lustre_action *action);
int lustre_agent_receive(struct lustre_agent *agent, int64_t wait_ms, lustre_action_taker *take,
                         void *context, struct error *err);

/* Tells Lustre that the work starts. Returns a descriptor that the action owns: of the file to read
 * for an archive, and for a restore of the empty file to fill, which gets `layout` if it can.
 * `layout` is as lustre_layout_read() gives it, and may be empty or NULL. A removal gives 0. */
int lustre_action_begin(struct lustre_action *action, const struct buffer *layout,
                        struct error *err);
/* Says how many bytes are done in all, which also keeps the action from timing out. Fails with
 * ECANCELED if it was cancelled or has timed out. */
int lustre_action_progress(struct lustre_action *action, int64_t done, int64_t total,
                           struct error *err);
/* Ends and frees an action, begun or not. With a `code` of 0 an archive counts only if the file has
 * not changed since lustre_action_begin(), and a restore is synced and swapped in. With `retries`,
 * Lustre sends a failed one again. A LUSTRE_CANCEL is only freed. */
int lustre_action_end(struct lustre_action *action, int code, bool retries, struct error *err);

/* Appends the open file's striping, with no OST named, as lhsmtool_posix keeps it in `.lov`. */
int lustre_layout_read(int fd, struct buffer *layout, struct error *err);
