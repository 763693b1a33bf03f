#include "policy/subject.h"

#include <linux/limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/path.h"
#include "base/text.h"
#include "catalog/totals.h"
#include "fs/lustre/archive_ids.h"
#include "fs/release.h"
#include "hsm/sight.h"
#include "hsm/state.h"
#include "move/draft.h"
#include "policy/account.h"

void subject_close(struct subject *subject)
{
    close_fd(&subject->dir);
}

void subject_free(struct subject *subject)
{
    subject_close(subject);
    free(TAKE(subject->live_traits));
}

char *subject_path(const struct subject *subject, struct error *err)
{
    return path_join(fs_path(subject->engine->fs), subject->item.entry.path, err);
}

/* Whether it, or a directory above it, is one of millrace's own. */
static int is_our_own(const struct fs *fs, const char *path, struct error *err)
{
    AUTO_BUFFER parts = {0};
    buffer_add_text(&parts, path);
    if (buffer_check(&parts, err) < 0)
        return -1;
    for (;;) {
        char *slash = strrchr(parts.data, '/');
        const char *name = slash ? slash + 1 : parts.data;
        if (slash)
            *slash = '\0';
        if (draft_name_is_ours(name) || fs_excludes(fs, slash ? parts.data : "", name))
            return 1;
        if (!slash)
            return 0;
    }
}

int subject_look(struct subject *subject, struct error *err)
{
    const struct engine *engine = subject->engine;
    struct entry *entry = &subject->item.entry;
    struct entry parent;
    struct fs_file file;
    int is_own = *entry->path ? is_our_own(engine->fs, entry->path, err) : 1;
    if (is_own != 0)
        return is_own < 0 ? -1 : 0;
    close_fd(&subject->dir);
    if ((subject->dir = dir_open_parent(fs_root(engine->fs), entry->path)) < 0 ||
        entry_stat(subject->dir, "", ENTRY_CACHED, &parent) < 0 ||
        entry_stat(subject->dir, path_name(entry->path), ENTRY_FRESH, entry) < 0 ||
        fs_examine(engine->fs, subject->dir, path_name(entry->path), &file) < 0)
        return dir_is_absent(errno) || errno == ESTALE ? 0 : error_sys(err, "cannot examine it");
    /* The first look made a network client ask its server. The second has the id that goes with
     * its attributes. */
    entry_from_statx(&file.status, entry);
    entry->target = "";
    subject->item.id = file.id;
    subject->item.traits = NULL;
    free(TAKE(subject->live_traits));
    subject->now = clock_wall_ns();
    return !file.is_foreign && parent.dev == engine->root.dev;
}

int subject_is_unchanged(const struct subject *subject, struct error *err)
{
    const struct entry *was = &subject->item.entry;
    AUTO_SUBJECT again = {subject->engine, subject->item, .dir = -1};
    int found = subject_look(&again, err);
    if (found <= 0)
        return found;
    /* Finding a symlink's state reads it, which moves its atime. */
    return fs_id_equal(again.item.id, subject->item.id) &&
           entry_same_version(&again.item.entry, was) &&
           (S_ISLNK(was->mode) || entry_same_time(again.item.entry.atime, was->atime));
}

int subject_is_released(const struct subject *subject, struct error *err)
{
    const struct entry *entry = &subject->item.entry;
    return S_ISREG(entry->mode)
               ? fs_find_released(subject->engine->fs, subject->dir, path_name(entry->path),
                                  &(struct fs_marker){0}, err)
               : 0;
}

int subject_traits(struct subject *subject, struct traits *traits, struct error *err)
{
    const struct entry *entry = &subject->item.entry;
    AUTO_BUFFER text = {0};
    if (subject->dir >= 0 && !subject->live_traits && fs_lustre(subject->engine->fs)) {
        if (traits_read(subject->engine->fs, subject->dir, path_name(entry->path), entry->mode,
                        &text, err) < 0 ||
            !(subject->live_traits = buffer_take(&text, err)))
            return -1;
        subject->item.traits = subject->live_traits;
    }
    return traits_parse(subject->item.traits, traits);
}

int subject_is_claimed(const struct subject *subject, struct error *err)
{
    struct claims *claims = engine_claims(subject->engine, err);
    AUTO_FREE char *path = claims ? subject_path(subject, err) : NULL;
    if (path && claims_require_free(claims, path, err) == 0)
        return 0;
    return path && err->code == EBUSY ? 1 : -1;
}

struct recollection {
    const struct catalog_item *live;
    struct buffer *target;
};

