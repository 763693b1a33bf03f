#include "hsm/hollow.h"

#include "base/io.h"
#include "base/path.h"
#include "fs/guard.h"
#include "fs/lustre/marker.h"
#include "hsm/enrol.h"
#include "hsm/vetting.h"

int hollow_prepare(const struct hsm *hsm, int root, struct error *err)
{
    if (enrol_require_acting(hsm->config, err) < 0)
        return -1;
    if (!lustre_is(root))
        return error_set(err, ENOTSUP, "released files can be made only on Lustre");
    if (geteuid() != 0)
        return error_set(err, EPERM, "only root can make released files");
    if (!hsm->config->lustre.hsm)
        return error_set(err, EINVAL,
                         "nothing would restore released files; put lustre { hsm = yes } in the "
                         "configuration, and run millraced");
    return guard_note_use(root, err);
}

int hollow_create(const struct hsm *hsm, int dir, const char *name, const struct version *version,
                  struct error *err)
{
    const struct fs_marker marker = vetting_marker(hsm->archive, version);
    const struct stat like = {.st_mode = S_IFREG | 0600, .st_size = version->size};
    struct fs_id fid;
    if (version->is_damaged)
        return error_set(err, EBADMSG, "its copy in %s is damaged", version->key);
    AUTO_FREE char *path = path_join(path_of_fd(dir).text, name, err);
    if (!path || (io_unlink(dir, name, 0) < 0 && errno != ENOENT))
        return path ? error_sys(err, "cannot create it") : -1;
    if (lustre_import(path, marker.archive_id, &like, &fid, err) < 0)
        return -1;
    AUTO_FD int fd = lustre_open_idle(dir, name);
    if (fd < 0)
        return error_sys(err, "cannot open it");
    return lustre_marker_write(fd, fid, &marker, err) < 0 ? -1 : take_fd(&fd);
}
