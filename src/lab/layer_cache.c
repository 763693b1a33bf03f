#include "lab/layer_cache.h"

#include <fnmatch.h>
#include <fts.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "base/token.h"
#include "base/user.h"
#include "lab/spec.h"

#define RECORD "layer.json"
enum { KEY_DIGITS = 20, NOBODY = 65534 };

static char *default_path(struct error *err)
{
    const char *named = getenv("MILLRACE_LAB_CACHE");
    const char *caches = getenv("XDG_CACHE_HOME");
    if (named && *named)
        return path_from_here(named, err);
    if (caches && *caches == '/')
        return path_join(caches, "millrace-lab", err);
    AUTO_FREE char *home = user_home(geteuid(), err);
    return home ? path_join(getenv("HOME") ?: home, ".cache/millrace-lab", err) : NULL;
}

struct layer_cache *layer_cache_open(const char *path, struct error *err)
{
    AUTO(layer_cache) cache = calloc(1, sizeof(*cache));
    if (!cache)
        return (void)error_memory(err), NULL;
    cache->dir = -1;
    if (!(cache->path = path ? path_from_here(path, err) : default_path(err)) ||
        dir_make_all(cache->path, 0755, err) < 0)
        return NULL;
    if ((cache->dir = open(cache->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return (void)error_sys(err, "cannot open the cache %s", cache->path), NULL;
    return TAKE(cache);
}

void layer_cache_close(struct layer_cache *cache)
{
    while (cache->held) {
        struct layer *layer = cache->held;
        cache->held = layer->next;
        layer_cache_abandon(cache, layer);
        free(layer->path);
        free(layer);
    }
    close_fd(&cache->dir);
    free(cache->path);
    free(cache);
}

bool layer_cache_is_writable(const struct layer_cache *cache)
{
    return faccessat(cache->dir, ".", W_OK, AT_EACCESS) == 0;
}

static int open_lock(const struct layer_cache *cache, const char *layer, struct error *err)
{
    const int flags = O_NOFOLLOW | O_CLOEXEC;
    AUTO_FREE char *name = text_format(err, "%.*s.lock", (int)strcspn(layer, "."), layer);
    if (!name)
        return -1;
    /* Over NFS an exclusive lock needs the right to write. */
    int fd = openat(cache->dir, name, O_RDWR | O_CREAT | O_EXCL | flags, 0666);
    if (fd >= 0)
        fchmod(fd, 0666);
    else if (file_exists(cache->dir, name) && (fd = openat(cache->dir, name, O_RDWR | flags)) < 0)
        fd = openat(cache->dir, name, O_RDONLY | flags);
    else if (fd < 0)
        return error_set(err, EACCES, "the cache %s lacks %s, and cannot be written", cache->path,
                         layer);
    return fd < 0 ? error_sys(err, "cannot open %s/%s", cache->path, name) : fd;
}

static json_t *read_record(const struct layer_cache *cache, const char *layer, struct error *err)
{
    AUTO_FREE char *path = text_format(err, "%s/%s/" RECORD, cache->path, layer);
    return path ? json_read(AT_FDCWD, path, err) : NULL;
}

/* Returns 1 with a shared lock if the layer is there, 0 with an exclusive one if it is not. */
static int lock_layer(const struct layer_cache *cache, const struct layer *layer,
                      const struct reporter *progress, struct error *err)
{
    for (int tries = 0; interrupts_check(err) == 0; tries++) {
        bool exists = file_exists(cache->dir, layer->name);
        if (flock(layer->lock, (exists ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0) {
            if (exists == file_exists(cache->dir, layer->name))
                return exists;
            flock(layer->lock, LOCK_UN);
        } else if (errno != EWOULDBLOCK) {
            return error_sys(err, "cannot lock %s in %s", layer->name, cache->path);
        }
        if (tries == 4)
            report(progress, "waiting for %s, which another process is making", layer->name);
        clock_sleep_ms(100);
    }
    return -1;
}

static int take_up(const struct layer_cache *cache, struct layer *layer, struct error *err)
{
    json_auto_t *record = read_record(cache, layer->name, err);
    if (!record)
        return error_wrap(err, "a layer is damaged; run 'millrace-lab cache prune --all'");
    snprintf(layer->edition, sizeof(layer->edition), "%s", json_text_at(record, "edition"));
    futimens(layer->lock, NULL);
    return 0;
}

static int begin_draft(const struct layer_cache *cache, struct layer *layer, struct error *err)
{
    if (!(layer->draft = text_format(err, "%s.%u", layer->path, geteuid())) ||
        dir_remove_tree(cache->dir, path_name(layer->draft), err) < 0)
        return -1;
    if (io_mkdir(cache->dir, path_name(layer->draft), 0700) < 0)
        return error_sys(err, "cannot make %s", layer->draft);
    return 0;
}

static void name_layer(const struct layer_cache *cache, struct layer *layer, const char *kind,
                       const struct digest *key)
{
    snprintf(layer->name, sizeof(layer->name), "%s-%.*s", kind, KEY_DIGITS, key->text);
    if (geteuid() != 0 && !file_exists(cache->dir, layer->name))
        snprintf(layer->name, sizeof(layer->name), "%s-%.*s", kind, KEY_DIGITS,
                 digest_words(WORDS(key->text, "users")).text);
}

/* The cache's owner could replace any layer, so is trusted. A server may take root for nobody. */
static int check_for_root(const struct layer_cache *cache, const struct layer *layer,
                          struct error *err)
{
    struct stat top, own = {0};
    if (fstat(cache->dir, &top) < 0 ||
        (fstatat(cache->dir, layer->name, &own, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT))
        return error_sys(err, "cannot read %s", layer->path);
    if (top.st_mode & (S_IWGRP | S_IWOTH) && !(top.st_mode & S_ISVTX))
        return error_set(err, EPERM,
                         "other users could replace root's layers in %s; run chmod +t on it",
                         cache->path);
    if (own.st_uid != 0 && own.st_uid != top.st_uid &&
        (own.st_uid != NOBODY || dir_is_local(cache->dir)))
        return error_set(err, EPERM,
                         "%s belongs to another user, so root does not use it; remove it",
                         layer->path);
    return 0;
}

struct layer *layer_cache_claim(struct layer_cache *cache, const char *kind,
                                const struct digest *key, const struct reporter *progress,
                                struct error *err)
{
    struct layer *layer = calloc(1, sizeof(*layer));
    if (!layer)
        return (void)error_memory(err), NULL;
    *layer = (struct layer){.lock = -1, .next = cache->held};
    cache->held = layer;
    name_layer(cache, layer, kind, key);
    if (!(layer->path = path_join(cache->path, layer->name, err)) ||
        (layer->lock = open_lock(cache, layer->name, err)) < 0)
        return NULL;
    int exists = lock_layer(cache, layer, progress, err);
    if (exists >= 0 && (geteuid() != 0 || check_for_root(cache, layer, err) == 0) &&
        (exists ? take_up(cache, layer, err) : begin_draft(cache, layer, err)) == 0)
        return layer;
    layer_cache_abandon(cache, layer);
    return NULL;
}

int layer_cache_publish(struct layer_cache *cache, struct layer *layer, const char *what,
                        struct error *err)
{
    json_auto_t *record =
        json_pack("{s:o, s:s}", "what", json_bytes(what), "edition", token_random().text);
    AUTO_FD int draft = open(layer->draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (json_write(draft, RECORD, record, FILE_ATOMIC, err) < 0)
        return error_wrap(err, "%s", layer->draft);
    if (fchmodat(draft, RECORD, 0644, 0) < 0 || fchmod(draft, 0755) < 0 ||
        io_sync_filesystem(draft) < 0 ||
        io_rename(cache->dir, path_name(layer->draft), cache->dir, layer->name, 0) < 0)
        return error_sys(err, "cannot publish %s", layer->path);
    free(TAKE(layer->draft));
    futimens(layer->lock, NULL);
    if (flock(layer->lock, LOCK_SH) < 0)
        return error_sys(err, "cannot lock %s", layer->path);
    return take_up(cache, layer, err);
}

void layer_cache_abandon(struct layer_cache *cache, struct layer *layer)
{
    struct error ignored;
    if (layer->draft)
        dir_remove_tree(cache->dir, path_name(layer->draft), &ignored);
    free(TAKE(layer->draft));
    close_fd(&layer->lock);
}

/* It is the mtime of a lock file, which every user of a shared cache can set. */
int layer_cache_generation(const struct layer_cache *cache, struct buffer *out, struct error *err)
{
    struct stat about = {0};
    if (fstatat(cache->dir, "generation.lock", &about, 0) < 0 && errno != ENOENT)
        return error_sys(err, "cannot read the cache %s", cache->path);
    buffer_printf(out, "%lld.%ld", (long long)about.st_mtim.tv_sec, about.st_mtim.tv_nsec);
    return buffer_check(out, err);
}

int layer_cache_renew(const struct layer_cache *cache, struct error *err)
{
    AUTO_FD int fd = open_lock(cache, "generation", err);
    if (fd >= 0 && futimens(fd, NULL) < 0)
        return error_sys(err, "cannot write to the cache %s", cache->path);
    return fd < 0 ? -1 : 0;
}

static int64_t space_used(char *path)
{
    int64_t bytes = 0;
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        bytes += entry->fts_info == FTS_F ? entry->fts_statp->st_blocks * 512 : 0;
    if (walk)
        fts_close(walk);
    return bytes;
}

/* The directory may hold other things, which are not ours to remove. */
static bool is_layer(const struct layer_cache *cache, const char *name, struct stat *about)
{
    const char *key = strchr(name, '-');
    return key && strspn(key + 1, "0123456789abcdef") == KEY_DIGITS &&
           (!key[1 + KEY_DIGITS] || fnmatch(".[0-9]*", key + 1 + KEY_DIGITS, 0) == 0) &&
           fstatat(cache->dir, name, about, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(about->st_mode);
}

static int remove_layer(const struct layer_cache *cache, const char *name, struct error *err)
{
    if (strchr(name, '.'))
        return dir_remove_tree(cache->dir, name, err);
    AUTO_FREE char *draft = text_format(err, "%s.%u", name, geteuid());
    if (!draft || dir_remove_tree(cache->dir, draft, err) < 0)
        return -1;
    if (io_rename(cache->dir, name, cache->dir, draft, 0) < 0 && errno != ENOENT)
        return error_sys(err, "cannot remove %s/%s", cache->path, name);
    return dir_remove_tree(cache->dir, draft, err);
}

/* With a negative `idle_ms` it only lists. */
static int visit(const struct layer_cache *cache, const char *name, int64_t idle_ms, json_t *rows,
                 struct error *err)
{
    struct stat about;
    if (!is_layer(cache, name, &about) || (idle_ms >= 0 && geteuid() && about.st_uid != geteuid()))
        return 0;
    AUTO_FD int lock = open_lock(cache, name, err);
    AUTO_FREE char *path = path_join(cache->path, name, err);
    if (lock < 0 || !path)
        return -1;
    bool in_use = flock(lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    bool is_draft = strchr(name, '.');
    fstat(lock, &about);
    int64_t used_ms = about.st_mtim.tv_sec * 1000;
    if (idle_ms < 0)
        close_fd(&lock);
    else if (in_use || (!is_draft && idle_ms && clock_wall_ms() - used_ms < idle_ms))
        return 0;
    json_auto_t *record = read_record(cache, name, err);
    json_t *row =
        json_pack("{s:o, s:s, s:I, s:I, s:b}", "name", json_bytes(name), "what",
                  record && !is_draft ? json_text_at(record, "what") : "unfinished", "bytes",
                  (json_int_t)space_used(path), "used_ms", (json_int_t)used_ms, "in_use", in_use);
    if (json_array_append_new(rows, row) < 0)
        return error_memory(err);
    return idle_ms < 0 ? 0 : remove_layer(cache, name, err);
}

json_t *layer_cache_prune(const struct layer_cache *cache, int64_t idle_ms, struct error *err)
{
    AUTO_STRINGS names = {0};
    json_auto_t *rows = json_array();
    if (dir_list(cache->dir, &names, err) < 0)
        return NULL;
    for (size_t i = 0; i < names.count; i++)
        if (visit(cache, names.items[i], idle_ms, rows, err) < 0)
            return NULL;
    return TAKE(rows);
}

json_t *layer_cache_list(const struct layer_cache *cache, struct error *err)
{
    return layer_cache_prune(cache, -1, err);
}
