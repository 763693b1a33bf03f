/* A store that a site's own commands reach. Objects pass through temporary files, whole. */
#include <string.h>

#include "base/file.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/site.h"
#include "store/spool.h"

#define SCHEME "command:"

struct command_upload {
    struct upload upload;
    struct spool spool;
    int fd;
};

/* What a killed upload leaves is on this machine. */
static int tidy(struct store *store, const char *folder, int64_t before, struct error *err)
{
    return spool_clear_old(before, err);
}

static char *full_key(const struct store *store, const char *key, struct error *err)
{
    const char *prefix = store->url + strlen(SCHEME);
    if (!*prefix && *key == '-') {
        error_set(err, EINVAL, "a command would take this name for an option");
        return NULL;
    }
    return text_format(err, "%s%s%s", prefix, *prefix ? "/" : "", key);
}

static int run(const struct store *store, struct site_call call, struct error *err)
{
    if (!call.command)
        return error_set(err, EOPNOTSUPP, "the archive has no %s", call.setting);
    /* It would succeed, and do nothing or the wrong thing. */
    const char *lacked = call.file && !strstr(call.command, "{file}")     ? "{file}"
                         : !call.output && !strstr(call.command, "{key}") ? "{key}"
                                                                          : NULL;
    if (lacked)
        return error_set(err, EINVAL, "%s: it must have %s among its words", call.setting, lacked);
    AUTO_FREE char *key = full_key(store, call.key, err);
    call.key = key;
    call.timeout_ms = store->config->timeout;
    return key ? site_run(&call, err) : -1;
}

static int offer_line(const char *prefix, char *line, const struct store_listing *listing,
                      struct error *err)
{
    struct store_object object = {0};
    line[strcspn(line, "\r\n")] = '\0';
    char *rest = line + strspn(line, " \t");
    const char *size = strsep(&rest, " \t");
    if (!*size)
        return 0;
    if (!rest || !text_to_number(size, INT64_MAX, &object.size))
        return error_set(err, EPROTO, "list_command printed '%s' where a size and a key belong",
                         size);
    object.key = path_below(prefix, rest + strspn(rest, " \t"));
    return object.key ? store_offer(listing, &object, err) : 0;
}

static int list(struct store *store, const struct store_listing *listing, struct error *err)
{
    AUTO_FD int output = -1;
    struct site_call call = {"list_command", store->config->list_command, listing->prefix,
                             .output = &output};
    if (run(store, call, err) < 0)
        return -1;
    FILE *lines = fdopen(output, "r");
    if (!lines)
        return error_sys(err, "cannot read the listing");
    output = -1;
    AUTO_FREE char *line = NULL;
    int result = 0;
    for (size_t room = 0; result == 0 && getline(&line, &room, lines) > 0;)
        result = offer_line(store->url + strlen(SCHEME), line, listing, err);
    if (result == 0 && ferror(lines))
        result = error_sys(err, "cannot read the listing");
    fclose(lines);
    return result;
}

static int take_size(void *context, const struct store_object *object, struct error *err)
{
    struct store_object *wanted = context;
    if (strcmp(object->key, wanted->key) == 0)
        wanted->size = object->size;
    return 0;
}

static int64_t size_of(struct store *store, const char *key, struct error *err)
{
    struct store_object wanted = {key, -1, 0};
    AUTO_FREE char *folder = text_format(err, "%.*s", (int)(path_name(key) - key), key);
    if (!folder || list(store, &(struct store_listing){folder, "", take_size, &wanted}, err) < 0)
        return -1;
    return wanted.size < 0 ? error_set(err, ENOENT, "it is missing") : wanted.size;
}

/* No exit status says that an object is missing; only the listing can. */
static bool is_missing(struct store *store, const char *key)
{
    struct error err;
    return size_of(store, key, &err) < 0 && err.code == ENOENT;
}

