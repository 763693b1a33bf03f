/* Lists what a resolved survey names. */
#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"
#include "cache/survey.h"
#include "fs/release.h"
#include "move/draft.h"
#include "move/listing.h"
#include "move/walk.h"

struct lister {
    struct survey survey;
    bool follows_reads;
    int64_t threads;
    struct listing *listing;
    struct entry root;
    struct user *user;
    pthread_mutex_t lock;
};

static const struct field lister_fields[] = {
    FIELD(lister, follows_reads, BOOL),
    FIELD(lister, threads, INT),
    {0},
};

static void lister_free(struct lister *lister)
{
    survey_free(&lister->survey);

    cleanup_listing(&lister->listing);
    free(lister->user);
}

static bool leaves_tree(const char *root, const struct entry *link)
{
    if (*link->target == '/')
        return !path_below(root, link->target);
    int depth = path_depth(link->path) - 1;
    for (const char *part = link->target; *part && depth >= 0; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        size_t dots = strspn(part, ".");
        depth += dots != length || dots > 2 ? 1 : 1 - (int)dots;
        part += length;
    }
    return depth < 0;
}

static bool is_trapped(const struct walk_item *item, const struct user *user)
{
    struct entry dir;
    if (!S_ISREG(item->entry.mode) || user->uid == 0 ||
        !(entry_access(&item->entry, user) & W_OK) ||
        entry_stat(item->dir, "", ENTRY_CACHED, &dir) < 0 || dir.uid == user->uid)
        return false;
    if ((dir.mode & S_ISVTX) && item->entry.uid != user->uid)
        return true;
    return !(entry_access(&dir, user) & W_OK) && faccessat(item->dir, ".", W_OK, 0) < 0;
}

static int add_entry(struct lister *lister, const struct walk_item *item, struct error *err)
{
    const struct entry *entry = &item->entry;
    struct survey *survey = &lister->survey;
    bool trapped = is_trapped(item, lister->user);
    if (listing_add(lister->listing, entry, err) < 0)
        return -1;
    HOLD(&lister->lock);
    bool is_own = entry->uid == lister->user->uid;
    survey->trapped += trapped;
    survey->writable += !S_ISLNK(entry->mode) && (is_own || (entry->mode & 022));
    survey->foreign += *entry->path && (!is_own || entry->gid != lister->user->gid);
    survey->mounts += entry->dev != lister->root.dev;
    survey->escapes += S_ISLNK(entry->mode) && leaves_tree(survey->root, entry);
    return 0;
}

static int visit(void *context, struct walk_item *item, struct error *err)
{
    struct lister *lister = context;
    struct entry *entry = &item->entry;
    int next = WALK_ENTER;
    if (draft_name_is_ours(item->name))
        return WALK_SKIP;
    if (S_ISLNK(entry->mode) && fs_is_stub(entry->target))
        return error_set(err, ENODATA, "it is released; run millrace restore on it");
    if (S_ISCHR(entry->mode) || S_ISBLK(entry->mode))
        entry->flags |= ENTRY_DENIED;
    if (S_ISDIR(entry->mode) && strings_contain(&lister->survey.hollow, entry->path)) {
        /* What goes on in there must not make this listing look different. */
        entry->mtime = entry->ctime = (struct timespec){0};
        entry->size = 0;
        next = WALK_SKIP;
    } else if (S_ISDIR(entry->mode) && item->open_error == EACCES && *entry->path) {
        AUTO_FD int dir = dir_open_below(item->dir, item->name, O_PATH);
        if (dir >= 0 && faccessat(dir, ".", X_OK, 0) == 0)
            return error_set(err, EACCES, "you may use the files in it, but not list them");
        entry->flags |= ENTRY_DENIED;
        next = WALK_SKIP;
    }
    return add_entry(lister, item, err) < 0 ? -1 : next;
}

static int add_directory(struct lister *lister, int root, const char *path, struct error *err)
{
    struct entry entry;
    if (entry_stat_below(root, path, ENTRY_CACHED, &entry) < 0)
        return error_sys(err, "cannot examine %s", *path ? path : "it");
    /* It only holds the members: its other entries are no concern of this listing. */
    entry.mtime = entry.ctime = (struct timespec){0};
    entry.size = 0;
    return listing_add(lister->listing, &entry, err);
}

