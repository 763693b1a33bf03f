/* check_pcc(): whether Lustre on this host has the caches that the configuration names. */
#include <mntent.h>
#include <string.h>

#include "doctor/checks.h"
#include "fs/lustre/archive_ids.h"
#include "fs/lustre/pcc.h"

#define CHECK "pcc"

/* Counts the mounts that have the backend, and leaves the reason of one that does not. */
static int count_backends(const struct config *config, enum pcc_kind kind, int64_t id,
                          struct error *err)
{
    struct mntent mount;
    char text[2 * LIMIT_PATH_BYTES];
    int count = 0;
    error_set(err, ENODEV, "no Lustre is mounted");
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    while (mounts && getmntent_r(mounts, &mount, text, sizeof(text))) {
        struct error ignored;
        AUTO_PCC_BACKEND backend = {0};
        AUTO(lustre) lustre =
            strstr(mount.mnt_type, "lustre") ? lustre_open(mount.mnt_dir, &ignored) : NULL;
        count +=
            lustre && pcc_find_backend(lustre, kind, id, config->pcc.directory, &backend, err) == 0;
    }
    if (mounts)
        endmntent(mounts);
    return count;
}

static void check_backend(struct doctor *doctor, enum pcc_kind kind, const char *name, int64_t id)
{
    struct error err;
    if (id == 0 || count_backends(doctor->config, kind, id, &err) > 0)
        return;
    if (err.code == ENODEV)
        doctor_say(doctor, CHECK, GRADE_SKIPPED, "%s is set, but %s", name, err.text);
    else
        doctor_fix(
            doctor_say(doctor, CHECK, GRADE_WARNING, "%s, so jobs get mounted views", err.text),
            "after each mount run: lctl pcc add MOUNT DIR -p 'projid={4294967294} %s=%lld %s=1'",
            name, (long long)id, kind == PCC_READ_ONLY ? "ropcc" : "rwpcc");
}

void check_pcc(struct doctor *doctor)
{
    const struct config *config = doctor->config;
    int64_t rwid = config->pcc.native_rw ? config->pcc.rwid : 0;
    if (!config->pcc.roid && !rwid)
        return;
    if (rwid && archive_id_is_taken(config, rwid))
        doctor_fix(doctor_say(doctor, CHECK, GRADE_PROBLEM, "rwid %lld is also an archive's id",
                              (long long)rwid),
                   FIX_RWID);
    if (geteuid() != 0) {
        doctor_say(doctor, CHECK, GRADE_SKIPPED, "only root can list Lustre's caches");
        return;
    }
    check_backend(doctor, PCC_READ_ONLY, "roid", config->pcc.roid);
    check_backend(doctor, PCC_READ_WRITE, "rwid", rwid);
    doctor_approve(doctor, CHECK, "Lustre has the caches that are configured");
}
