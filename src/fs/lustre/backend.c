/* Lustre. A file's id is its FID. The root keeps the id that it has on any network file system,
 * which is how archives and catalogs know their tree. */
#include "fs/backend.h"

#include "fs/lustre/layout_traits.h"

struct mounted {
    struct fs_id root;
    struct lustre *lustre; /* NULL without the library, which backups do not need */
    const struct config *config;
};

static void close_lustre(void *state)
{
    AUTO_FREE struct mounted *mounted = state;
    cleanup_lustre(&mounted->lustre);
}

static bool suits(int64_t type)
{
    return type == LUSTRE_MAGIC;
}

static void *open_lustre(int root, int64_t type, const char *path, struct error *err)
{
    AUTO_FREE struct mounted *mounted = calloc(1, sizeof(*mounted));
    if (!mounted || lustre_fid_at(root, "", &mounted->root) < 0) {
        error_sys(err, "cannot get its FID");
        return NULL;
    }
    mounted->lustre = lustre_open(path, err);
    return mounted->lustre || err->code == ENOSYS ? TAKE(mounted) : NULL;
}

static int identify(const void *state, int dir, const char *name, struct fs_file *file)
{
    const struct mounted *mounted = state;
    if (lustre_fid_at(dir, name, &file->id) < 0)
        return -1;
    if (fs_id_equal(file->id, mounted->root))
        file->id = (struct fs_id){file->status.stx_ino, S_IFDIR >> 12};
    return 0;
}

const struct fs_backend fs_on_lustre = {"lustre", suits, open_lustre, close_lustre, identify};

const struct lustre *fs_lustre(const struct fs *fs)
{
    const struct mounted *mounted = fs ? fs_state_of(fs, &fs_on_lustre) : NULL;
    return mounted ? mounted->lustre : NULL;
}

void fs_lustre_configure(struct fs *fs, const struct config *config)
{
    struct mounted *mounted = (struct mounted *)fs_state_of(fs, &fs_on_lustre);
    if (mounted)
        mounted->config = config;
}

const struct config *fs_lustre_config(const struct fs *fs)
{
    const struct mounted *mounted = fs_state_of(fs, &fs_on_lustre);
    return mounted ? mounted->config : NULL;
}
