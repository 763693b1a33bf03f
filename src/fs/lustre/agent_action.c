/* The steps of one action. Each is at least one round trip to the MDT. */
#include <endian.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/path.h"
#include "fs/lustre/agent_state.h"
#include "fs/lustre/layout_api.h"

static struct held *held_of(const struct lustre_action *action)
{
    return (struct held *)action;
}

bool lustre_action_is_cancelled(const struct lustre_action *action)
{
    return held_of(action)->is_cancelled;
}

static int cancelled(struct held *held, struct error *err)
{
    held->is_cancelled = true;
    return error_set(err, ECANCELED, "it was cancelled, or Lustre has given up on it");
}

int lustre_action_examine(const struct lustre_action *action, struct statx *found,
                          struct error *err)
{
    const struct lustre_agent *agent = held_of(action)->agent;
    *found = (struct statx){0};
    return llapi_check(agent->api->get_lum_file_fd(agent->by_fid, lustre_fid_show(action->fid).text,
                                                   NULL, found, NULL, 0),
                       "cannot get its size", err);
}

/* A pool may be gone since the archive was made, and the data matters more than its striping. */
static int set_layout(int fd, const struct buffer *layout, struct error *err)
{
    const struct llapi_striping any = {LLAPI_LAYOUT_PLAIN, .generation = LLAPI_ANY_OST};
    if (fsetxattr(fd, LLAPI_LAYOUT_ATTRIBUTE, layout->data, layout->length, XATTR_CREATE) < 0 &&
        fsetxattr(fd, LLAPI_LAYOUT_ATTRIBUTE, &any, sizeof(any), XATTR_CREATE) < 0)
        return error_sys(err, "cannot give it a layout");
    return 0;
}

int lustre_action_place(struct lustre_action *action, struct error *err)
{
    struct held *held = held_of(action);
    if (held->place < 0)
        held->place = lustre_open_fid(held->agent->lustre, action->fid, O_PATH);
    return held->place < 0 ? error_sys(err, "cannot find it") : held->place;
}

/* That saves the round trips of an open. A release makes clients read the attribute anew. */
static bool has_id_by_attribute(struct lustre_action *action)
{
    /* As the MDT stores it, low bytes first. */
    struct {
        uint64_t flags, archive_id, data_version;
    } found;
    int place = lustre_action_place(action, &(struct error){0});
    return place >= 0 &&
           getxattr(path_of_fd(place).text, "trusted.hsm", &found, sizeof(found)) ==
               sizeof(found) &&
           le64toh(found.archive_id) == action->archive_id;
}

