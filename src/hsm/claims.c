#include "hsm/claims.h"

#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/process.h"
#include "base/text.h"
#include "base/token.h"
#include "fs/fs.h"
#include "fs/release.h"
#include "hsm/news.h"
#include "move/entry.h"

enum {
    FRESH_MS = 2000,
    REST_FACTOR = 10, /* a slow slurmctld is left alone for this many times its answer took */
    ASK_MS = 300000,
    TICK_MS = 2000, /* no file system's times are coarser */
};

struct claim {
    char *path; /* with a slash at its end, so that what is below it sorts right after it */
    char *job;
};

struct claim_list {
    struct claim *items; /* sorted */
    size_t count;
};

struct claims {
    const struct config *config;
    struct fs *fs;
    char *holds_dir;
    int uses; /* -1: there are none */
    bool has_slurm;

    pthread_mutex_t lock;
    struct claim_list of_slurm;
    int64_t ask_at;
    int news; /* -1: none are heard */
    off_t heard;
    struct claim_list of_runs;
    int64_t holds_version; /* the mtime of their directory when those were read, or 0 */
};

static void list_free(struct claim_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].path);
        free(list->items[i].job);
    }
    free(list->items);
    *list = (struct claim_list){0};
}

static int compare_claims(const void *a, const void *b)
{
    return strcmp(((const struct claim *)a)->path, ((const struct claim *)b)->path);
}

static char *with_slash(const char *path, struct error *err)
{
    return text_format(err, "%s/", strcmp(path, "/") == 0 ? "" : path);
}

static int list_extend(struct claim_list *list, const json_t *array, struct error *err)
{
    if (!json_is_array(array))
        return error_set(err, EPROTO, "a list of claims is malformed");
    struct claim *grown =
        reallocarray(list->items, list->count + json_array_size(array) + 1, sizeof(*grown));
    if (!grown)
        return error_memory(err);
    list->items = grown;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        AUTO_FREE char *path = json_to_bytes(json_object_get(item, "path"), err);
        struct claim *claim = &list->items[list->count++];
        *claim = (struct claim){path ? with_slash(path, err) : NULL, NULL};
        if (!claim->path || text_replace(&claim->job, json_text_at(item, "job"), err) < 0)
            return -1;
    }
    qsort(list->items, list->count, sizeof(*grown), compare_claims);
    return 0;
}

/* The first claim that starts with the first `length` bytes of `path`. */
static const struct claim *first_under(const struct claim_list *list, const char *path,
                                       size_t length)
{
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strncmp(list->items[middle].path, path, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < list->count && strncmp(list->items[low].path, path, length) == 0
               ? &list->items[low]
               : NULL;
}

/* `path` ends with a slash. */
static const struct claim *list_find(const struct claim_list *list, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        size_t length = (size_t)(slash - path) + 1;
        const struct claim *claim = first_under(list, path, length);
        if (!claim || !claim->path[length] || !path[length])
            return claim;
    }
    return NULL;
}

/* Adds the jobs that have been announced since Slurm was asked. */
static int hear_news(struct claims *claims, off_t end, struct error *err)
{
    if (end == claims->heard)
        return 0;
    json_auto_t *list = news_read(claims->news, claims->heard, end, err);
    claims->heard = end;
    return list ? list_extend(&claims->of_slurm, list, err) : -1;
}

static int ask_slurm(struct claims *claims, struct error *err)
{
    AUTO_BUFFER answer = {0};
    AUTO_BUFFER complaints = {0};
    int64_t start = clock_steady_ms();
    if (!claims->has_slurm)
        return 0;
    off_t end_of_news = news_end(claims->news);
    if (start < claims->ask_at && hear_news(claims, end_of_news, err) == 0)
        return 0;
    claims->ask_at = 0;
    claims->heard = end_of_news;
    AUTO_FREE char *program = process_find_own("millrace", MILLRACE_BINDIR, err);
    const char *argv[] = {program, "-c", claims->config->file, "slurm", "claims", "--json", NULL};
    int status = program ? process_run(argv, ASK_MS, &answer, &complaints, err) : -1;
    if (status > 0)
        error_fill(err, EIO, "%.*s", (int)strcspn(buffer_text(&complaints), "\n"),
                   buffer_text(&complaints));
    json_auto_t *reply = status == 0 ? json_parse(&answer, err) : NULL;
    list_free(&claims->of_slurm);
    if (!reply || list_extend(&claims->of_slurm, json_object_get(reply, "claims"), err) < 0)
        return error_wrap(err, "cannot learn from Slurm what jobs need, so nothing is freed");
    int64_t end = clock_steady_ms();
    claims->ask_at = end + MAX(FRESH_MS, REST_FACTOR * (end - start));
    return 0;
}

