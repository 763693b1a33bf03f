#include "fs/lustre/layout_traits.h"

#include <ctype.h>
#include <fnmatch.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>

#include "fs/lustre/archive_ids.h"
#include "fs/lustre/layout.h"

enum { NUMBERS = 6, COPY_FLAGS = LUSTRE_EXISTS | LUSTRE_ARCHIVED | LUSTRE_DIRTY | LUSTRE_LOST };

/* A backup is owed whatever another HSM has. */
static bool copy_counts(const struct config *config, uint32_t archive_id)
{
    if (!config || config->lustre.observe_only || (!config->lustre.hsm && !config->archives))
        return true;
    return config->lustre.hsm &&
           (archive_id_is_own(config, archive_id) || archive_id_is_foreign(config, archive_id));
}

static int read_state(const struct fs *fs, int fd, struct lustre_state *state, struct error *err)
{
    if (lustre_state_get(fd, state, err) < 0)
        return -1;
    if (!copy_counts(fs_lustre_config(fs), state->archive_id))
        state->flags &= ~(uint32_t)COPY_FLAGS;
    if (!(state->flags & (COPY_FLAGS | LUSTRE_RELEASED)))
        state->archive_id = 0;
    return 0;
}

static void add_places(const struct striping *layout, struct buffer *text)
{
    struct osts seen = {0};
    const char *comma = "";
    for (const struct component *at = layout->components; at < layout->components + layout->count;
         at++) {
        for (size_t i = 0; i < at->ost_count; i++) {
            if (!osts_have(&seen, at->osts[i]))
                buffer_printf(text, "%s%u", comma, at->osts[i]);
            osts_add(&seen, at->osts[i]);
            comma = ",";
        }
    }
    buffer_add_text(text, ";");
    comma = "";
    for (size_t i = 0; i < layout->count; i++) {
        const char *pool = layout->components[i].pool;
        size_t first = 0;
        while (strcmp(layout->components[first].pool, pool) != 0)
            first++;
        if (first == i && *pool) {
            buffer_printf(text, "%s%s", comma, pool);
            comma = ",";
        }
    }
}

int traits_read(const struct fs *fs, int dir, const char *name, uint64_t mode, struct buffer *text,
                struct error *err)
{
    struct fsxattr attributes = {0};
    struct lustre_state state = {0};
    AUTO_STRIPING layout = {0};
    if (!fs_lustre(fs) || (!S_ISREG(mode) && !S_ISDIR(mode)))
        return 0;
    AUTO_FD int fd = lustre_open_idle(dir, name);
    if (fd < 0)
        return errno == EACCES || errno == ENOKEY ? 0 : error_sys(err, "cannot open it");
    if (ioctl(fd, FS_IOC_FSGETXATTR, &attributes) < 0 && errno != ENOTTY && errno != EOPNOTSUPP &&
        errno != ENOSYS)
        return error_sys(err, "cannot get its project");
    if (S_ISREG(mode) &&
        (read_state(fs, fd, &state, err) < 0 || striping_read(fd, &layout, err) < 0))
        return -1;
    const struct component *last = striping_last_used(&layout);
    bool is_stale = false;
    for (size_t i = 0; i < layout.count; i++)
        is_stale = is_stale || layout.components[i].is_stale;
    buffer_printf(text, "%u;%u;%u;%d;%d;%zu;", attributes.fsx_projid, state.flags, state.archive_id,
                  layout.mirrors, is_stale, last ? last->ost_count : 0);
    add_places(&layout, text);
    return buffer_check(text, err);
}

bool traits_parse(const char *text, struct traits *traits)
{
    uint32_t n[NUMBERS];
    *traits = (struct traits){.osts = "", .pools = ""};
    for (size_t i = 0; i < NUMBERS; i++)
        if (!text || !traits_next_ost(&text, &n[i]) || *text++ != ';')
            return false;
    const char *end = strchr(text, ';');
    if (end)
        *traits = (struct traits){n[0], {n[1], n[2]}, n[3], n[4], n[5], text, end + 1};
    return end != NULL;
}

bool traits_next_ost(const char **list, uint32_t *index)
{
    char *end;
    if (!isdigit((unsigned char)**list))
        return false;
    *index = (uint32_t)strtoul(*list, &end, 10);
    *list = end + (*end == ',');
    return true;
}

bool traits_have_ost(const struct traits *traits, uint32_t index)
{
    const char *list = traits->osts;
    for (uint32_t next; traits_next_ost(&list, &next);)
        if (next == index)
            return true;
    return false;
}

bool traits_are_on(const struct traits *traits, const struct osts *osts)
{
    const char *list = traits->osts;
    for (uint32_t next; traits_next_ost(&list, &next);)
        if (osts_have(osts, next))
            return true;
    return false;
}

bool traits_have_pool(const struct traits *traits, const char *pattern)
{
    for (const char *at = traits->pools;; at++) {
        char pool[sizeof((struct component){0}.pool)];
        size_t length = strcspn(at, ",");
        snprintf(pool, sizeof(pool), "%.*s", (int)length, at);
        if (fnmatch(pattern, pool, 0) == 0)
            return true;
        if (!*(at += length))
            return false;
    }
}
