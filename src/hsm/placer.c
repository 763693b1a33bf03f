/* A stage is PARENT/DRAFT/REQUEST, where DRAFT is private and the same for all of a user's runs. */
#include "hsm/placer.h"

#include <string.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "hsm/checksum.h"
#include "move/attrs.h"
#include "move/draft.h"

extern const char placer_sql[];

struct placer {
    int root;
    dev_t dev;
    bool is_local;
    bool is_resuming;
    struct draft_name draft;
    struct hex128 request;
    struct db *db;

    void (*failed)(void *context, const char *path, const struct error *err);
    void *context;
};

void spot_free(struct spot *spot)
{
    buffer_free(&spot->work);
    buffer_free(&spot->target);
}

/* Whoever can write to the parent could have put a directory of their own in its place. */
static int open_draft(const struct placer *placer, const char *path, struct error *err)
{
    struct stat found;
    AUTO_FD int fd = dir_open(placer->root, path);
    if (fd < 0 || fstat(fd, &found) < 0)
        return error_sys(err, "cannot open %s", placer->draft.text);
    if (found.st_uid != geteuid() || (found.st_mode & 077))
        return error_set(err, EPERM, "%s beside it is not private; remove that",
                         placer->draft.text);
    return take_fd(&fd);
}

struct clearing {
    struct placer *placer;
    int draft;
};

static int clear_other(void *context, const char *name, unsigned char type, struct error *err)
{
    const struct clearing *clearing = context;
    if (strcmp(name, clearing->placer->request.text) != 0)
        return dir_remove_tree(clearing->draft, name, err);
    clearing->placer->is_resuming = true;
    return 0;
}

static int make_stage(struct placer *placer, int dir, const char *parent, struct error *err)
{
    AUTO_FREE char *path = path_join(parent, placer->draft.text, err);
    int found =
        path ? db_run(placer->db, "find_stage", DB_ARGS(db_text(parent)), NULL, NULL, err) : -1;
    if (found != 0)
        return found < 0 ? -1 : 0;
    if (io_mkdir(dir, placer->draft.text, 0700) < 0 && errno != EEXIST)
        return error_sys(err, "cannot write in its directory");
    AUTO_FD int draft = open_draft(placer, path, err);
    if (draft < 0 || dir_each(draft, clear_other, &(struct clearing){placer, draft}, err) < 0)
        return -1;
    AUTO_FD int stage = dir_ensure(draft, placer->request.text, 0700, err);
    return stage < 0 ? -1
                     : db_run(placer->db, "add_stage", DB_ARGS(db_text(parent)), NULL, NULL, err);
}

/* A stage that is left over is finished with even if nothing is missing there any more. */
static int add_existing(struct placer *placer, const char *path, struct error *err)
{
    AUTO_FD int dir = dir_open_below(placer->root, path, O_PATH | O_DIRECTORY);
    struct stat found;
    if (dir < 0 || fstat(dir, &found) < 0)
        return error_sys(err, "cannot open the directory");
    if (*path && found.st_dev != placer->dev)
        return error_set(err, EXDEV, "another file system is mounted there");
    placer->dev = found.st_dev;
    if (file_exists(dir, placer->draft.text) && make_stage(placer, dir, path, err) < 0)
        return -1;
    return db_run(placer->db, "add_directory",
                  DB_ARGS(db_text(path), db_text(""), db_text(""), db_text("")), NULL, NULL, err);
}

struct placer *placer_open(int root, const char *request, struct error *err)
{
    AUTO(placer) placer = calloc(1, sizeof(*placer));
    if (!placer) {
        error_memory(err);
        return NULL;
    }
    char owner[32];
    snprintf(owner, sizeof(owner), "stage of %u", geteuid());
    *placer = (struct placer){.root = root,
                              .is_local = dir_is_local(root),
                              .draft = draft_name_from(owner),
                              .request = checksum_of_bytes(request, strlen(request)),
                              .db = db_open(-1, NULL, placer_sql, 1, err)};
    return !placer->db || add_existing(placer, "", err) < 0 ? NULL : TAKE(placer);
}

void placer_close(struct placer *placer)
{
    cleanup_db(&placer->db);
    free(placer);
}

bool placer_is_resuming(const struct placer *placer)
{
    return placer->is_resuming;
}

bool placer_can_go_on(const struct error *err)
{
    const int codes[] = {EEXIST, EINVAL, EACCES, EPERM, EXDEV, ENOTDIR, ENAMETOOLONG, EILSEQ};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (err->code == codes[i])
            return true;
    return false;
}

int placer_has_directory(struct placer *placer, const char *path, struct error *err)
{
    return db_run(placer->db, "find_directory", DB_ARGS(db_text(path)), NULL, NULL, err);
}

