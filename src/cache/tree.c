#include "cache/tree.h"

#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/text.h"
#include "base/token.h"
#include "move/entry.h"

static const char *const kind_names[] = {"sealed",   "working", "unwritable", "upper",
                                         "attached", "lent",    NULL};
static const char *const state_names[] = {"building", "partial", "ready", NULL};

static const struct field tree_fields[] = {
    FIELD_NAMED(tree, kind, kind_names),
    FIELD_NAMED(tree, state, state_names),
    FIELD(tree, root, TEXT),
    FIELD(tree, digest, TEXT),
    FIELD(tree, boot_id, TEXT),
    FIELD(tree, grants, STRINGS),
    FIELD(tree, uid, INT),
    FIELD(tree, files, INT),
    FIELD(tree, denied, INT),
    FIELD(tree, has_hollows, BOOL),
    FIELD(tree, data_bytes, INT),
    FIELD(tree, bytes, INT),
    FIELD(tree, charge, INT),
    FIELD(tree, created_at, INT),
    {0},
};

struct tree *tree_new(enum tree_kind kind, int64_t uid, const char *root, struct error *err)
{
    AUTO(tree) tree = malloc(sizeof(*tree));
    if (!tree) {
        error_memory(err);
        return NULL;
    }
    *tree = (struct tree){.dir = -1, .kind = kind, .uid = uid};
    return text_replace(&tree->root, root, err) < 0 ? NULL : TAKE(tree);
}

void tree_free(struct tree *tree)
{
    fields_free(tree_fields, tree);
    strings_free(&tree->pins);
    strings_free(&tree->holds);
    close_fd(&tree->dir);
    free(tree->id);
    free(tree);
}

void trees_free(struct trees *trees)
{
    for (size_t i = 0; i < trees->count; i++)
        cleanup_tree(&trees->items[i]);
    free(trees->items);
    *trees = (struct trees){0};
}

static int load_pins(struct tree *tree, int jobs, struct error *err)
{
    AUTO_STRINGS pins = {0};
    struct entry about;
    AUTO_FD int dir = dir_open(tree->dir, "pins");
    if (dir < 0 && errno == ENOENT)
        return 0;
    if (dir < 0 || entry_stat(dir, "", ENTRY_CACHED, &about) < 0)
        return error_sys(err, "cannot open its pins");
    if (dir_list(dir, &pins, err) < 0)
        return -1;
    tree->used_at_ns = entry_time_ns(about.mtime);
    for (size_t i = 0; i < pins.count; i++) {
        if (*pins.items[i] == '+') {
            if (strings_add(&tree->holds, pins.items[i] + 1, err) < 0)
                return -1;
            continue;
        }
        AUTO_FREE char *job = strndup(pins.items[i], strcspn(pins.items[i], "+"));
        bool is_void = job && faccessat(jobs, job, F_OK, 0) < 0 && errno == ENOENT;
        if (!is_void && strings_add(&tree->pins, pins.items[i], err) < 0)
            return -1;
    }
    return 0;
}

static int load(struct tree *tree, int trees, int jobs, const char *id, struct error *err)
{
    if ((tree->dir = dir_open(trees, id)) < 0)
        return error_sys(err, "cannot open it");
    if (text_replace(&tree->id, id, err) < 0 || load_pins(tree, jobs, err) < 0)
        return -1;
    json_auto_t *record = json_read(tree->dir, "tree.json", err);
    if (record)
        return fields_from_json(tree_fields, record, tree, err);
    /* A crash can leave the record of an unfinished tree missing or empty. */
    return err->code == ENOENT || err->code == EINVAL ? 0 : -1;
}

struct tree *tree_load(int trees, int jobs, const char *id, struct error *err)
{
    AUTO(tree) tree = calloc(1, sizeof(*tree));
    if (!tree) {
        error_memory(err);
        return NULL;
    }
    if (load(tree, trees, jobs, id, err) < 0) {
        error_wrap(err, "cached tree %s", id);
        return NULL;
    }
    return TAKE(tree);
}

int tree_create(struct tree *tree, int trees, const char *dataset, struct error *err)
{
    tree->created_at = clock_wall_ms();
    if (!(tree->id = text_format(err, "%s-%s", dataset, token_random().text)) ||
        !(tree->boot_id = tree_boot_id(err)) ||
        (tree->dir = dir_ensure(trees, tree->id, 0700, err)) < 0)
        return -1;
    const char *const parts[] = {"pins", "data", "state", "work"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (io_mkdir(tree->dir, parts[i], 0700) < 0)
            return error_sys(err, "cannot make a directory in the cache");
    return tree_save(tree, FILE_ATOMIC, err);
}

int tree_save(const struct tree *tree, enum file_safety safety, struct error *err)
{
    json_auto_t *record = fields_to_json(tree_fields, tree);
    return json_write(tree->dir, "tree.json", record, safety, err);
}

int tree_pin(const struct tree *tree, const char *pin, struct error *err)
{
    AUTO_FD int pins = dir_ensure(tree->dir, "pins", 0700, err);
    return pins < 0 || file_touch(pins, pin, err) < 0 ? -1 : 0;
}

void tree_unpin(const struct tree *tree, const char *pin)
{
    AUTO_FD int pins = dir_open(tree->dir, "pins");
    if (pins >= 0)
        io_unlink(pins, pin, 0);
}

int tree_hold(const struct tree *tree, const char *wish, const struct strings *current,
              struct error *err)
{
    for (size_t i = 0; i < tree->holds.count; i++) {
        AUTO_FREE char *old = text_format(err, "+%s", tree->holds.items[i]);
        if (old && !strings_contain(current, tree->holds.items[i]))
            tree_unpin(tree, old);
    }
    AUTO_FREE char *name = text_format(err, "+%s", wish);
    return name ? tree_pin(tree, name, err) : -1;
}

int tree_open_part(const struct tree *tree, const char *part, struct error *err)
{
    /* O_PATH: a job may have taken every permission from the root of its tree. */
    int fd = dir_open_below(tree->dir, part, O_PATH | O_DIRECTORY);
    return fd < 0 ? error_sys(err, "cannot open %s of cached tree %s", part, tree->id) : fd;
}

bool tree_is_of(const struct tree *tree, const char *dataset)
{
    return strncmp(tree->id, dataset, strcspn(dataset, "-")) == 0;
}

bool tree_has_digest(const struct tree *tree, const char *digest)
{
    return tree->kind == TREE_SEALED && tree->state == TREE_READY && tree->digest &&
           strcmp(tree->digest, digest) == 0;
}

const char *tree_kind_name(const struct tree *tree)
{
    return kind_names[tree->kind];
}

char *tree_boot_id(struct error *err)
{
    AUTO_BUFFER id = {0};
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 100, &id, err) < 0)
        return NULL;
    buffer_truncate(&id, strcspn(buffer_text(&id), "\n"));
    return buffer_take(&id, err);
}
