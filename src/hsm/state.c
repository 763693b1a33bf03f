#include "hsm/state.h"

#include <string.h>

#include "base/dir.h"
#include "base/path.h"
#include "hsm/reading.h"
#include "hsm/released.h"
#include "hsm/sight.h"

int hsm_look_up(struct archive *archive, struct fs_id id, const struct entry *entry,
                struct known *known, bool *is_unsure, struct error *err)
{
    struct name name;
    int found = names_node_of(archive, id, known, err);
    if (found == 0 && (found = names_resolve(archive, entry->path, LATEST, &name, NULL, err)) > 0)
        found =
            name_stands(&name, LATEST) ? names_node_at(archive, name.node, LATEST, known, err) : 0;
    const struct entry *was = &known->node.entry;
    *is_unsure = false;
    if (found <= 0 || (was->mode & S_IFMT) != (entry->mode & S_IFMT))
        return found < 0 ? -1 : CATALOG_NEW;
    if (S_ISREG(entry->mode) ? !entry_looks_same(was, entry)
                             : strcmp(was->target, entry->target) != 0)
        return CATALOG_DIRTY;
    if (known->is_damaged)
        return CATALOG_LOST;
    /* It has moved out of sight of the runs since, so a recovery would leave it out. */
    if (known->node.id != ROOT_NODE && (found = names_is_named(archive, known->node.id, err)) <= 0)
        return found < 0 ? -1 : CATALOG_DIRTY;
    *is_unsure = !node_is_current(&known->node, id, entry);
    return CATALOG_ARCHIVED;
}

/* Returns its state in this archive, and fills in the version if that has it. */
static int judge_released(struct archive *archive, const struct entry *entry, struct fs_id id,
                          const struct fs_marker *marker, struct known *known, struct row *version,
                          struct error *err)
{
    if (marker->archive_id != archive->config->id || !*marker->version)
        return CATALOG_NEW;
    if (S_ISLNK(entry->mode) ? released_vouch(archive, entry, id, marker, known, err) < 0
                             : names_node_of(archive, id, known, err) < 0)
        return err->code == ENOKEY ? CATALOG_LOST : -1;
    int found = names_version(archive, marker->version, version, err);
    if (found <= 0)
        return found < 0 ? -1 : CATALOG_LOST;
    return version_from(version->at).is_damaged ? CATALOG_LOST : CATALOG_RELEASED;
}

struct survey {
    struct hsm *hsms;
    size_t count;
    state_visitor *visit;
    void *context;
};

/* Returns the state, and fills in the version if there is one. */
static int judge(struct hsm *tree, struct hsm *hsm, const struct walk_item *item, struct fs_id id,
                 struct known *known, struct row *version, struct error *err)
{
    bool is_unsure;
    struct fs_marker marker;
    int is_released = released_find(tree->fs, item->dir, item->name, &item->entry, &marker, err);
    if (is_released != 0)
        return is_released < 0
                   ? -1
                   : judge_released(hsm->archive, &item->entry, id, &marker, known, version, err);
    int state = hsm_look_up(hsm->archive, id, &item->entry, known, &is_unsure, err);
    if (state <= CATALOG_NEW || !S_ISREG(item->entry.mode))
        return state;
    int found = names_version(hsm->archive, known->node.version.text, version, err);
    if (found <= 0 || !is_unsure)
        return found < 0 ? -1 : found ? state : CATALOG_LOST;
    AUTO_READING reading = READING_INIT;
    struct hex128 checksum;
    int opened = reading_open(&reading, tree, item->dir, item->name, &item->entry, err);
    if (opened == 0 && reading_proves(reading.data_version, &reading.entry, &known->node))
        return state;
    if (opened < 0 || reading_checksum(&reading, NULL, &checksum, err) < 0 ||
        reading_confirm(&reading, checksum, err) < 0)
        return err->code == EAGAIN ? CATALOG_DIRTY : -1;
    return strcmp(checksum.text, version_from(version->at).checksum.text) == 0 ? state
                                                                               : CATALOG_DIRTY;
}

bool hsm_is_current(int state)
{
    return state == CATALOG_ARCHIVED || state == CATALOG_RELEASED;
}

/* An archive that was not asked may have a released file. */
static int find_elsewhere(const struct hsm *hsm, const struct walk_item *item, int64_t *archive_id,
                          struct error *err)
{
    struct fs_marker marker;
    int is_released = released_find(hsm->fs, item->dir, item->name, &item->entry, &marker, err);
    *archive_id = is_released > 0 ? marker.archive_id : 0;
    return is_released < 0 ? -1 : is_released ? CATALOG_RELEASED : CATALOG_NEW;
}

