#include "hsm/replay.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

int replay_load_position(struct archive *archive, struct error *err)
{
    AUTO_ROW row = {0};
    struct position *position = &archive->position;
    int found = row_fetch(archive->index, "position", NULL, &row, err);
    *position = (struct position){.seal = {MANIFEST_NO_SEAL}, .base = 1};
    if (found <= 0)
        return found;
    *position = (struct position){.number = row.at[0].number,
                                  .base = row.at[2].number,
                                  .time = row.at[3].number,
                                  .records = row.at[4].number,
                                  .lost = row.at[5].number,
                                  .mirrored = row.at[6].number};
    snprintf(position->seal.text, sizeof(position->seal), "%s", (const char *)row.at[1].bytes);
    return 0;
}

int replay_save_position(struct archive *archive, struct error *err)
{
    const struct position *at = &archive->position;
    return db_run(archive->index, "set_position",
                  DB_ARGS(db_int(at->number), db_text(at->seal.text), db_int(at->base),
                          db_int(at->time), db_int(at->records), db_int(at->lost),
                          db_int(at->mirrored)),
                  NULL, NULL, err);
}

int replay_record(struct archive *archive, enum record_type type, const struct db_value *columns,
                  struct error *err)
{
    if (db_run(archive->index, record_word(type), columns, NULL, NULL, err) < 0)
        return -1;
    if (type != RECORD_NAME || name_from(columns).until == 0)
        return 0;
    return db_run(archive->index, "suspect_orphan", DB_ARGS(db_int(name_from(columns).node)), NULL,
                  NULL, err);
}

static int take_manifest(void *context, const struct store_object *object, struct error *err)
{
    const struct archive *archive = context;
    int64_t number = manifest_number(object->key);
    return number == 0
               ? 0
               : db_run(archive->index, "list_manifest", DB_ARGS(db_int(number)), NULL, NULL, err);
}

int64_t replay_find_last(struct archive *archive, struct error *err)
{
    int64_t last = 0;
    struct manifest_key before = manifest_key(MAX(archive->position.number - 1, 0));
    if (store_list(archive->manifests, MANIFEST_FOLDER, before.text, take_manifest, archive, err) <
            0 ||
        db_run(archive->index, "listed_before", DB_ARGS(db_int(INT64_MAX)), db_take_int, &last,
               err) < 0)
        return -1;
    return last;
}

static int start_over(struct archive *archive, int64_t base, struct error *err)
{
    archive->position = (struct position){.number = base - 1, .base = base};
    archive->has_bad_end = false;
    return db_script(archive->index, "clear", err);
}

static void lose(struct archive *archive, const char *text)
{
    report(&archive->warnings, "%s", text);
    archive->position.lost++;
}

/* An archive may have been put back from a copy, or written over by a second writer. */
static int check_position(struct archive *archive, struct error *err)
{
    AUTO_MANIFEST last = {.archive = archive->id, .number = archive->position.number};
    if (archive->position.lost > 0)
        return start_over(archive, 1, err);
    if (last.number == 0)
        return 0;
    if (manifest_get(archive->manifests, &last, err) < 0) {
        if (err->code != EBADMSG)
            return -1;
        report(&archive->warnings, "%s", err->text);
        archive->has_bad_end = true;
    } else if (strcmp(last.seal.text, archive->position.seal.text) != 0) {
        report(&archive->warnings, "another writer has replaced %s; the index is rebuilt",
               manifest_key(last.number).text);
        return start_over(archive, 1, err);
    }
    return 0;
}

/* Skips to the newest base, unless the index has passed it. */
static int find_base(struct archive *archive, int64_t number, struct error *err)
{
    while (number > archive->position.number) {
        AUTO_MANIFEST manifest = {.archive = archive->id, .number = number};
        if (manifest_get(archive->manifests, &manifest, err) == 0)
            return manifest.base > archive->position.base ? start_over(archive, manifest.base, err)
                                                          : 0;
        if (err->code != EBADMSG || db_run(archive->index, "listed_before", DB_ARGS(db_int(number)),
                                           db_take_int, &number, err) < 0)
            return -1;
    }
    return 0;
}

static int apply(struct archive *archive, const struct manifest *manifest, struct error *err)
{
    struct position *position = &archive->position;
    struct db_value columns[ROW_COLUMNS + 1];
    for (char *rest = manifest->records.data; rest && *rest; position->records++) {
        int type = record_parse(strsep(&rest, "\n"), columns, err);
        if (type < 0) {
            error_wrap(err, "%s", manifest_key(manifest->number).text);
            lose(archive, err->text);
        } else if (replay_record(archive, (enum record_type)type, columns, err) < 0) {
            return -1;
        }
    }
    if (*position->seal.text && strcmp(position->seal.text, manifest->previous.text) != 0) {
        error_set(err, EBADMSG, "%s does not follow from the manifest before it",
                  manifest_key(manifest->number).text);
        lose(archive, err->text);
    }
    position->seal = manifest->seal;
    position->time = MAX(position->time, manifest->time);
    return 0;
}

static int replay_one(void *context, const struct db_value *columns, struct error *err)
{
    struct archive *archive = context;
    struct position *position = &archive->position;
    AUTO_MANIFEST manifest = {.archive = archive->id, .number = columns[0].number};
    if (manifest.number > position->number + 1) {
        error_set(err, EBADMSG, "%s/%s is missing", store_url(archive->manifests),
                  manifest_key(position->number + 1).text);
        lose(archive, err->text);
        *position->seal.text = '\0';
    }
    if (manifest_get(archive->manifests, &manifest, err) == 0) {
        if (apply(archive, &manifest, err) < 0)
            return -1;
    } else if (err->code == EBADMSG) {
        lose(archive, err->text);
        *position->seal.text = '\0';
    } else {
        return -1;
    }
    position->number = manifest.number;
    archive->has_bad_end = false;
    return replay_save_position(archive, err) < 0 ? -1 : db_script(archive->index, "commit", err);
}

int replay_catch_up(struct archive *archive, struct error *err)
{
    if (db_script(archive->index, "begin", err) < 0 || replay_load_position(archive, err) < 0 ||
        check_position(archive, err) < 0)
        return -1;
    int64_t known = archive->position.number;
    int64_t last = replay_find_last(archive, err);
    if (last < 0 || find_base(archive, last, err) < 0)
        return -1;
    /* The base may be one that the index had passed without knowing it for a base. */
    if (archive->position.number < known) {
        if (replay_find_last(archive, err) < 0)
            return -1;
    }
    if (rows_each(archive->index, "listed_after", DB_ARGS(db_int(archive->position.number)),
                  replay_one, archive, err) < 0)
        return -1;
    return db_script(archive->index, "end", err);
}
