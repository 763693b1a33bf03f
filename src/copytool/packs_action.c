#include "copytool/packs_action.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"

enum { PROGRESS_MS = 2000 };

bool action_goes_on(struct lustre_action *action, int64_t done, int64_t total, int64_t *told_ms)
{
    if (clock_steady_ms() - *told_ms >= PROGRESS_MS) {
        lustre_action_progress(action, MIN(done, total), total, &(struct error){0});
        *told_ms = clock_steady_ms();
    }
    return !lustre_action_is_cancelled(action);
}

void action_complain(const struct lustre *lustre, const struct lustre_action *action,
                     const struct error *why)
{
    AUTO_FREE char *path = lustre_path_of(lustre, action->fid, 0, &(struct error){0});
    log_line("%s/%s%s: cannot %s it for Lustre: %s", lustre_mount_point(lustre),
             path ? "" : LUSTRE_BY_FID, path ? path : lustre_fid_show(action->fid).text,
             action->verb == LUSTRE_RESTORE   ? "restore"
             : action->verb == LUSTRE_ARCHIVE ? "archive"
                                              : "remove",
             why->text);
}

void action_conclude(const struct lustre *lustre, struct lustre_action *action,
                     const struct error *why)
{
    const struct lustre_action was = *action;
    struct error err;
    bool is_wanted = !lustre_action_is_cancelled(action);
    /* Lustre 2.17 sends a failed restore again with a volatile file that is gone. */
    bool may_pass =
        why && was.verb != LUSTRE_RESTORE && (why->code == EHOSTUNREACH || why->code == ETIMEDOUT);
    bool is_refused = lustre_action_end(action, why ? why->code : 0, may_pass, &err) < 0;
    if (is_wanted && (why || is_refused))
        action_complain(lustre, &was, why ? why : &err);
}

void action_return(const struct lustre *lustre, struct lustre_action *action)
{
    const struct lustre_action was = *action;
    struct error err;
    if (lustre_action_give_back(action, &err) < 0 && err.code != ENOENT)
        action_complain(lustre, &was, &err);
}