struct finding {
    int64_t archive_id;
    int64_t recorded;
    struct row version;
};

static int find_best(struct hsm hsms[], size_t count, const struct walk_item *item, struct fs_id id,
                     struct finding *best, struct error *err)
{
    int result = CATALOG_NEW;
    for (size_t i = 0; i < count && !hsm_is_current(result); i++) {
        AUTO_KNOWN known = {0};
        AUTO_ROW row = {0};
        int state = judge(hsms, &hsms[i], item, id, &known, &row, err);
        if (state < 0 || (state != CATALOG_NEW && row_copy(row.at, &best->version, err) < 0))
            return -1;
        if (state == CATALOG_NEW)
            continue;
        result = state;
        best->archive_id = hsms[i].archive->config->id;
        best->recorded = known.node.since;
    }
    return result == CATALOG_NEW ? find_elsewhere(hsms, item, &best->archive_id, err) : result;
}

int hsm_state_of(struct hsm hsms[], size_t count, const struct walk_item *item, struct fs_id id,
                 int64_t *archive_id, int64_t *recorded, struct error *err)
{
    struct finding best = {0};
    int state = find_best(hsms, count, item, id, &best, err);
    *archive_id = best.archive_id;
    *recorded = best.recorded;
    row_free(&best.version);
    return state;
}

static int survey_item(void *context, const struct walk_item *item, struct fs_id id,
                       struct error *err)
{
    const struct survey *survey = context;
    struct finding best = {0};
    if (S_ISDIR(item->entry.mode))
        return 0;
    int state = find_best(survey->hsms, survey->count, item, id, &best, err);
    AUTO_ROW row = best.version;
    if (state < 0)
        return err->code == ENOENT ? 0 : -1;
    struct version version =
        row.at[0].type ? version_from(row.at) : (struct version){.source = "", .key = ""};
    const struct db_value *shown =
        DB_ARGS(db_text(item->entry.path), db_int(state), db_int(best.archive_id),
                db_int(best.recorded), db_text(version.id.text), db_text(version.checksum.text),
                db_text(version.source), db_text(version.key));
    return db_run(survey->hsms->archive->index, "show", shown, NULL, NULL, err) < 0 ? -1 : 0;
}

static int show(void *context, const struct db_value *columns, struct error *err)
{
    const struct survey *survey = context;
    struct file_state state = {columns[0].bytes,  (enum catalog_state)columns[1].number,
                               columns[2].number, columns[3].number,
                               columns[4].bytes,  columns[5].bytes,
                               columns[6].bytes,  columns[7].bytes};
    return survey->visit(survey->context, &state, err);
}

int hsm_state(struct hsm hsms[], size_t count, const struct strings *paths, state_visitor *visit,
              void *context, struct error *err)
{
    struct survey survey = {hsms, count, visit, context};
    for (size_t i = 0; i < paths->count; i++)
        if (sight_walk_existing(hsms, paths->items[i], survey_item, &survey, err) < 0)
            hsm_fail(hsms, paths->items[i], err);
    return rows_each(hsms->archive->index, "all_shown", NULL, show, &survey, err) < 0 ? -1 : 0;
}

/* A file that is just as it was archived cannot be released, and costs no system call. */
int hsm_guess_state(struct hsm *hsm, const struct catalog_item *item, struct known *known,
                    uint32_t *archive_id, bool *is_unsure, struct error *err)
{
    const struct entry *entry = &item->entry;
    int state = hsm_look_up(hsm->archive, item->id, entry, known, is_unsure, err);
    if (state < 0 || S_ISDIR(entry->mode) || (state == CATALOG_ARCHIVED && !*is_unsure))
        return state;
    struct fs_marker marker;
    AUTO_ROW version = {0};
    AUTO_FD int dir = dir_open_parent(fs_root(hsm->fs), entry->path);
    if (dir < 0 || released_find(hsm->fs, dir, path_name(entry->path), entry, &marker, err) <= 0)
        return state;
    state = judge_released(hsm->archive, entry, item->id, &marker, known, &version, err);
    memcpy(known->node.version.text, marker.version, sizeof(marker.version));
    *archive_id = marker.archive_id;
    *is_unsure = false;
    return state == CATALOG_NEW ? CATALOG_RELEASED : state;
}