int placer_find(struct placer *placer, const char *path, struct spot *spot, struct error *err)
{
    const char *name = path_name(path);
    AUTO_FREE char *parent = path_parent(path, err);
    if (!*path || !path_is_plain(path) || draft_name_is_ours(name))
        return error_set(err, EINVAL, "a file cannot have that name");
    int found = parent ? db_run(placer->db, "find_directory", DB_ARGS(db_text(parent)),
                                db_take_bytes, &spot->work, err)
                       : -1;
    if (found <= 0)
        return found < 0 ? -1 : error_set(err, ENOTDIR, "the directory that holds it is missing");
    if (spot->work.length == 0) {
        AUTO_FD int dir = dir_open_parent(placer->root, path);
        spot->taker = (struct entry){.path = path, .target = ""};
        spot->is_taken = dir >= 0 && entry_stat(dir, name, ENTRY_FRESH, &spot->taker) == 0 &&
                         entry_read_target(dir, name, &spot->taker, &spot->target) == 0;
        if (spot->is_taken)
            return 0;
        if (dir < 0 || errno != ENOENT)
            return error_sys(err, "cannot examine its place");
        if (make_stage(placer, dir, parent, err) < 0)
            return -1;
        buffer_printf(&spot->work, "%s%s%s/%s", parent, *parent ? "/" : "", placer->draft.text,
                      placer->request.text);
    }
    buffer_add_text(&spot->work, "/");
    buffer_add_text(&spot->work, name);
    return buffer_check(&spot->work, err);
}

int placer_open_holder(const struct placer *placer, const char *work, struct error *err)
{
    char marker[sizeof(placer->draft) + sizeof(placer->request)];
    snprintf(marker, sizeof(marker), "%s/%s", placer->draft.text, placer->request.text);
    const char *inner = strstr(work, marker) + strlen(placer->draft.text) + 1;
    AUTO_FREE char *outer = text_format(err, "%.*s", (int)(inner - 1 - work), work);
    AUTO_FD int draft = outer ? open_draft(placer, outer, err) : -1;
    if (draft < 0)
        return -1;
    int holder = dir_open_parent(draft, inner);
    return holder < 0 ? error_sys(err, "cannot open its directory") : holder;
}

int placer_add_directory(struct placer *placer, const char *path, const struct spot *spot,
                         const struct entry *entry, const struct buffer *xattrs, struct error *err)
{
    if (spot->is_taken)
        return S_ISDIR(spot->taker.mode) ? add_existing(placer, path, err)
                                         : error_set(err, EEXIST, "a file is in its place");
    const char *work = spot->work.data;
    AUTO_FD int holder = placer_open_holder(placer, work, err);
    if (holder < 0)
        return -1;
    /* An earlier run may have got as far as giving it its own mode. */
    if (io_mkdir(holder, path_name(work), 0700) < 0 &&
        (errno != EEXIST || dir_set_mode(holder, path_name(work), 0700) < 0))
        return error_sys(err, "cannot make the directory");
    AUTO_BUFFER encoded = {0};
    struct entry own = *entry;
    own.path = own.target = "";
    entry_encode(&own, &encoded);
    if (buffer_check(&encoded, err) < 0)
        return -1;
    return db_run(placer->db, "add_directory",
                  DB_ARGS(db_text(path), db_text(work), db_bytes(encoded.data, encoded.length),
                          db_bytes(xattrs->data, xattrs->length)),
                  NULL, NULL, err);
}

int placer_discard(int holder, const char *work, struct error *err)
{
    if (io_unlink(holder, path_name(work), 0) < 0 && errno != ENOENT)
        return error_sys(err, "cannot remove the unfinished %s", work);
    return 0;
}

int placer_create(const struct placer *placer, int holder, const char *work,
                  const struct entry *entry, struct error *err)
{
    if (placer->is_resuming && placer_discard(holder, work, err) < 0)
        return -1;
    int fd = S_ISREG(entry->mode) ? io_create(holder, path_name(work), 0600)
                                  : attrs_make_node(holder, path_name(work), entry);
    return fd < 0 ? error_sys(err, "cannot create it") : fd;
}

int placer_complete(const struct placer *placer, int fd, const struct entry *entry,
                    const struct buffer *xattrs, struct error *err)
{
    /* A network client sets the mtime anew when it sends what it has cached, and ignores syncfs. */
    if (!placer->is_local && (S_ISREG(entry->mode) || S_ISDIR(entry->mode)) && io_sync(fd) < 0)
        return error_sys(err, "cannot make it durable");
    struct attrs attrs = {entry, xattrs, attrs_own_scope(), ATTRS_EVERYTHING};
    return attrs_apply(fd, &attrs, err);
}

