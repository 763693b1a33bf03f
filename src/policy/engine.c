#include "policy/engine.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "fs/lustre/archive_ids.h"
#include "fs/lustre/files.h"
#include "policy/account.h"

void engine_close_readers(struct engine *engine)
{
    for (size_t i = 0; engine->readers && i < engine->reader_count; i++)
        hsm_close(&engine->readers[i]);
    free(TAKE(engine->readers));
}

void engine_close(struct engine *engine)
{
    engine_close_readers(engine);
    hsm_close(&engine->writer);
    for (size_t i = 0; engine->marks && i < engine->setup.policies->count; i++)
        cleanup_marks(&engine->marks[i]);
    for (size_t i = 0; i < COUNT_OF(engine->names[0]); i++) {
        free(engine->names[0][i].text);
        free(engine->names[1][i].text);
    }
    cleanup_claims(&engine->claims);
    cleanup_fs(&engine->fs);
    close_fd(&engine->audit);
    strings_free(&engine->roots);
    free(engine->marks);
    free(engine->audit_path);
    free(engine->dir);
    free(engine);
}

char *engine_directory(const struct config *config, struct error *err)
{
    return text_format(err, "%s" HSM_DIR_ENDING "/policy", config->catalog.shared);
}

static int add_root(struct engine *engine, const char *path, struct error *err)
{
    AUTO_FREE char *tidy = path_absolute("/", path, err);
    if (!tidy)
        return -1;
    return strings_contain(&engine->roots, tidy) ? 0 : strings_add(&engine->roots, tidy, err);
}

static int find_roots(struct engine *engine, struct error *err)
{
    const struct policies *policies = engine->setup.policies;
    const char *configured = engine->setup.config->filesystem.path;
    if (add_root(engine, fs_path(engine->fs), err) < 0 || add_root(engine, configured, err) < 0)
        return -1;
    if (!policies->fs_path)
        return 0;
    AUTO_FREE char *real = realpath(policies->fs_path, NULL);
    if (!real || strcmp(real, fs_path(engine->fs)) != 0)
        return spot_fail(err, policies->fs_path_spot,
                         "these policies are for %s, but the managed file system is %s",
                         policies->fs_path, configured);
    return add_root(engine, policies->fs_path, err);
}

/* No policy may delete what it runs on. */
static int exclude_own(struct engine *engine, struct error *err)
{
    const struct config *config = engine->setup.config;
    const struct strings *files = &engine->setup.policies->files;
    for (size_t i = 0; i < files->count; i++)
        if (fs_exclude(engine->fs, files->items[i], err) < 0)
            return -1;
    if ((config->file && fs_exclude(engine->fs, config->file, err) < 0) ||
        fs_exclude(engine->fs, config->cache.directory, err) < 0 ||
        fs_exclude(engine->fs, config->manager.state_directory, err) < 0 ||
        fs_exclude(engine->fs, engine->audit_path, err) < 0)
        return -1;
    return hsm_exclude_own(config, engine->fs, err);
}

static int attach(struct engine *engine, struct error *err)
{
    const struct config *config = engine->setup.config;
    if (!config->filesystem.path)
        return error_set(err, EINVAL, "no file system is configured; run millrace init FS_PATH");
    if (archive_ids_check(config, err) < 0 ||
        !(engine->fs = fs_open(config->filesystem.path, err)) || find_roots(engine, err) < 0 ||
        !(engine->dir = engine_directory(config, err)))
        return -1;
    if (entry_stat(fs_root(engine->fs), "", ENTRY_CACHED, &engine->root) < 0)
        return error_sys(err, "cannot examine %s", fs_path(engine->fs));
    if (!(engine->marks = calloc(engine->setup.policies->count + 1, sizeof(*engine->marks))))
        return error_memory(err);
    engine->audit_path = config->policy.audit_log ? text_format(err, "%s", config->policy.audit_log)
                                                  : path_join(engine->dir, "audit.log", err);
    return engine->audit_path ? exclude_own(engine, err) : -1;
}

struct engine *engine_open(const struct engine_setup *setup, struct error *err)
{
    AUTO(engine) engine = calloc(1, sizeof(*engine));
    if (!engine) {
        error_memory(err);
        return NULL;
    }
    engine->setup = *setup;
    engine->audit = -1;
    engine->plain.config = engine->writer.config = setup->config;
    engine->writer.warnings = setup->warnings;
    return attach(engine, err) < 0 ? NULL : TAKE(engine);
}

const char *engine_below(const struct engine *engine, const char *path)
{
    const char *below = NULL;
    for (size_t i = 0; !below && i < engine->roots.count; i++)
        below = path_below(engine->roots.items[i], path);
    return below;
}

