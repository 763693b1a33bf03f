#include "queue/vantage.h"

#include <string.h>

#include "base/dir.h"

json_t *vantage_of(const struct fs *fs, struct error *err)
{
    struct fs_file root;
    AUTO_BUFFER kernel = {0};
    if (fs_examine(fs, fs_root(fs), "", &root) < 0) {
        error_sys(err, "cannot examine %s", fs_path(fs));
        return NULL;
    }
    /* The roots of two local file systems can have one id. */
    if (dir_is_local(fs_root(fs)) &&
        file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &kernel, err) < 0)
        return NULL;
    json_t *vantage = json_pack("{sssssI}", "root", fs_id_show(root.id).text, "kernel",
                                buffer_text(&kernel), "uid", (json_int_t)geteuid());
    if (!vantage)
        error_memory(err);
    return vantage;
}

json_t *vantage_at(const char *tree, struct error *err)
{
    AUTO(fs) fs = fs_open(tree, err);
    return fs ? vantage_of(fs, err) : NULL;
}

int vantage_check(const json_t *own, const json_t *other, const char *tree, struct error *err)
{
    if (strcmp(json_text_at(own, "kernel"), json_text_at(other, "kernel")) != 0 ||
        strcmp(json_text_at(own, "root"), json_text_at(other, "root")) != 0)
        return error_set(err, EINVAL, "the mover's %s is not the manager's; %s", tree,
                         *json_text_at(own, "kernel")
                             ? "that is a local file system, so run the mover beside the manager"
                             : "mount it");
    if (json_int_at(own, "uid") != json_int_at(other, "uid"))
        return error_set(err, EINVAL, "a mover must run as the manager's user, uid %lld",
                         (long long)json_int_at(own, "uid"));
    return 0;
}