static int fetch(struct store *store, const char *key, struct error *err)
{
    AUTO_SPOOL spool = {0};
    if (spool_make(&spool, err) < 0)
        return -1;
    struct site_call call = {"get_command", store->config->get_command, key, .file = spool.file};
    if (run(store, call, err) < 0)
        return is_missing(store, key) ? error_set(err, ENOENT, "it is missing") : -1;
    int fd = open(spool.file, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_set(err, EPROTO, "get_command succeeded, but wrote no {file}") : fd;
}

static int remove_object(struct store *store, const char *key, struct error *err)
{
    struct site_call call = {"remove_command", store->config->remove_command, .key = key};
    if (run(store, call, err) == 0 || is_missing(store, key))
        return 0;
    return store->config->list_command
               ? -1
               : error_wrap(err, "with no list_command, removing what is missing must succeed");
}

static int begin(struct upload *upload, struct error *err)
{
    struct command_upload *self = (struct command_upload *)upload;
    self->fd = -1;
    if (spool_make(&self->spool, err) < 0)
        return -1;
    self->fd = io_create(AT_FDCWD, self->spool.file, 0600);
    return self->fd < 0 ? error_sys(err, "cannot create %s", self->spool.file) : 0;
}

static int write_bytes(struct upload *upload, const void *bytes, size_t length, struct error *err)
{
    struct command_upload *self = (struct command_upload *)upload;
    return io_write(self->fd, bytes, length) < 0
               ? error_sys(err, "cannot write %s", self->spool.file)
               : 0;
}

/* Whether the store holds only a beginning of what was to be put. */
static bool is_cut_short(const struct command_upload *self)
{
    struct error ignored;
    AUTO_BUFFER whole = {0};
    AUTO_BUFFER stored = {0};
    return file_read(AT_FDCWD, self->spool.file, LIMIT_MANIFEST_BYTES, &whole, &ignored) == 0 &&
           store_get(self->upload.store, self->upload.key, whole.length, &stored, &ignored) == 0 &&
           stored.length < whole.length &&
           memcmp(buffer_text(&stored), whole.data, stored.length) == 0;
}

/* Half a manifest would stop every writer. A pack's name is this upload's alone, but a manifest's
 * may hold another writer's commit. */
static int take_back(const struct command_upload *self)
{
    struct error ignored;
    if (self->upload.is_pack || is_cut_short(self))
        remove_object(self->upload.store, self->upload.key, &ignored);
    return -1;
}

static int finish(struct upload *upload, struct error *err)
{
    struct command_upload *self = (struct command_upload *)upload;
    struct store *store = upload->store;
    bool can_look = store->config->list_command;
    if (can_look && size_of(store, upload->key, err) >= 0)
        return error_set(err, EEXIST, "it exists already");
    if (can_look && err->code != ENOENT)
        return -1;
    off_t written = lseek(self->fd, 0, SEEK_CUR);
    struct site_call call = {"put_command", store->config->put_command, upload->key,
                             .file = self->spool.file};
    if (run(store, call, err) < 0)
        return err->code == ENOSPC || err->code == EREMOTEIO ? take_back(self) : -1;
    int64_t size = can_look ? size_of(store, upload->key, err) : written;
    if (size == written || (size < 0 && err->code != ENOENT))
        return size < 0 ? -1 : 0;
    error_set(err, EPROTO, "put_command succeeded, but list_command does not show its %lld bytes",
              (long long)written);
    return take_back(self);
}

static void end(struct upload *upload)
{
    struct command_upload *self = (struct command_upload *)upload;
    close_fd(&self->fd);
    spool_remove(&self->spool);
}

static int open_store(struct store *store, bool creates, struct error *err)
{
    const struct archive_config *config = store->config;
    if (!config->put_command || !config->get_command || !config->remove_command)
        return error_set(err, EINVAL, "it needs put_command, get_command and remove_command");
    return 0;
}

const struct store_ops store_command_ops = {
    .scheme = SCHEME,
    .store_bytes = sizeof(struct store),
    .upload_bytes = sizeof(struct command_upload),
    .open = open_store,
    .size = size_of,
    .list = list,
    .remove = remove_object,
    .tidy = tidy,
    .fetch = fetch,
    .begin = begin,
    .write = write_bytes,
    .finish = finish,
    .end = end,
};