static int recall_target(void *context, const struct catalog_item *item, struct error *err)
{
    const struct recollection *asked = context;
    if (fs_id_equal(item->id, asked->live->id) &&
        entry_same_version(&item->entry, &asked->live->entry))
        buffer_add_text(asked->target, item->entry.target);
    return buffer_check(asked->target, err);
}

/* Reading a symlink moves its access time, so the catalog is asked first. */
static int find_target(const struct subject *subject, struct buffer *target, struct error *err)
{
    struct entry entry = subject->item.entry;
    if (subject->dir < 0 || !S_ISLNK(entry.mode)) {
        buffer_add_text(target, entry.target);
        return buffer_check(target, err);
    }
    struct recollection asked = {&subject->item, target};
    AUTO(catalog) catalog =
        catalog_open(&subject->engine->setup.config->catalog, CATALOG_READ, err);
    if (catalog ? catalog_at(catalog, entry.path, recall_target, &asked, err) < 0
                : err->code != ENOENT)
        return -1;
    if (target->length == 0 &&
        entry_read_target(subject->dir, path_name(entry.path), &entry, target) < 0)
        return error_sys(err, "cannot read it");
    return 0;
}

int subject_is_stub(const struct subject *subject, struct error *err)
{
    const struct entry *entry = &subject->item.entry;
    AUTO_BUFFER target = {0};
    if (!S_ISLNK(entry->mode) || entry->size < FS_DIGITS || entry->size >= sizeof(struct fs_stub))
        return 0;
    return find_target(subject, &target, err) < 0 ? -1 : fs_is_stub(buffer_text(&target));
}

/* Finding a job's use takes a look at the file system, which choosing candidates must not. */
static int find_last_access(struct subject *subject, struct fact *fact, struct error *err)
{
    struct engine *engine = subject->engine;
    const struct entry *entry = &subject->item.entry;
    fact->number = entry_time_ns(entry->atime);
    if (!engine->setup.policies->access_is_only_atime)
        fact->number = MAX(fact->number, entry_time_ns(entry->mtime));
    fact->may_be_later = subject->catalog != NULL;
    if (subject->dir < 0)
        return 1;
    struct claims *claims = engine_claims(engine, err);
    AUTO_FREE char *path = claims ? subject_path(subject, err) : NULL;
    if (!path)
        return -1;
    int64_t used = claims_last_use(claims, path);
    if (used > 0)
        fact->number = MAX(fact->number, entry_time_ns((struct timespec){used, 0}));
    return 1;
}

static int count_name(void *count, const char *name, unsigned char type, struct error *err)
{
    ++*(int64_t *)count;
    return 0;
}

static int count_children(const struct subject *subject, int64_t *count, struct error *err)
{
    struct catalog_sum sum = {0};
    if (subject->catalog) {
        int result = catalog_children(subject->catalog, &subject->item, &sum, err);
        *count = (int64_t)sum.count;
        return result < 0 ? -1 : 1;
    }
    if (subject->dir < 0)
        return 0;
    AUTO_FD int fd = fs_open_directory(subject->dir, path_name(subject->item.entry.path));
    if (fd < 0)
        return error_sys(err, "cannot read it");
    return dir_each(fd, count_name, count, err) < 0 ? -1 : 1;
}

static int read_xattr(const struct subject *subject, const char *name, struct buffer *text,
                      struct error *err)
{
    if (subject->dir < 0)
        return 0;
    AUTO_FREE char *path =
        path_join(path_of_fd(subject->dir).text, path_name(subject->item.entry.path), err);
    char *room = path ? buffer_extend(text, XATTR_SIZE_MAX) : NULL;
    if (!room)
        return error_memory(err);
    ssize_t length = lgetxattr(path, name, room, XATTR_SIZE_MAX);
    if (length < 0 && errno != ENODATA)
        return error_sys(err, "cannot read its attribute %s", name);
    buffer_truncate(text, (size_t)MAX(length, 0));
    return 1;
}

/* Returns 1 if only Lustre's flags can tell its state. One of millrace's own ids is such only where
 * it was lhsmtool_posix's before, or while millrace observes. */
static int learn_foreign_state(struct subject *subject, bool has_own_copy, struct error *err)
{
    const struct config *config = subject->engine->setup.config;
    struct catalog_hsm *hsm = &subject->item.hsm;
    struct traits traits;
    if (subject_traits(subject, &traits, err) < 0)
        return -1;
    uint32_t id = traits.state.archive_id;
    enum catalog_state state = catalog_state_of_flags(traits.state.flags);
    if (state == CATALOG_NEW ||
        (archive_id_is_own(config, id) &&
         (has_own_copy || !(archive_id_is_foreign(config, id) || config->lustre.observe_only))))
        return 0;
    hsm->state = state;
    hsm->archive_id = id;
    subject->is_foreign = subject->knows_state = true;
    return 1;
}

