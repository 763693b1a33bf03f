/* A copytool's side of Lustre's coordinator: it is sent actions, and must end each. It needs root.
 * An agent is safe to share between threads; an action belongs to one at a time.
 *
 * Closing an agent waits for nothing: it lasts until its last action has ended.
 *
 * Lustre knows one agent for each mount, by the ids that were registered first, and whoever
 * unregisters does so for all. So a process has one agent for a mount, and a mount one process. */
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

/* Registers again, for these ids. No action is lost. */
int lustre_agent_renew(struct lustre_agent *agent, const int archive_ids[], size_t count,
                       struct error *err);
/* Has Lustre send no more. What it has sent can still be received and ended. */
int lustre_agent_withdraw(struct lustre_agent *agent, struct error *err);
/* Whether every action that was received has ended. */
bool lustre_agent_is_idle(struct lustre_agent *agent);
/* Lists the actions in hand in `ledger`, a local file that the agent then owns. Lustre waits an
 * hour for those of a process that was killed, so the next lustre_agent_receive() hands out again
 * what the file lists now. */
void lustre_agent_remember(struct lustre_agent *agent, int ledger);

/* Waits up to `wait_ms`, and hands `take` each action that has come, in order. Returns how many.
 * After a failure the agent must be renewed. One thread at a time receives, renews or withdraws. */
typedef void lustre_action_taker(void *context, struct lustre_action *action);
int lustre_agent_receive(struct lustre_agent *agent, int64_t wait_ms, lustre_action_taker *take,
                         void *context, struct error *err);

/* What the MDT has for the released file. Whoever restores a file must not stat() it: that can wait
 * for the restore. A truncate() sets the size and mtime first, and then asks for the old data. */
int lustre_action_examine(const struct lustre_action *action, struct statx *found,
                          struct error *err);
/* Returns that size, and appends the striping that the file had when it was released. */
int64_t lustre_action_remains(const struct lustre_action *action, struct buffer *layout,
                              struct error *err);
/* It asks nobody, and turns true when the LUSTRE_CANCEL is received. Any thread may call it. */
bool lustre_action_is_cancelled(const struct lustre_action *action);

/* An O_PATH descriptor of its file, for reading attributes. The action owns it until it begins. */
int lustre_action_place(struct lustre_action *action, struct error *err);

/* Every restore must pass this. Through the library, any user can ask for one from any archive id,
 * and a copy under another than the file's own would be stale. Fails with EXDEV then. */
int lustre_action_check_id(struct lustre_action *action, struct error *err);

/* Tells Lustre that the work starts. Returns a descriptor that the action owns: of the file to read
 * for an archive, and for a restore of the empty file to fill, which gets `layout` if it can.
 * `layout` is as lustre_layout_read() gives it, and may be empty or NULL. A removal gives 0. */
int lustre_action_begin(struct lustre_action *action, const struct buffer *layout,
                        struct error *err);
/* For a restore that has begun. Its progress then does not name the file that is being filled, so
 * it can be done again after it was given back, or its process was killed. Else Lustre would take
 * no other file for it. The event FIFO does not show that file either. */
int lustre_action_loosen(struct lustre_action *action, struct error *err);
/* Says how many bytes are done in all, which also keeps the action from timing out. Fails with
 * ECANCELED if it was cancelled or has timed out. */
int lustre_action_progress(struct lustre_action *action, int64_t done, int64_t total,
                           struct error *err);
/* Ends and frees an action, begun or not. With a `code` of 0 an archive counts only if the file has
 * not changed since lustre_action_begin(), and a restore is synced and swapped in. With `retries`,
 * Lustre sends a failed one again, unless it has NoRetryAction, which is its default. A
 * LUSTRE_CANCEL is only freed. */
int lustre_action_end(struct lustre_action *action, int code, bool retries, struct error *err);
/* Ends and frees an action that was not done, and makes the request again. A restore is left
 * to the coordinator: under NoRetryAction it fails, and a reader who waits for it gets an error. */
int lustre_action_give_back(struct lustre_action *action, struct error *err);

/* Appends the open file's striping, with no OST named, as lhsmtool_posix keeps it in `.lov`.
 * Of a released file, it is the one that it had before. */
int lustre_layout_read(int fd, struct buffer *layout, struct error *err);

/* Has the library write this process's registrations and actions to a FIFO, as lines of JSON. */
int lustre_events_open(const char *path, struct error *err);
void lustre_events_close(const char *path);