static int list_members(struct lister *lister, const struct walk *walk, int root, struct error *err)
{
    const struct strings *members = &lister->survey.members;
    if (add_directory(lister, root, "", err) < 0)
        return -1;
    for (size_t i = 0; i < members->count; i++) {
        const char *member = members->items[i];
        for (const char *slash = member; (slash = strchr(slash, '/')); slash++) {
            size_t length = (size_t)(slash - member);
            if (i > 0 && strncmp(members->items[i - 1], member, length + 1) == 0)
                continue;
            AUTO_FREE char *parent = text_format(err, "%.*s", (int)length, member);
            if (!parent || add_directory(lister, root, parent, err) < 0)
                return -1;
        }
        if (walk_tree(walk, root, member, -1, err) < 0)
            return -1;
    }
    return 0;
}

static int run_list(struct actor_call *call, struct error *err)
{
    __attribute__((cleanup(lister_free))) struct lister lister = {.lock =
                                                                      PTHREAD_MUTEX_INITIALIZER};
    struct survey *survey = &lister.survey;
    int root = call->fds[0];
    if (fields_parse(&call->request, survey_fields, survey, err) < 0 ||
        fields_parse(&call->request, lister_fields, &lister, err) < 0 ||
        !(lister.listing = listing_create(call->fds[1], err)))
        return -1;
    if (entry_stat(root, "", ENTRY_CACHED, &lister.root) < 0)
        return error_sys(err, "cannot examine it");
    if (!(lister.user = user_current(err)))
        return -1;
    survey->trapped = survey->writable = survey->foreign = survey->mounts = survey->escapes = 0;

    /* Else a client may answer from a cache that is a minute old. */
    bool is_refreshed = survey->lists_attributes && survey->members.count == 0;
    struct walk walk = {lister.threads ? (int)lister.threads : walk_threads_for(root),
                        !is_refreshed          ? ENTRY_FRESH
                        : lister.follows_reads ? ENTRY_SINCE_READ
                                               : ENTRY_CACHED,
                        &lister,
                        visit,
                        NULL,
                        false};
    if ((survey->members.count > 0 ? list_members(&lister, &walk, root, err)
                                   : walk_tree(&walk, root, "", -1, err)) < 0 ||
        listing_flush(lister.listing, err) < 0)
        return -1;

    struct listing_totals totals = listing_totals(lister.listing);
    survey->files = totals.files;
    survey->bytes = totals.bytes;
    survey->denied = totals.denied;
    if (text_replace(&survey->digest, totals.digest, err) < 0)
        return -1;
    fields_append(&call->reply, survey_fields, survey);
    return 0;
}

const struct actor_op survey_op_list = {"list", run_list};

static int call_list(struct actor *actor, const struct survey *survey, const struct lister *options,
                     int listing, struct survey *result, struct error *err)
{
    AUTO_FD int root = survey_open_root(actor, survey, err);
    if (root < 0)
        return -1;
    AUTO_ACTOR_CALL call = {.fds = {root, listing}, .fd_count = 2, .reply_fd = -1};
    json_auto_t *arguments = fields_to_json(survey_fields, survey);
    if (json_object_update_new(arguments, fields_to_json(lister_fields, options)) < 0)
        return error_memory(err);
    json_append(&call.request, arguments);
    if (actor_call(actor, &survey_op_list, &call, err) < 0)
        return -1;
    return fields_parse(&call.reply, survey_fields, result, err);
}

int survey_list(struct actor *actor, struct survey *survey, int threads, int listing,
                struct error *err)
{
    return call_list(actor, survey, &(struct lister){.threads = threads}, listing, survey, err);
}

char *survey_digest_now(struct actor *actor, const struct survey *survey, int threads,
                        struct error *err)
{
    AUTO_SURVEY now = {0};
    struct lister options = {.follows_reads = true, .threads = threads};
    AUTO_FD int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere < 0)
        error_sys(err, "/dev/null");
    return nowhere < 0 || call_list(actor, survey, &options, nowhere, &now, err) < 0
               ? NULL
               : TAKE(now.digest);
}