static int learn_state(struct subject *subject, struct error *err)
{
    struct engine *engine = subject->engine;
    struct catalog_hsm *hsm = &subject->item.hsm;
    if (subject->dir < 0 || subject->knows_state)
        return 0;
    AUTO_BUFFER target = {0};
    struct walk_item item = {.entry = subject->item.entry,
                             .dir = subject->dir,
                             .name = path_name(subject->item.entry.path)};
    int64_t archive_id = 0, recorded = 0;
    if (engine_open_readers(engine, err) < 0 || find_target(subject, &target, err) < 0)
        return -1;
    item.entry.target = buffer_text(&target);
    int state = engine->reader_count == 0
                    ? CATALOG_NEW
                    : hsm_state_of(engine->readers, engine->reader_count, &item, subject->item.id,
                                   &archive_id, &recorded, err);
    int is_foreign = state < 0 ? -1 : learn_foreign_state(subject, recorded != 0, err);
    if (is_foreign != 0)
        return is_foreign;
    hsm->state = (enum catalog_state)state;
    hsm->archive_id = (uint32_t)archive_id;
    hsm->archived_at = recorded / NS_PER_SECOND;
    subject->knows_state = true;
    return 0;
}

const char *subject_status_name(enum catalog_state state)
{
    static const char *const names[CATALOG_STATES] = {"new", "synchro", "modified", "released",
                                                      "modified"};
    return state < CATALOG_STATES ? names[state] : "";
}

static int find_hsm_fact(struct subject *subject, enum attribute attribute, struct fact *fact,
                         struct error *err)
{
    struct catalog_hsm *hsm = &subject->item.hsm;
    if (attribute == ATTRIBUTE_NO_ARCHIVE || attribute == ATTRIBUTE_NO_RELEASE) {
        struct traits traits;
        int has_traits = subject_traits(subject, &traits, err);
        if (has_traits < 0)
            return -1;
        hsm->flags = has_traits ? catalog_flags_with(hsm->flags, traits.state.flags) : hsm->flags;
        uint32_t flag = attribute == ATTRIBUTE_NO_ARCHIVE ? CATALOG_NO_ARCHIVE : CATALOG_NO_RELEASE;
        fact->number = (hsm->flags & flag) != 0;
        return 1;
    }
    if (learn_state(subject, err) < 0)
        return -1;
    if (attribute == ATTRIBUTE_STATUS)
        buffer_add_text(&fact->text, subject_status_name(hsm->state));
    fact->number = attribute == ATTRIBUTE_ARCHIVE_ID
                       ? hsm->archive_id
                       : entry_time_ns((struct timespec){hsm->archived_at, 0});
    return 1;
}

uint64_t subject_guarded_mode(const struct subject *subject)
{
    const struct policies *policies = subject->engine->setup.policies;
    uint64_t mode = subject->item.entry.mode;
    return S_ISLNK(mode) ? mode
                         : (mode | (uint64_t)policies->set_mask) & ~(uint64_t)policies->clear_mask;
}

static int find_managed_fact(struct subject *subject, const struct test *test, struct fact *fact,
                             struct error *err)
{
    if (test->manager >= MANAGER_LHSM)
        return find_hsm_fact(subject, test->attribute, fact, err);
    if (test->manager == MANAGER_MODEGUARD) {
        bool is_right = subject_guarded_mode(subject) == subject->item.entry.mode;
        buffer_add_text(&fact->text, is_right ? "ok" : "invalid");
        return 1;
    }
    struct mark mark;
    struct marks *marks = engine_marks(subject->engine, test->owner, err);
    if (!marks || marks_get(marks, subject->item.id, &mark, err) < 0)
        return -1;
    if (test->attribute == ATTRIBUTE_STATUS || test->attribute == ATTRIBUTE_OUTPUT)
        buffer_add_text(&fact->text,
                        test->attribute == ATTRIBUTE_STATUS ? mark.status : mark.output);
    fact->number = test->attribute == ATTRIBUTE_LAST_CHECK ? mark.checked : mark.succeeded;
    return 1;
}

static int find_account(struct subject *subject, const struct test *test, struct fact *fact,
                        struct error *err)
{
    bool is_group = test->attribute == ATTRIBUTE_GROUP;
    uint64_t id = is_group ? subject->item.entry.gid : subject->item.entry.uid;
    const char *name = engine_account(subject->engine, is_group, id, err);
    if (!name)
        return -1;
    fact->number = (int64_t)id;
    buffer_add_text(&fact->text, name);
    /* With a directory server down, neither the id nor the name may be found, and yet be one. */
    if (subject->catalog || !text_to_number(name, UINT32_MAX, &(int64_t){0}))
        return 1;
    int is_missing = account_is_missing(is_group, test->pattern, err);
    return is_missing < 0 ? -1 : !is_missing;
}