static void check_path(const struct engine *engine, const struct test *test)
{
    const char *pattern = test->pattern;
    size_t length = strcspn(pattern, "*?[\\");
    const char *below = *pattern == '/' ? engine_below(engine, pattern) : pattern;
    bool may_match = below;
    for (size_t i = 0; i < engine->roots.count; i++)
        may_match = may_match || strncmp(engine->roots.items[i], pattern, length) == 0;
    if (!may_match)
        spot_warn(&engine->setup.warnings, test->spot, "%s is outside %s, so it matches nothing",
                  pattern, fs_path(engine->fs));
    if (!below || !*below)
        return;
    AUTO_FREE char *start = strndup(below, strcspn(below, "*?[\\"));
    for (char *end = start; end; end = *end ? end + 1 : NULL) {
        struct stat status;
        char next = *(end += strcspn(end, "/"));
        if (!next && (pattern[length] || test->attribute == ATTRIBUTE_PATH))
            return;
        *end = '\0';
        if (fstatat(fs_root(engine->fs), start, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return;
        if (S_ISLNK(status.st_mode)) {
            spot_warn(&engine->setup.warnings, test->spot,
                      "%s is a symlink, so nothing below it matches; write where it leads", start);
            return;
        }
        *end = next;
    }
}

static void check_account(const struct engine *engine, const struct test *test)
{
    bool is_group = test->attribute == ATTRIBUTE_GROUP;
    if (account_is_missing(is_group, test->pattern, &(struct error){0}) > 0)
        spot_warn(&engine->setup.warnings, test->spot, "there is no %s '%s' on this machine",
                  is_group ? "group" : "user", test->pattern);
}

void engine_check_names(const struct engine *engine)
{
    for (const struct test *test = engine->setup.policies->tests; test; test = test->next) {
        if (test->attribute <= ATTRIBUTE_PATH)
            check_path(engine, test);
        if (test->attribute == ATTRIBUTE_OWNER || test->attribute == ATTRIBUTE_GROUP)
            check_account(engine, test);
        if (attribute_is_trait(test->attribute) && !fs_lustre(engine->fs))
            spot_warn(
                &engine->setup.warnings, test->spot,
                "%s is known only on Lustre, so entries for which it would decide are left alone",
                test->name);
    }
    for (const struct policy *at = engine->setup.policies->first; at; at = at->next)
        for (const struct trigger *trigger = at->triggers; trigger; trigger = trigger->next)
            if (trigger->kind >= TRIGGER_POOL && !fs_lustre(engine->fs))
                spot_warn(&engine->setup.warnings, trigger->spot,
                          "pools and projects are known only on Lustre, so it never fires");
}

void engine_stop(struct engine *engine)
{
    engine->plain.mover.cancelled = true;
    engine->writer.mover.cancelled = true;
}

bool engine_is_stopping(const struct engine *engine)
{
    return engine->plain.mover.cancelled;
}

struct claims *engine_claims(struct engine *engine, struct error *err)
{
    if (!engine->claims)
        engine->claims = claims_open(engine->setup.config, err);
    engine->is_blind |= !engine->claims;
    return engine->claims;
}

int engine_open_readers(struct engine *engine, struct error *err)
{
    const struct config *config = engine->setup.config;
    if (engine->readers)
        return 0;
    engine->reader_count = 0;
    for (const struct archive_config *at = config->archives; at; at = at->next)
        engine->reader_count++;
    if (!(engine->readers = calloc(engine->reader_count + 1, sizeof(*engine->readers))))
        return error_memory(err);
    struct hsm *hsm = engine->readers;
    for (const struct archive_config *at = config->archives; at; at = at->next, hsm++) {
        hsm->config = config;
        hsm->problems = engine->setup.problems;
        hsm->warnings = engine->setup.warnings;
        if (hsm_open(hsm, at, ARCHIVE_READ, err) < 0 ||
            hsm_open_tree(hsm, config->filesystem.path, err) < 0) {
            engine_close_readers(engine);
            engine->is_blind = true;
            return -1;
        }
    }
    return 0;
}

int engine_open_writer(struct engine *engine, const struct archive_config *which,
                       struct reporter problems, struct error *err)
{
    struct hsm *hsm = &engine->writer;
    /* A reader's snapshot would keep the index's log from being reused. */
    engine_close_readers(engine);
    hsm_close(hsm);
    hsm->problems = problems;
    hsm->failed = 0;
    if (hsm_open(hsm, which, ARCHIVE_WRITE, err) == 0 &&
        hsm_open_tree(hsm, hsm->config->filesystem.path, err) == 0 &&
        hsm_claim_tree(hsm, false, err) >= 0)
        return 0;
    hsm_close(hsm);
    return -1;
}

int engine_lock(struct engine *engine, const struct policy *policy, bool waits, struct error *err)
{
    struct marks **slot = &engine->marks[policy->index];
    cleanup_marks(slot);
    return (*slot = marks_open(engine->dir, policy->name, waits, err)) ? 0 : -1;
}

struct marks *engine_marks(struct engine *engine, const struct policy *policy, struct error *err)
{
    struct marks **slot = &engine->marks[policy->index];
    if (!*slot)
        *slot = marks_open_to_read(engine->dir, policy->name, err);
    return *slot;
}

const char *engine_account(struct engine *engine, bool is_group, uint64_t id, struct error *err)
{
    struct engine_name *slot = &engine->names[is_group][id % COUNT_OF(engine->names[0])];
    if (!slot->text || slot->id != id) {
        free(slot->text);
        *slot = (struct engine_name){id, account_name_of(is_group, id, err)};
    }
    return slot->text;
}