static int complete_directory(void *context, const struct db_value *columns, struct error *err)
{
    struct placer *placer = context;
    const char *work = columns[1].bytes;
    struct buffer xattrs = {.data = (char *)columns[3].bytes, .length = columns[3].length};
    struct entry entry;
    AUTO_FD int holder = placer_open_holder(placer, work, err);
    if (holder < 0 || entry_decode(columns[2].bytes, columns[2].length, &entry, err) < 0)
        return -1;
    AUTO_FD int fd = dir_open(holder, path_name(work));
    if (fd < 0)
        return error_sys(err, "cannot open %s", work);
    if (placer_complete(placer, fd, &entry, &xattrs, err) == 0)
        return 0;
    if (err->code != EOPNOTSUPP && err->code != EINVAL)
        return error_wrap(err, "%s", (const char *)columns[0].bytes);
    placer->failed(placer->context, columns[0].bytes, err);
    return 0;
}

struct publishing {
    struct placer *placer;
    const char *parent;
    int stage;
    int dir;
    bool has_found_any;
};

static int move_out(const struct publishing *at, const char *name)
{
    struct stat found;
    if (io_move_exclusive(at->stage, name, at->dir, name) == 0)
        return 0;
    /* Moving a directory changes its "..", which takes the right to write in it. */
    if (errno != EACCES)
        return -1;
    AUTO_FD int fd = dir_open_below(at->stage, name, O_PATH | O_DIRECTORY);
    if (fd < 0 || fstat(fd, &found) < 0 ||
        chmod(path_of_fd(fd).text, found.st_mode | S_IWUSR) < 0 ||
        io_move_exclusive(at->stage, name, at->dir, name) < 0)
        return -1;
    return chmod(path_of_fd(fd).text, found.st_mode);
}

/* Whether the name is this very file: where a move is a link and an unlink, it may be half done. */
static bool has_arrived(const struct publishing *at, const char *name)
{
    struct entry staged;
    struct entry named;
    return entry_stat(at->stage, name, ENTRY_FRESH, &staged) == 0 &&
           entry_stat(at->dir, name, ENTRY_FRESH, &named) == 0 && staged.ino == named.ino;
}

static int publish(void *context, const char *name, unsigned char type, struct error *err)
{
    struct publishing *at = context;
    at->has_found_any = true;
    if (move_out(at, name) == 0)
        return 0;
    if (errno != EEXIST && errno != ENOTEMPTY)
        return error_sys(err, "cannot give %s its name", name);
    if (!has_arrived(at, name)) {
        AUTO_FREE char *path = path_join(at->parent, name, err);
        error_set(err, EEXIST, "another file has taken its place meanwhile, and is kept");
        at->placer->failed(at->placer->context, path ? path : name, err);
    }
    return dir_remove_tree(at->stage, name, err);
}

static int publish_stage(void *context, const struct db_value *columns, struct error *err)
{
    struct placer *placer = context;
    const char *parent = columns[0].bytes;
    AUTO_FREE char *path = path_join(parent, placer->draft.text, err);
    AUTO_FD int draft = path ? open_draft(placer, path, err) : -1;
    if (draft < 0)
        return -1;
    AUTO_FD int stage = dir_open(draft, placer->request.text);
    AUTO_FD int dir = dir_open_below(placer->root, parent, O_PATH | O_DIRECTORY);
    if (stage < 0 || dir < 0)
        return error_sys(err, "cannot open %s", path);
    /* A directory that changes while it is read may not show all its names. */
    for (struct publishing at = {placer, parent, stage, dir, true}; at.has_found_any;) {
        at.has_found_any = false;
        if (lseek(stage, 0, SEEK_SET) < 0)
            return error_sys(err, "cannot read %s", path);
        if (dir_each(stage, publish, &at, err) < 0)
            return -1;
    }
    if (io_unlink(draft, placer->request.text, AT_REMOVEDIR) < 0 ||
        io_unlink(dir, placer->draft.text, AT_REMOVEDIR) < 0)
        return error_sys(err, "cannot remove %s", path);
    if (placer->is_local)
        return 0;
    AUTO_FD int readable = dir_open(dir, "");
    return dir_sync_if_readable(readable) < 0 ? error_sys(err, "cannot make it durable") : 0;
}

static int sync_all(const struct placer *placer, struct error *err)
{
    if (placer->is_local && io_sync_filesystem(placer->root) < 0)
        return error_sys(err, "cannot make the files durable");
    return 0;
}

int placer_finish(struct placer *placer,
                  void (*failed)(void *context, const char *path, const struct error *err),
                  void *context, struct error *err)
{
    placer->failed = failed;
    placer->context = context;
    int staged = db_run(placer->db, "stages", NULL, NULL, NULL, err);
    if (staged <= 0)
        return staged;
    if (rows_each(placer->db, "new_directories", NULL, complete_directory, placer, err) < 0 ||
        sync_all(placer, err) < 0 ||
        rows_each(placer->db, "stages", NULL, publish_stage, placer, err) < 0)
        return -1;
    return sync_all(placer, err);
}