static bool find_plain_fact(const struct subject *subject, enum attribute attribute,
                            int64_t *number)
{
    const struct entry *entry = &subject->item.entry;
    int64_t changed = entry_time_ns(entry->ctime);
    int64_t first_seen = entry_time_ns((struct timespec){subject->item.first_seen, 0});
    switch (attribute) {
    case ATTRIBUTE_TYPE:
        *number = (int64_t)(entry->mode & S_IFMT);
        return true;
    case ATTRIBUTE_SIZE:
        *number = (int64_t)entry->size;
        return true;
    case ATTRIBUTE_DEPTH:
        *number = path_depth(entry->path) - 1;
        return true;
    case ATTRIBUTE_NLINK:
        *number = (int64_t)entry->nlink;
        return true;
    case ATTRIBUTE_LAST_MOD:
        *number = entry_time_ns(entry->mtime);
        return true;
    case ATTRIBUTE_LAST_MDCHANGE:
        *number = changed;
        return true;
    case ATTRIBUTE_CREATION:
        *number = first_seen > 0 ? MIN(first_seen, changed) : changed;
        return true;
    case ATTRIBUTE_RM_TIME:
        *number = subject->removed_at;
        return subject->removed_at != 0;
    default:
        return false;
    }
}

/* A catalog from before millrace knew Lustre has none, and leaves it to the live file. */
static int find_trait(struct subject *subject, const struct test *test, struct fact *fact,
                      struct error *err)
{
    uint64_t mode = subject->item.entry.mode;
    struct traits traits;
    int is_known = subject_traits(subject, &traits, err);
    if (is_known < 0)
        return -1;
    if (is_known == 0 && test->attribute != ATTRIBUTE_PROJID && !S_ISREG(mode))
        is_known = fs_lustre(subject->engine->fs) != NULL;
    if (test->attribute == ATTRIBUTE_OST_POOL)
        buffer_add_text(&fact->text, traits.pools);
    if (test->attribute == ATTRIBUTE_OST_INDEX)
        buffer_add(&fact->text, traits.osts, strcspn(traits.osts, ";"));
    fact->number = test->attribute == ATTRIBUTE_PROJID         ? traits.project
                   : test->attribute == ATTRIBUTE_STRIPE_COUNT ? traits.stripe_count
                   : test->attribute == ATTRIBUTE_MIRROR_COUNT ? traits.mirrors
                                                               : traits.is_stale;
    return is_known;
}

static int find_fact(struct subject *subject, const struct test *test, struct fact *fact,
                     struct error *err)
{
    /* A stub is judged as its file, whose size and attributes it does not have. */
    enum attribute attribute = test->attribute;
    bool is_of_file =
        attribute == ATTRIBUTE_TYPE || attribute == ATTRIBUTE_SIZE || attribute == ATTRIBUTE_XATTR;
    int is_stub = is_of_file ? subject_is_stub(subject, err) : 0;
    if (is_stub != 0) {
        fact->number = attribute == ATTRIBUTE_TYPE ? S_IFREG : 0;
        return is_stub < 0 ? -1 : attribute == ATTRIBUTE_TYPE;
    }
    if (find_plain_fact(subject, attribute, &fact->number))
        return 1;
    if (attribute_is_trait(attribute))
        return find_trait(subject, test, fact, err);
    switch (attribute) {
    case ATTRIBUTE_OWNER:
    case ATTRIBUTE_GROUP:
        return find_account(subject, test, fact, err);
    case ATTRIBUTE_XATTR:
        return read_xattr(subject, test->xattr, &fact->text, err);
    case ATTRIBUTE_DIRCOUNT:
        return S_ISDIR(subject->item.entry.mode) ? count_children(subject, &fact->number, err) : 1;
    case ATTRIBUTE_LAST_ACCESS:
        return find_last_access(subject, fact, err);
    case ATTRIBUTE_UNKNOWABLE:
    case ATTRIBUTE_RM_TIME:
        return 0;
    default:
        return test->manager == MANAGER_NONE ? 0 : find_managed_fact(subject, test, fact, err);
    }
}

int subject_fact(struct subject *subject, const struct test *test, struct fact *fact,
                 struct error *err)
{
    int is_known = find_fact(subject, test, fact, err);
    return is_known > 0 && buffer_check(&fact->text, err) < 0 ? -1 : is_known;
}
