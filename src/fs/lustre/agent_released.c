/* What the MDT still knows of a released file. */
#include <linux/limits.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/lustre/agent_state.h"
#include "fs/lustre/layout_api.h"

/* Returns its length, or 0 if it is of a kind that cannot be set. */
static size_t revive_striping(char *bytes)
{
    struct llapi_striping *striping = (void *)bytes;
    if (striping->magic != LLAPI_LAYOUT_PLAIN && striping->magic != LLAPI_LAYOUT_POOLED)
        return 0;
    striping->pattern &= ~LLAPI_PATTERN_RELEASED;
    /* In a request, this is the first OST: any. */
    striping->generation = UINT16_MAX;
    return sizeof(*striping) + (striping->magic == LLAPI_LAYOUT_POOLED ? LLAPI_POOL_BYTES : 0);
}

static size_t revive(char *bytes)
{
    const struct llapi_composite *whole = (void *)bytes;
    const struct llapi_component *components = (void *)(bytes + sizeof(*whole));
    if (whole->magic != LLAPI_LAYOUT_COMPOSITE)
        return revive_striping(bytes);
    if (whole->size > XATTR_SIZE_MAX ||
        sizeof(*whole) + whole->count * sizeof(*components) > whole->size)
        return 0;
    for (size_t i = 0; i < whole->count; i++)
        if (components[i].offset > whole->size - sizeof(struct llapi_striping) ||
            revive_striping(bytes + components[i].offset) == 0)
            return 0;
    return whole->size;
}

int64_t lustre_action_remains(const struct lustre_action *action, struct buffer *layout,
                              struct error *err)
{
    const struct lustre_agent *agent = ((const struct held *)action)->agent;
    struct statx found = {0};
    AUTO_FREE char *bytes = calloc(1, XATTR_SIZE_MAX);
    if (!bytes)
        return error_memory(err);
    if (llapi_check(agent->api->get_lum_file_fd(agent->by_fid, lustre_fid_show(action->fid).text,
                                                NULL, &found, bytes, XATTR_SIZE_MAX),
                    "cannot get its size and layout", err) < 0)
        return -1;
    buffer_add(layout, bytes, revive(bytes));
    return buffer_check(layout, err) < 0 ? -1 : (int64_t)found.stx_size;
}

int lustre_layout_read_revived(int fd, struct buffer *layout, struct error *err)
{
    AUTO_BUFFER found = {0};
    AUTO_FREE char *bytes = calloc(1, XATTR_SIZE_MAX);
    if (!bytes)
        return error_memory(err);
    if (lustre_layout_read(fd, &found, err) < 0)
        return -1;
    memcpy(bytes, buffer_text(&found), found.length);
    buffer_add(layout, bytes, revive(bytes));
    return buffer_check(layout, err);
}
