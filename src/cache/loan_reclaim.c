/* Takes loans back, from any client, when their node is lost. */
#include <string.h>

#include "cache/loan.h"
#include "fs/lustre/pcc_loan.h"
#include "move/walk.h"

/* A request keeps the id that it was made with, and Lustre passes even its cancel to the copytool.
 */
#define STILL_AWAITED                                                                       \
    ", but a restore still waits for that node; to end it, run on the MDS: lctl set_param " \
    "mdt.*.hsm_control=purge"

struct reclaiming {
    const char *host;
    const char *root;
    const struct reporter *losses;
    _Atomic int64_t count;
};

static int reclaim_file(struct reclaiming *reclaiming, int place, const char *below,
                        struct error *err)
{
    struct pcc_loan loan;
    struct lustre_state state;
    int is_lent = pcc_loan_read(place, &loan, err);
    if (is_lent <= 0 || strcmp(loan.host, reclaiming->host) != 0)
        return is_lent < 0 ? -1 : 0;
    AUTO_FD int fd = lustre_open_idle(place, "");
    if (fd < 0)
        return error_sys(err, "cannot open it");
    if (lustre_state_get(fd, &state, err) < 0)
        return -1;
    bool is_there = state.archive_id == loan.rwid;
    bool loses = is_there && state.flags & LUSTRE_RELEASED;
    if ((is_there && (loses ? pcc_loan_void : pcc_loan_end)(fd, loan.home_id, err) < 0) ||
        pcc_loan_forget(fd, err) < 0)
        return -1;
    if (loses)
        report(reclaiming->losses, "%s%s%s has its archived version again%s", reclaiming->root,
               *below ? "/" : "", below,
               lustre_pending(fd, err) == LUSTRE_RESTORE ? STILL_AWAITED : "");
    reclaiming->count++;
    return 0;
}

static int visit_file(void *context, struct walk_item *item, struct error *err)
{
    AUTO_FD int place = S_ISREG(item->entry.mode)
                            ? openat(item->dir, item->name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
                            : -1;
    return place < 0 ? WALK_ENTER : reclaim_file(context, place, item->entry.path, err);
}

int64_t loan_reclaim(const char *host, const char *path, const struct reporter *losses,
                     struct error *err)
{
    struct reclaiming reclaiming = {host, path, .losses = losses};
    struct stat top;
    AUTO_FD int root = open(path, O_PATH | O_CLOEXEC);
    if (root < 0 || fstat(root, &top) < 0)
        return error_sys(err, "%s", path);
    if (!lustre_is(root))
        return error_set(err, ENOTSUP, "%s is not on Lustre", path);
    if (geteuid() != 0)
        return error_set(err, EPERM, "only root can reclaim files");
    struct walk walk = {walk_threads_for(root), ENTRY_CACHED, &reclaiming, .visit = visit_file};
    if ((S_ISDIR(top.st_mode) ? walk_tree(&walk, root, "", -1, err)
                              : reclaim_file(&reclaiming, root, "", err)) < 0)
        return error_wrap(err, "%s", path);
    return reclaiming.count;
}