static int read_holds(struct claims *claims, struct error *err)
{
    AUTO_STRINGS names = {0};
    AUTO_FD int dir = open(claims->holds_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    list_free(&claims->of_runs);
    if (dir < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot open %s", claims->holds_dir);
    if (dir_list(dir, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        if (*names.items[i] == '.' || !file_is_locked(dir, names.items[i]))
            continue;
        json_auto_t *list = json_read(dir, names.items[i], err);
        if (list ? list_extend(&claims->of_runs, list, err) < 0 : err->code != ENOENT)
            return -1;
    }
    return 0;
}

/* A new hold moves the directory's mtime. A holder's death does not, so what seems held is looked
 * at again. */
static int refresh_holds(struct claims *claims, const char *key, struct error *err)
{
    struct stat dir;
    int64_t settled = clock_wall_ns() - TICK_MS * NS_PER_MS;
    int64_t version = stat(claims->holds_dir, &dir) == 0 ? entry_time_ns(dir.st_mtim) : 0;
    if (version && version == claims->holds_version && !list_find(&claims->of_runs, key))
        return 0;
    int result = read_holds(claims, err);
    claims->holds_version = result == 0 && version < settled ? version : 0;
    return result;
}

static char *own_dir(const struct config *config, const char *name, struct error *err)
{
    return text_format(err, "%s" CLAIMS_DIR_ENDING "/%s", config->catalog.shared, name);
}

static int open_own_dir(const struct config *config, const char *name, struct error *err)
{
    AUTO_FREE char *path = own_dir(config, name, err);
    return path ? dir_open_private(path, err) : -1;
}

static int open_news(const struct config *config, struct error *err)
{
    AUTO_FD int dir = open_own_dir(config, "news", err);
    return dir < 0 ? -1 : news_open(dir, err);
}

/* Jobs can name data only where the hooks are installed. A machine with no slurm.conf of its own
 * cannot see them, so a manager's address stands for them, unless the site says that it has no
 * SlurmUser. That Slurm's commands are missing or silent proves nothing. */
static int find_slurm(struct claims *claims, struct error *err)
{
    AUTO_FREE char *dir = config_slurm_directory(err);
    AUTO_FREE char *hooks = dir ? path_join(dir, "burst_buffer.lua", err) : NULL;
    if (!hooks)
        return -1;
    bool has_hooks = file_may_exist(AT_FDCWD, hooks);
    claims->has_slurm = has_hooks || (claims->config->manager.host &&
                                      strcmp(claims->config->slurm.user, "none") != 0);
    /* Whoever may not write there frees nothing that the manager looks after. */
    if (claims->has_slurm && (claims->news = open_news(claims->config, err)) < 0 &&
        err->code != EACCES && err->code != EPERM && err->code != EROFS)
        return -1;
    struct error why;
    if (ask_slurm(claims, &why) == 0)
        return 0;
    return error_set(err, why.code, "%s%s", why.text,
                     has_hooks ? "" : "; if the site has no Slurm, set slurm { user = none }");
}

struct claims *claims_open(const struct config *config, struct error *err)
{
    AUTO(claims) claims = malloc(sizeof(*claims));
    if (!claims) {
        error_memory(err);
        return NULL;
    }
    *claims = (struct claims){
        .config = config, .uses = -1, .news = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    AUTO_FREE char *uses = own_dir(config, "uses", err);
    if (!uses || !(claims->holds_dir = own_dir(config, "holds", err)))
        return NULL;
    claims->uses = open(uses, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (claims->uses < 0 && errno != ENOENT) {
        error_sys(err, "cannot open %s", uses);
        return NULL;
    }
    if (claims->uses >= 0 && !(claims->fs = fs_open(config->filesystem.path, err)))
        return NULL;
    return find_slurm(claims, err) < 0 ? NULL : TAKE(claims);
}

void claims_close(struct claims *claims)
{
    cleanup_fs(&claims->fs);
    free(claims->holds_dir);
    close_fd(&claims->uses);
    close_fd(&claims->news);
    list_free(&claims->of_slurm);
    list_free(&claims->of_runs);
    free(claims);
}

int claims_require_free(struct claims *claims, const char *path, struct error *err)
{
    AUTO_FREE char *key = with_slash(path, err);
    HOLD(&claims->lock);
    if (!key || ask_slurm(claims, err) < 0 || refresh_holds(claims, key, err) < 0)
        return -1;
    const struct claim *claim = list_find(&claims->of_slurm, key);
    claim = claim ? claim : list_find(&claims->of_runs, key);
    return claim ? error_set(err, EBUSY, "job %s has named %.*s", claim->job,
                             (int)MAX(strlen(claim->path) - 1, 1), claim->path)
                 : 0;
}

int claims_begin_freeing(struct claims *claims)
{
    return claims->news < 0 ? -1 : news_begin_acting(claims->news);
}

int claims_announce(const struct config *config, const json_t *list,
                    const struct patience *patience, struct error *err)
{
    AUTO_FD int news = open_news(config, err);
    return news < 0 ? -1 : news_announce(news, list, patience, err);
}

/* The file in "uses" whose mtime is the last use of `path`, a path in the tree. */
static bool name_use(const struct fs *fs, const char *path, struct fs_id_text *name)
{
    struct fs_file file;
    if (fs_examine(fs, fs_root(fs), path, &file) < 0 || file.is_foreign)
        return false;
    *name = fs_id_show(file.id);
    return true;
}

int64_t claims_last_use(struct claims *claims, const char *path)
{
    int64_t last = 0;
    const char *below = claims->fs ? path_below(fs_path(claims->fs), path) : NULL;
    AUTO_FREE char *at = below ? strdup(below) : NULL;
    while (at) {
        struct fs_id_text name;
        struct stat use;
        if (name_use(claims->fs, at, &name) && fstatat(claims->uses, name.text, &use, 0) == 0)
            last = MAX(last, use.st_mtim.tv_sec);
        if (!*at)
            break;
        char *slash = strrchr(at, '/');
        *(slash ? slash : at) = '\0';
    }
    return last;
}

int claims_locate(const char *tree, const char *path, bool follows_last, char **inside,
                  struct error *err)
{
    AUTO_FREE char *plain = path_without_pattern(path, err);
    AUTO_FREE char *typed = plain ? text_format(err, "%s%s", plain, follows_last ? "/" : "") : NULL;
    *inside = NULL;
    if (!typed || !tree)
        return typed ? 0 : -1;
    if ((*inside = fs_locate(tree, typed, err)))
        return 0;
    if (err->code == ENOMEM)
        return -1;
    AUTO_FREE char *real = realpath(typed, NULL);
    AUTO_FREE char *root = realpath(tree, NULL);
    return real && root && path_below(real, root) ? text_replace(inside, "", err) : 0;
}

int claims_add(const struct config *config, json_t *list, const char *job, const char *path,
               struct error *err)
{
    AUTO_FREE char *itself = NULL;
    AUTO_FREE char *target = NULL;
    AUTO_FREE char *end = fs_follow_to_stub(path, err);
    if (!end || claims_locate(config->filesystem.path, path, false, &itself, err) < 0 ||
        claims_locate(config->filesystem.path, end, true, &target, err) < 0)
        return -1;
    const char *found[] = {itself, itself && target && strcmp(itself, target) == 0 ? NULL : target};
    AUTO_FREE char *root = itself || target ? realpath(config->filesystem.path, NULL) : NULL;
    for (size_t i = 0; root && i < COUNT_OF(found); i++) {
        AUTO_FREE char *whole = found[i] ? path_absolute(root, found[i], err) : NULL;
        if (found[i] &&
            (!whole || json_array_append_new(
                           list, json_pack("{ss so}", "job", job, "path", json_bytes(whole))) < 0))
            return error_memory(err);
    }
    return 0;
}

static void clear_dead_holds(int dir)
{
    AUTO_STRINGS names = {0};
    struct error ignored;
    dir_list(dir, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        if (*names.items[i] != '.' && !file_is_locked(dir, names.items[i]))
            io_unlink(dir, names.items[i], 0);
}

/* The file gets its name only once it is whole and locked. */
int claims_hold(const struct config *config, const json_t *list, struct claims_hold *hold,
                struct error *err)
{
    AUTO_BUFFER text = {0};
    AUTO_FREE char *draft = text_format(err, ".%s", token_random().text);
    AUTO_FD int dir = draft ? open_own_dir(config, "holds", err) : -1;
    AUTO_FD int fd = dir >= 0 ? file_lock(dir, draft, LOCK_EX, err) : -1;
    json_append(&text, list);
    if (fd < 0 || buffer_check(&text, err) < 0)
        return -1;
    clear_dead_holds(dir);
    if (io_write(fd, text.data, text.length) < 0 || io_rename(dir, draft, dir, draft + 1, 0) < 0) {
        error_sys(err, "cannot write beside %s", config->catalog.shared);
        io_unlink(dir, draft, 0);
        return -1;
    }
    hold->file =
        text_format(err, "%s" CLAIMS_DIR_ENDING "/holds/%s", config->catalog.shared, draft + 1);
    hold->fd = hold->file ? take_fd(&fd) : -1;
    return hold->file ? 0 : -1;
}

void claims_let_go(struct claims_hold *hold)
{
    if (!hold->file)
        return;
    io_unlink(AT_FDCWD, hold->file, 0);
    close_fd(&hold->fd);
    free(TAKE(hold->file));
}

int claims_note_use(const struct config *config, const char *path, struct error *err)
{
    struct fs_id_text name;
    AUTO_FREE char *inside = NULL;
    if (claims_locate(config->filesystem.path, path, true, &inside, err) < 0)
        return -1;
    AUTO(fs) fs = inside ? fs_open(config->filesystem.path, err) : NULL;
    if (!fs || !name_use(fs, inside, &name))
        return inside && !fs ? -1 : 0;
    AUTO_FD int dir = open_own_dir(config, "uses", err);
    if (dir < 0 || file_touch(dir, name.text, err) < 0)
        return -1;
    return utimensat(dir, name.text, NULL, 0) < 0
               ? error_sys(err, "cannot note the use of %s", path)
               : 0;
}
