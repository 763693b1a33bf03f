#include "policy/reshape.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include "base/path.h"
#include "base/text.h"
#include "policy/act.h"
#include "policy/reshape_plan.h"

/* A file has at most 16 mirrors, and they may need a resync first. */
enum { MOST_STEPS = 18 };

static int read_layout(const struct subject *subject, struct striping *layout, struct error *err)
{
    struct fs_file file;
    AUTO_FD int fd = lustre_open_idle(subject->dir, path_name(subject->item.entry.path));
    if (fd < 0 || fs_examine(subject->engine->fs, fd, "", &file) < 0)
        return error_sys(err, "cannot open it");
    if (!fs_id_equal(file.id, subject->item.id))
        return error_set(err, ENOENT, "another file has taken its name");
    return striping_read(fd, layout, err);
}

static int plan_next(const struct deed *deed, struct step *step, struct error *err)
{
    AUTO_STRIPING layout = {0};
    if (read_layout(&deed->subject, &layout, err) < 0)
        return -1;
    return layout.count == 0 || layout.is_released ? 0 : reshape_plan(deed, &layout, step, err);
}

int reshape_has_work(struct deed *deed, struct error *err)
{
    AUTO_STEP step = {0};
    return plan_next(deed, &step, err);
}

int reshape_share(const struct subject *subject, const struct osts *osts, double *share,
                  struct error *err)
{
    AUTO_STRIPING layout = {0};
    if (read_layout(subject, &layout, err) < 0)
        return -1;
    *share = striping_share_on(&layout, subject->item.entry.size, osts);
    return 0;
}

/* The objects that lfs makes are charged to no project until the file's is set again. */
static int charge_project(const struct subject *subject, struct error *err)
{
    struct fsxattr attributes;
    AUTO_FD int fd =
        lustre_open_fid(fs_lustre(subject->engine->fs), subject->item.id, O_RDONLY | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT)
        return 0;
    if (fd < 0 || ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0 ||
        (attributes.fsx_projid != 0 && ioctl(fd, FS_IOC_FSSETXATTR, &attributes) < 0))
        return error_sys(err, "it has its new layout, but that is not charged to its project");
    return 0;
}

/* lfs exits with the errno of its failure: EUCLEAN if a write has just made the other mirrors
 * stale. */
static int run_lfs(struct deed *deed, struct strings *words, struct error *err)
{
    const struct lustre *lustre = fs_lustre(deed->subject.engine->fs);
    for (size_t i = 0; i < words->count; i++)
        buffer_printf(&deed->detail, "%s%s",
                      i > 0                     ? " "
                      : deed->detail.length > 0 ? "; "
                                                : "",
                      words->items[i]);
    if (strings_addf(words, err, "%s/" LUSTRE_BY_FID "%s", lustre_mount_point(lustre),
                     lustre_fid_show(deed->subject.item.id).text) < 0)
        return -1;
    int status = act_run(deed, (const char *const *)words->items, err);
    deed->was_skipped =
        status == EBUSY || status == EAGAIN || status == ETXTBSY || status == EUCLEAN;
    return status == 0 ? charge_project(&deed->subject, err) : deed->was_skipped ? 0 : -1;
}

int reshape_perform(struct deed *deed, struct error *err)
{
    for (int steps = 0; steps < MOST_STEPS && !deed->was_skipped; steps++) {
        AUTO_STEP step = {0};
        int has_step = plan_next(deed, &step, err);
        if (has_step < 0 && err->code != ENOENT)
            return -1;
        if (has_step <= 0) {
            deed->was_skipped = steps == 0;
            return 0;
        }
        if (run_lfs(deed, &step.words, err) < 0)
            return -1;
        for (size_t i = 0; i < COUNT_OF(step.after) && !deed->was_skipped; i++)
            if (step.after[i].count > 0 && run_lfs(deed, &step.after[i], err) < 0)
                return -1;
        if (deed->kind == ACTION_RESTRIPE)
            return 0;
    }
    return deed->was_skipped
               ? 0
               : error_set(err, EIO, "lfs does not give it the layout that was asked for");
}
