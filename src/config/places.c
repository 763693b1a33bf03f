#include "config/places.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Leaves *path NULL if the user has no such folder. */
static int xdg_path(const char *name, const char *in_home, const char *rest, char **path,
                    struct error *err)
{
    if (variable(name) && *variable(name) == '/')
        return (*path = text_format(err, "%s/%s", variable(name), rest)) ? 0 : -1;
    if (variable("HOME") && *variable("HOME") == '/')
        return (*path = text_format(err, "%s/%s/%s", variable("HOME"), in_home, rest)) ? 0 : -1;
    return 0;
}

/* Leaves *home NULL if $MILLRACE_HOME is not set. */
static int find_home(char **home, struct error *err)
{
    const char *value = variable("MILLRACE_HOME");
    return value && !(*home = path_from_here(value, err)) ? -1 : 0;
}

/* Leaves *own NULL if the caller has no place for one. */
static int find_own_file(char **own, struct error *err)
{
    AUTO_FREE char *home = NULL;
    if (find_home(&home, err) < 0)
        return -1;
    if (home)
        return (*own = path_join(home, "millrace.conf", err)) ? 0 : -1;
    return xdg_path("XDG_CONFIG_HOME", ".config", "millrace/millrace.conf", own, err);
}

int places_find_file(struct config *config, struct error *err)
{
    AUTO_FREE char *own = NULL;
    if (find_own_file(&own, err) < 0)
        return -1;
    if (own && access(own, F_OK) == 0)
        config->file = TAKE(own);
    else if (!variable("MILLRACE_HOME") && access(MILLRACE_SYSTEM_CONFIG, F_OK) == 0)
        return text_replace(&config->file, MILLRACE_SYSTEM_CONFIG, err);
    return 0;
}

/* Whether `path`, or the nearest directory above it, is ours and on this machine's own disk. */
static bool is_own_local_place(const char *path)
{
    struct stat found;
    AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd >= 0)
        return fstat(fd, &found) == 0 && found.st_uid == geteuid() && dir_is_local(fd);
    struct error ignored;
    AUTO_FREE char *parent = errno == ENOENT ? path_parent(path, &ignored) : NULL;
    return parent && is_own_local_place(parent);
}

/* On a cluster the home directory is usually on the very file system that staging is to spare. */
static char *own_cache_directory(struct error *err)
{
    AUTO_FREE char *usual = NULL;
    if (xdg_path("XDG_CACHE_HOME", ".cache", "millrace", &usual, err) < 0)
        return NULL;
    if (usual && is_own_local_place(usual))
        return TAKE(usual);
    return text_format(err, "/var/tmp/millrace-%u", geteuid());
}

static int fill_place(char **slot, const char *home, const char *name, const char *system,
                      struct error *err)
{
    if (!*slot)
        *slot = home ? path_join(home, name, err) : text_format(err, "%s", system);
    return *slot ? 0 : -1;
}

int places_fill(struct config *config, struct error *err)
{
    AUTO_FREE char *home = NULL;
    if (find_home(&home, err) < 0)
        return -1;
    /* The site's cache belongs to root, so a user's own commands need one of their own. */
    struct stat found;
    const char *named = config->cache.directory;
    bool is_sites =
        named && ((stat(named, &found) == 0 && found.st_uid == 0 && !(found.st_mode & 077)) ||
                  strcmp(config->file, MILLRACE_SYSTEM_CONFIG) == 0);
    if (geteuid() != 0 && is_sites) {
        text_replace(&config->cache.directory, NULL, err);
        config->cache.size = 0;
    }
    if (!config->cache.directory && !home && geteuid() != 0 &&
        !(config->cache.directory = own_cache_directory(err)))
        return -1;
    if (!config->catalog.file && !home && geteuid() != 0 &&
        xdg_path("XDG_STATE_HOME", ".local/state", "millrace/catalog.db", &config->catalog.file,
                 err) < 0)
        return -1;
    if (fill_place(&config->catalog.file, home, "catalog.db", "/var/lib/millrace/catalog.db", err) <
        0)
        return -1;
    if (fill_place(&config->catalog.shared, config->catalog.shared_directory, "catalog.db",
                   config->catalog.file, err) < 0)
        return -1;
    if (fill_place(&config->cache.directory, home, "cache", "/var/cache/millrace", err) < 0 ||
        fill_place(&config->manager.state_directory, home, "manager", "/var/lib/millrace", err) < 0)
        return -1;
    return fill_place(&config->manager.socket, home, "manager.sock", "/run/millrace/manager.sock",
                      err);
}

char *config_own_file(struct error *err)
{
    AUTO_FREE char *own = NULL;
    if (find_own_file(&own, err) < 0)
        return NULL;
    if (own && (variable("MILLRACE_HOME") || geteuid() != 0 || access(own, F_OK) == 0))
        return TAKE(own);
    return text_format(err, "%s", MILLRACE_SYSTEM_CONFIG);
}
