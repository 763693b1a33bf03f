#include "hsm/upkeep.h"

#include "hsm/commit.h"
#include "hsm/fetch.h"
#include "hsm/packer.h"

enum { THREADS = 8 };

int upkeep_threads(const struct hsm *hsm)
{
    return hsm->mover.threads ? hsm->mover.threads : THREADS;
}

static int note_present(void *context, const struct store_object *object, struct error *err)
{
    if (!packer_is_key(object->key))
        return 0;
    return db_run(context, "note_present", DB_ARGS(db_text(object->key), db_int(object->size)),
                  NULL, NULL, err);
}

int upkeep_list_packs(struct hsm *hsm, struct error *err)
{
    if (store_list(hsm->archive->packs, PACK_FOLDER, "", note_present, hsm->archive->index, err) ==
        0)
        return 1;
    return err->code == EOPNOTSUPP ? 0 : -1;
}

struct move {
    struct hsm *hsm;
    struct packer *packer;
    _Atomic int64_t *moved;
};

static int leave_behind(struct hsm *hsm, struct version version, struct error *err)
{
    if (fetch_is_fatal(err))
        return -1;
    hsm->failed++;
    report(&hsm->problems, "version %s stays where it is: %s; run millrace verify", version.id.text,
           err->text);
    version.is_damaged = true;
    HOLD(&hsm->archive->lock);
    return fetch_is_damage(err) ? commit_add_version(hsm->archive, &version, err) : 0;
}

static int move_one(void *context, const struct fetched *fetched, struct error *err)
{
    const struct move *move = context;
    struct version version = fetched->version;
    AUTO_BUFFER member = {0};
    if (fetched_check_wrapping(fetched, err) < 0 || fetched_member(fetched, &member, err) < 0)
        return leave_behind(move->hsm, version, err);
    /* What is checked is the very bytes that are written. */
    struct stretch held = {move->hsm, .start = version.start, .bytes = member.data,
                           .has_loan = true};
    if (fetched_write(&(struct fetched){version, .stretch = &held}, -1, err) < 0)
        return leave_behind(move->hsm, version, err);
    version.data -= version.start;
    version.end -= version.start;
    version.start = 0;
    ++*move->moved;
    return packer_add(move->packer, member.data, &version, NULL, err);
}

int upkeep_move_out(struct hsm *hsm, _Atomic int64_t *moved, struct error *err)
{
    AUTO(packer) packer = packer_create(hsm->archive, NULL, NULL, err);
    struct fetch fetch = {.hsm = hsm,
                          .query = "chosen_versions",
                          .threads = upkeep_threads(hsm),
                          .take = move_one,
                          .context = &(struct move){hsm, packer, moved}};
    if (!packer || (fetch_all(&fetch, err) < 0 && !packer_has_failed(packer)))
        return -1;
    return packer_flush(packer, err);
}

int upkeep_retire_empty(struct hsm *hsm, struct error *err)
{
    return commit_rows(hsm->archive, RECORD_PACK, "empty_packs", DB_ARGS(db_int(hsm->archive->now)),
                       err);
}
