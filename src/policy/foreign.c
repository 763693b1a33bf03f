#include "policy/foreign.h"

#include "base/path.h"
#include "base/text.h"
#include "fs/lustre/archive_ids.h"

/* The archive that a file is to go to, or 0 for millrace's first. */
static int64_t find_destination(struct deed *deed, struct lustre_state state, struct error *err)
{
    const struct config *config = deed->subject.engine->setup.config;
    AUTO_BUFFER text = {0};
    int64_t id = 0;
    int is_named = deed_parameter(deed, "archive_id", &text, err);
    if (is_named > 0 && !text_to_number(buffer_text(&text), INT32_MAX, &id))
        return error_set(err, EINVAL, "the archive_id '%s' is not a number", buffer_text(&text));
    if (is_named != 0)
        return is_named < 0 ? -1 : id;
    if (archive_id_is_other(config, state.archive_id))
        return state.archive_id;
    return config->archives || !config->lustre.other_archives
               ? 0
               : strtoll(config->lustre.other_archives, NULL, 10);
}

static int choose_lustre(struct deed *deed, uint32_t archive_id, struct error *err)
{
    const struct engine_setup *setup = &deed->subject.engine->setup;
    if (!setup->config->lustre.hsm && !setup->config->lustre.observe_only)
        return error_set(err, EPERM,
                         "without lustre { hsm }, millrace asks nothing of Lustre's HSM");
    deed->goes_to_lustre = true;
    deed->subject.item.hsm.archive_id = archive_id;
    return ROUTE_LUSTRE;
}

static bool has_work(enum action_kind kind, struct lustre_state state)
{
    bool is_released = state.flags & LUSTRE_RELEASED;
    if (kind == ACTION_ARCHIVE)
        return !is_released && !lustre_state_is_clean(state);
    if (kind == ACTION_RELEASE)
        return !is_released && lustre_state_is_clean(state);
    return kind == ACTION_RESTORE ? is_released : !is_released;
}

static int route_archiving(struct deed *deed, struct lustre_state state, struct error *err)
{
    const struct config *config = deed->subject.engine->setup.config;
    int64_t id = find_destination(deed, state, err);
    if (id < 0)
        return -1;
    if (archive_id_is_other(config, (uint32_t)id) || config->lustre.observe_only)
        return has_work(deed->kind, state) ? choose_lustre(deed, (uint32_t)id, err) : ROUTE_NONE;
    /* Its old id is no archive of millrace's. */
    if (deed->subject.is_foreign)
        deed->subject.item.hsm.archive_id = 0;
    return ROUTE_OWN;
}

int foreign_route(struct deed *deed, struct error *err)
{
    static const struct test status = {ATTRIBUTE_ARCHIVE_ID, .manager = MANAGER_LHSM};
    struct subject *subject = &deed->subject;
    const struct config *config = subject->engine->setup.config;
    struct lustre_state state;
    if (!fs_lustre(subject->engine->fs) || subject->removed_at ||
        !S_ISREG(subject->item.entry.mode))
        return config->archives ? ROUTE_OWN : ROUTE_NONE;
    /* The traits leave out the ids that matter most here. */
    AUTO_FD int fd = lustre_open_idle(subject->dir, path_name(deed->path.data));
    if (fd < 0)
        return error_sys(err, "cannot open it");
    if (lustre_state_get(fd, &state, err) < 0 ||
        subject_fact(subject, &status, &(struct fact){0}, err) < 0)
        return -1;
    bool is_known = archive_id_is_own(config, state.archive_id) ||
                    archive_id_is_foreign(config, state.archive_id) || config->lustre.observe_only;
    uint32_t bars = deed->kind == ACTION_RELEASE                         ? LUSTRE_NO_RELEASE
                    : deed->kind == ACTION_ARCHIVE && config->lustre.hsm ? LUSTRE_NO_ARCHIVE
                                                                         : 0;
    if ((state.flags & bars) ||
        (!is_known && ((state.flags & LUSTRE_RELEASED) ||
                       (deed->kind == ACTION_RELEASE && lustre_state_is_clean(state)))))
        return ROUTE_NONE;
    if (deed->kind == ACTION_ARCHIVE)
        return route_archiving(deed, state, err);
    if (!subject->is_foreign)
        return config->archives ? ROUTE_OWN : ROUTE_NONE;
    return has_work(deed->kind, state) ? choose_lustre(deed, state.archive_id, err) : ROUTE_NONE;
}

/* Lustre would drop a second request without a word. */
static int is_pending(const struct deed *deed, struct error *err)
{
    AUTO_FD int fd = lustre_open_idle(deed->subject.dir, path_name(deed->path.data));
    return fd < 0 ? error_sys(err, "cannot open it") : lustre_pending(fd, err);
}

int foreign_perform(struct deed *deed, struct error *err)
{
    const struct catalog_item *item = &deed->subject.item;
    enum lustre_verb verb = deed->kind == ACTION_ARCHIVE   ? LUSTRE_ARCHIVE
                            : deed->kind == ACTION_RELEASE ? LUSTRE_RELEASE
                            : deed->kind == ACTION_RESTORE ? LUSTRE_RESTORE
                                                           : LUSTRE_REMOVE;
    int result = is_pending(deed, err);
    if (result == 0)
        result =
            lustre_request(fs_lustre(deed->subject.engine->fs), verb,
                           verb == LUSTRE_ARCHIVE ? item->hsm.archive_id : 0, &item->id, 1, err);
    deed->was_skipped = result > 0 || (result < 0 && err->code == EBUSY);
    buffer_printf(&deed->detail, "asked of Lustre, for archive %u", item->hsm.archive_id);
    return deed->was_skipped ? 0 : result;
}