int lustre_action_check_id(struct lustre_action *action, struct error *err)
{
    const struct held *held = held_of(action);
    struct lustre_state state;
    if (has_id_by_attribute(action))
        return 0;
    AUTO_FD int fd = lustre_open_fid(held->agent->lustre, action->fid, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return error_sys(err, "cannot open it");
    if (lustre_state_get(fd, &state, err) < 0)
        return -1;
    return state.archive_id == 0 || state.archive_id == action->archive_id
               ? 0
               : error_set(err, EXDEV,
                           "it is released to the archive id %u, so a copy under %u would be stale",
                           state.archive_id, action->archive_id);
}

static int call_begin(struct held *held, bool has_layout, struct error *err)
{
    const struct lustre_agent *agent = held->agent;
    const struct llapi_action_item *item = &held->record.item;
    struct llapi_fid fid = item->fid;
    int mdt = -1;
    /* Layouts can be swapped only within one MDT. */
    if (held->action.verb == LUSTRE_RESTORE &&
        llapi_check(agent->api->get_mdt_index_by_fid(agent->root, &fid, &mdt),
                    "cannot find its MDT", err) < 0)
        return -1;
    int result = agent->api->hsm_action_begin(&held->copy, held->copytool, item, mdt,
                                              has_layout ? LLAPI_OPEN_WITHOUT_LAYOUT : 0, false);
    if (result < 0)
        held->copy = NULL;
    return result == -ECANCELED ? cancelled(held, err) : llapi_check(result, "cannot begin", err);
}

int lustre_action_begin(struct lustre_action *action, const struct buffer *layout,
                        struct error *err)
{
    struct held *held = held_of(action);
    bool has_layout = action->verb == LUSTRE_RESTORE && layout && layout->length > 0;
    close_fd(&held->place);
    if (held->is_cancelled)
        return cancelled(held, err);
    if (!held->copy && call_begin(held, has_layout, err) < 0)
        return -1;
    if (action->verb == LUSTRE_REMOVE)
        return 0;
    if (held->fd >= 0)
        return held->fd;
    int fd = held->agent->api->hsm_action_get_fd(held->copy);
    if (llapi_check(fd, "cannot open it", err) < 0)
        return -1;
    held->fd = fd;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    /* Lustre fails a non-blocking read that would have to wait for a lock. */
    if (action->verb == LUSTRE_ARCHIVE && fcntl(fd, F_SETFL, O_NOATIME) < 0)
        return error_sys(err, "cannot open it");
    return has_layout && set_layout(fd, layout, err) < 0 ? -1 : fd;
}

/* One that begins as failed opens nothing, and is only memory. */
int lustre_action_loosen(struct lustre_action *action, struct error *err)
{
    struct held *held = held_of(action);
    return llapi_check(held->agent->api->hsm_action_begin(&held->loose, held->copytool,
                                                          &held->record.item, -1, 0, true),
                       "cannot begin", err);
}

int lustre_action_progress(struct lustre_action *action, int64_t done, int64_t total,
                           struct error *err)
{
    struct held *held = held_of(action);
    if (held->is_cancelled)
        return cancelled(held, err);
    if (!held->copy)
        return 0;
    if (action->verb == LUSTRE_RESTORE && !held->loose && !held->record.is_bound) {
        held->record.is_bound = true;
        agent_write_slot(held->agent, held->slot, &held->record);
    }
    const struct llapi_extent extent = {0, (uint64_t)done};
    int result = held->agent->api->hsm_action_progress(held->loose ?: held->copy, &extent,
                                                       (uint64_t)total, 0);
    if (result == -ECANCELED || result == -ENOENT)
        return cancelled(held, err);
    /* A coordinator that is stopped may be back before the end. */
    return result == -EAGAIN ? 0 : llapi_check(result, "cannot report its progress", err);
}

/* The coordinator reads ENOSYS and ECANCELED as answers to a cancellation, and its changelog has
 * room for seven bits. */
static int code_to_send(const struct held *held, int code)
{
    if (code == 0)
        return held->copy || held->action.verb == LUSTRE_REMOVE ? 0 : EINVAL;
    if (held->is_cancelled)
        return ECANCELED;
    return code == ECANCELED ? EINTR : code == ENOSYS || code < 0 || code > 127 ? EIO : code;
}

/* When an archive fails, Lustre 2.17 makes the file dirty, even if it has been archived and
 * released in another way meanwhile. It would then never restore it. */
static void keep_restorable(const struct held *held)
{
    struct error ignored;
    struct lustre_state state;
    AUTO_FD int fd = lustre_open_fid(held->agent->lustre, held->action.fid, O_RDONLY | O_NONBLOCK);
    if (fd >= 0 && lustre_state_get(fd, &state, &ignored) == 0 && (state.flags & LUSTRE_RELEASED) &&
        (state.flags & LUSTRE_DIRTY))
        lustre_state_change(fd, 0, LUSTRE_DIRTY, 0, &ignored);
}

static int call_end(struct held *held, int code, bool retries, struct error *err)
{
    const struct agent_api *api = held->agent->api;
    const struct llapi_extent extent = held->record.item.extent;
    if (held->action.verb == LUSTRE_CANCEL)
        return 0;
    int sent = code_to_send(held, code);
    int result = held->copy ? 0
                            : api->hsm_action_begin(&held->copy, held->copytool, &held->record.item,
                                                    -1, 0, true);
    if (result == 0)
        result =
            api->hsm_action_end(&held->copy, &extent, sent && retries ? LLAPI_END_RETRY : 0, sent);
    if (held->action.verb == LUSTRE_ARCHIVE && (sent != 0 || result != 0))
        keep_restorable(held);
    if (result == -EBUSY && held->action.verb == LUSTRE_ARCHIVE)
        return error_set(err, EBUSY, "it changed while it was being archived");
    if (result == 0 && code == 0 && sent != 0)
        return error_set(err, EINVAL, "it was ended before it began");
    return llapi_check(result, "Lustre does not accept its end", err);
}

int lustre_action_end(struct lustre_action *action, int code, bool retries, struct error *err)
{
    int result = call_end(held_of(action), code, retries, err);
    agent_let_go(held_of(action));
    return result;
}

int lustre_action_give_back(struct lustre_action *action, struct error *err)
{
    struct held *held = held_of(action);
    /* The library closes the volatile file only by ending with it, so that is left to the exit. */
    if (held->loose) {
        free(held->copy);
        held->copy = TAKE(held->loose);
    }
    /* A coordinator that retries would have any other request twice. */
    int result = call_end(held, EINTR, action->verb == LUSTRE_RESTORE, err);
    /* Before 2.16 a request for a restore waits for any earlier one, which may need this copytool.
     */
    if (result == 0 && action->verb != LUSTRE_CANCEL && action->verb != LUSTRE_RESTORE &&
        !held->is_cancelled)
        result = lustre_request(held->agent->lustre, action->verb, action->archive_id, &action->fid,
                                1, err);
    agent_let_go(held);
    return result;
}
