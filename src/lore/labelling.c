#include "lore/labelling.h"

#include "base/pool.h"
#include "lore/containers.h"
#include "lore/rules.h"
#include "lore/topics.h"

enum { RULES_BATCH = 10000, MOST_REFUSALS_IN_A_ROW = 10 };

static int add_id(void *ids, struct db_row *row, struct error *err)
{
    int64_t id = db_row_int(row, 0);
    g_array_append_val(ids, id);
    return 0;
}

/* Labels the next threads after *last, and returns how many. */
static int rules_batch(struct lore *lore, const struct phrases *phrases, int64_t *last,
                       struct error *err)
{
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(int64_t));
    if (db_run(lore->db, "unlabelled", DB_ARGS(db_int(*last), db_int(RULES_BATCH)), add_id, ids,
               err) < 0)
        return -1;
    if (ids->len == 0)
        return 0;
    if (db_script(lore->db, "begin", err) < 0 || lore_set(lore, "topics", 0, err) < 0)
        return -1;
    for (guint i = 0; i < ids->len; i++) {
        AUTO_THREAD thread = {0};
        AUTO_LABEL label = {0};
        *last = g_array_index(ids, int64_t, i);
        if (thread_load(&thread, lore, *last, RULES_TEXT, err) < 0)
            return -1;
        rules_label(phrases, &thread, &label);
        if (thread_save(&thread, &label, lore, err) < 0)
            return -1;
    }
    return db_script(lore->db, "commit", err) < 0 ? -1 : (int)ids->len;
}

int labelling_by_rules(struct lore *lore, bool anew, struct error *err)
{
    AUTO(phrases) phrases = phrases_load(err);
    if (!phrases || (anew && db_script(lore->db, "drop_threads", err) < 0))
        return -1;
    int total = 0, count;
    for (int64_t last = 0; (count = rules_batch(lore, phrases, &last, err)) > 0;)
        total += count;
    return count < 0 || topics_update(lore, phrases, err) < 0 ? -1 : total;
}

struct shift {
    struct lore *lore;
    struct model *model;
    struct model_run *run;
    GArray *ids;
    pthread_mutex_t lock; /* of the run's counts, and of the index's one transaction */
    int refused_in_a_row;
    struct first_error failure;
};

static int keep_label(struct shift *shift, const struct thread *thread, const struct label *label,
                      bool was_cached, struct error *err)
{
    struct lore *lore = shift->lore;
    HOLD(&shift->lock);
    if (db_script(lore->db, "begin", err) < 0 || thread_save(thread, label, lore, err) < 0 ||
        db_script(lore->db, "commit", err) < 0)
        return -1;
    shift->refused_in_a_row = 0;
    shift->run->labelled++;
    shift->run->cached += was_cached;
    if (shift->run->progress)
        shift->run->progress(shift->run);
    return 0;
}

static int note_refusal(struct shift *shift, int64_t id, struct error *err)
{
    struct model_run *run = shift->run;
    HOLD(&shift->lock);
    report(&run->warnings, "thread %lld keeps its label: %s", (long long)id, err->text);
    run->refused++;
    if (db_run(shift->lore->db, "refuse", DB_ARGS(db_int(id)), NULL, NULL, err) < 0)
        return -1;
    if (++shift->refused_in_a_row < MOST_REFUSALS_IN_A_ROW)
        return 0;
    return error_set(err, EPROTO,
                     "the model failed on %d threads in a row; check its name, and that its server "
                     "obeys a JSON schema",
                     MOST_REFUSALS_IN_A_ROW);
}

static int label_one(struct shift *shift, int64_t id, struct error *err)
{
    AUTO_THREAD thread = {0};
    AUTO_LABEL label = {0};
    if (thread_load(&thread, shift->lore, id, MODEL_TEXT, err) < 0)
        return -1;
    int was_cached = model_label(shift->model, shift->lore, &thread, &label, err);
    if (was_cached < 0)
        return err->code == EBADMSG ? note_refusal(shift, id, err) : -1;
    return keep_label(shift, &thread, &label, was_cached, err);
}

static void work(void *context, size_t i)
{
    struct shift *shift = context;
    struct error err;
    if (!shift->failure.claimed &&
        label_one(shift, g_array_index(shift->ids, int64_t, i), &err) < 0)
        first_error_keep(&shift->failure, &err);
}

int labelling_by_model(struct lore *lore, struct model *model, struct model_run *run,
                       struct error *err)
{
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(int64_t));
    if (db_run(lore->db, "not_labelled_by",
               DB_ARGS(db_text(model_method(model)), db_text(run->list ? run->list : ""),
                       db_int(run->limit)),
               add_id, ids, err) < 0)
        return -1;
    run->wanted = ids->len;
    struct shift shift = {
        .lore = lore, .model = model, .run = run, .ids = ids, .lock = PTHREAD_MUTEX_INITIALIZER};
    pool_for(ids->len, run->jobs, work, &shift);
    return first_error_get(&shift.failure, err);
}
