/* panel_tiers(). */
#include <sys/statvfs.h>

#include "api/panel.h"
#include "base/pool.h"

static json_t *tier(const char *name, int64_t used, int64_t capacity)
{
    return json_pack("{ss so? so?}", "name", name, "used", used < 0 ? NULL : json_integer(used),
                     "capacity", capacity <= 0 ? NULL : json_integer(capacity));
}

/* As df(1) has it. */
static json_t *tier_on_disk(const char *name, const char *path)
{
    struct statvfs disk;
    if (statvfs(path, &disk) < 0)
        return tier(name, -1, -1);
    int64_t used = (int64_t)((disk.f_blocks - disk.f_bfree) * disk.f_frsize);
    return tier(name, used, used + (int64_t)(disk.f_bavail * disk.f_frsize));
}

static int add_copied(void *bytes, int64_t state, const struct catalog_sum *sum, struct error *err)
{
    if (state != CATALOG_NEW && state != CATALOG_LOST)
        *(uint64_t *)bytes += sum->size;
    return 0;
}

/* A bucket or a tape has no size to ask for, so this is the size of the files that have a copy. */
static int64_t bytes_with_copies(const struct config *config)
{
    struct error ignored;
    struct catalog_filter any = catalog_filter_any();
    uint64_t bytes = 0;
    AUTO(catalog) catalog = catalog_open(&config->catalog, CATALOG_READ, &ignored);
    return catalog && catalog_sums(catalog, "", &any, CATALOG_BY_STATE, add_copied, &bytes,
                                   &ignored) == 0
               ? (int64_t)bytes
               : -1;
}

static json_t *measure(const struct config *config)
{
    json_t *tiers = json_array();
    const struct archive_config *archive = config->archives;
    if (config->filesystem.path)
        json_array_append_new(tiers, tier_on_disk("file_system", config->filesystem.path));
    if (archive && !archive->next && *archive->url == '/')
        json_array_append_new(tiers, tier_on_disk("archive", archive->url));
    else if (archive)
        json_array_append_new(tiers, tier("archive", bytes_with_copies(config), -1));
    return tiers;
}

static void measure_anew(struct panel *panel)
{
    json_t *tiers = measure(panel->config);
    HOLD(&panel->lock);
    json_decref(panel->tiers);
    panel->tiers = tiers;
    panel->is_measuring = false;
}

json_t *panel_tiers(struct panel *panel, const struct node_totals *nodes, struct error *err)
{
    if (!atomic_exchange(&panel->is_measuring, true))
        measure_anew(panel);
    HOLD(&panel->lock);
    json_t *tiers = panel->tiers ? json_deep_copy(panel->tiers) : json_array();
    if (nodes->count > 0)
        json_array_insert_new(tiers, 0, tier("node_caches", nodes->used, nodes->size));
    if (!tiers)
        error_memory(err);
    return tiers;
}
