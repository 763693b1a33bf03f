#include "policy/choose.h"

#include <string.h>
#include <sys/param.h>

#include "base/path.h"
#include "policy/batch.h"
#include "policy/deleted.h"
#include "policy/foreign.h"
#include "policy/reshape.h"

int choose_rank(const struct choice *choice, struct subject *subject, int64_t *rank,
                struct error *err)
{
    const struct sort_order *order = &choice->policy->order;
    struct fact fact = {0};
    int result = order->by ? subject_fact(subject, order->by, &fact, err) : 0;
    buffer_free(&fact.text);
    *rank = order->is_descending ? -fact.number : fact.number;
    return result;
}

int choose_is_wanted(const struct choice *choice, struct subject *subject, struct error *err)
{
    const struct entry *entry = &subject->item.entry;
    const struct goal *goal = choice->goal;
    struct traits traits;
    if (!*entry->path || !path_below(choice->tree, entry->path))
        return 0;
    if (usage_is_of_owner(goal))
        return goal->id == (int64_t)(goal->kind == TRIGGER_USER ? entry->uid : entry->gid);
    if (!goal || goal->kind == TRIGGER_GLOBAL)
        return 1;
    int has_traits = subject_traits(subject, &traits, err);
    if (has_traits <= 0)
        return has_traits;
    return choice->osts ? traits_are_on(&traits, choice->osts) : goal->id == traits.project;
}

bool choose_has_charges(const struct choice *choice)
{
    return choice->goal && choice->goal->kind != TRIGGER_GLOBAL && !choice->osts;
}

int64_t choose_charge(const struct choice *choice, const struct entry *entry)
{
    const struct goal *goal = choice->goal;
    if (!choose_has_charges(choice) || (!S_ISDIR(entry->mode) && entry->nlink > 1))
        return 0;
    return goal->counts_entries ? 1 : (int64_t)entry->blocks * 512;
}

bool choose_heeds_claims(const struct policy *policy, enum action_kind kind)
{
    if (kind != ACTION_COMMAND)
        return kind == ACTION_UNLINK || kind == ACTION_RMDIR || kind == ACTION_MOVE ||
               kind == ACTION_RELEASE || (kind >= ACTION_RESTRIPE && kind <= ACTION_DRAIN);
    return policy->role != ROLE_ARCHIVE && policy->role != ROLE_REMOVED &&
           policy->manager != MANAGER_CHECKER && policy->manager != MANAGER_ALERTER &&
           policy->manager != MANAGER_MODEGUARD;
}

static int look(struct deed *deed, struct error *err)
{
    struct subject *subject = &deed->subject;
    const struct candidate *candidate = &deed->candidate;
    subject->item.entry.path = deed->path.data;
    if (candidate->archive_id) {
        struct archive *archive = deleted_archive(subject->engine, candidate, err);
        return archive ? deleted_look(archive, candidate, subject, err) : -1;
    }
    subject->item.parent = candidate->parent;
    subject->item.first_seen = candidate->first_seen;
    subject->item.hsm.flags = (uint32_t)candidate->flags;
    subject->item.hsm.archived_at = candidate->archived_at;
    int found = subject_look(subject, err);
    return found <= 0 ? found : fs_id_equal(subject->item.id, candidate->id);
}

/* Returns 1 if the action has anything to do here. */
static int choose_action(struct deed *deed, struct error *err)
{
    const struct subject *subject = &deed->subject;
    uint64_t mode = subject->item.entry.mode;
    AUTO_BUFFER alert = {0};
    deed->kind = policy_action(deed->policy, deed->verdict.rule)->kind;
    if (deed->kind == ACTION_ALERT && deed_parameter(deed, "alert", &alert, err) < 0)
        return -1;
    if (strcasecmp(buffer_text(&alert), "clear") == 0)
        deed->kind = ACTION_NONE;
    if (choose_heeds_claims(deed->policy, deed->kind) &&
        fs_excludes_below(subject->engine->fs, deed->path.data))
        return 0;
    if (deed->kind == ACTION_ENFORCE_MODE)
        return subject_guarded_mode(subject) != mode;
    /* Reading a released file would restore it, and `verify` checks its copy. */
    if (deed->kind == ACTION_CHECKSUM ||
        (deed->kind == ACTION_COMMAND && deed->policy->manager == MANAGER_CHECKER))
        return S_ISREG(mode) ? subject_is_released(subject, err) == 0
                             : deed->kind == ACTION_COMMAND && subject_is_stub(subject, err) == 0;
    if (deed->kind >= ACTION_RESTRIPE && deed->kind <= ACTION_DRAIN)
        return S_ISREG(mode) ? reshape_has_work(deed, err) : 0;
    if (deed->kind < ACTION_ARCHIVE)
        return 1;
    /* To the verbs a directory means all below it, which the rules have not been asked about. */
    if (S_ISDIR(mode) || (deed->kind == ACTION_RELEASE && !S_ISREG(mode)))
        return 0;
    int route = foreign_route(deed, err);
    if (route != ROUTE_OWN)
        return route < 0 ? -1 : route == ROUTE_LUSTRE;
    return batch_choose_archive(deed, err) < 0 ? -1 : 1;
}

static int examine(const struct choice *choice, struct deed *deed, struct error *err)
{
    struct subject *subject = &deed->subject;
    int64_t rank;
    int found = look(deed, err);
    if (found < 0)
        return -1;
    int is_there = found ? choose_is_wanted(choice, subject, err) : 0;
    if (is_there < 0)
        return -1;
    int64_t charge = is_there ? choose_charge(choice, &subject->item.entry) : 0;
    deed->overcharge = MAX(deed->candidate.charge - charge, 0);
    deed->candidate.charge = charge;
    if (!is_there)
        return FINDING_STALE;
    if (judge_policy(subject, choice->policy, &deed->verdict, err) < 0)
        return -1;
    if (deed->verdict.kind != VERDICT_ACT)
        return FINDING_STALE;
    if (choose_rank(choice, subject, &rank, err) < 0)
        return -1;
    if (rank > deed->candidate.rank && deed->candidate.tries++ == 0) {
        deed->candidate.rank = rank;
        return FINDING_DEFERRED;
    }
    deed->goal = choice->goal;
    deed->share = 1;
    /* Commands are given its pool. */
    bool has_command = policy_action(deed->policy, deed->verdict.rule)->kind == ACTION_COMMAND;
    if ((has_command && subject_traits(subject, &(struct traits){0}, err) < 0) ||
        (choice->osts && reshape_share(subject, choice->osts, &deed->share, err) < 0))
        return -1;
    int has_work = choose_action(deed, err);
    return has_work < 0 ? -1 : has_work ? FINDING_DUE : FINDING_PASSED;
}

struct other_names {
    const struct deed *deed;
    int finding;
};

static int judge_other_name(void *context, const struct catalog_item *item, struct error *err)
{
    struct other_names *others = context;
    const struct deed *deed = others->deed;
    AUTO_SUBJECT other = {deed->subject.engine, *item, .dir = -1};
    struct verdict verdict;
    int found = others->finding == FINDING_DUE ? subject_look(&other, err) : 0;
    if (found <= 0 || !fs_id_equal(other.item.id, item->id))
        return found < 0 ? -1 : 0;
    other.item.hsm = deed->subject.item.hsm;
    other.knows_state = deed->subject.knows_state;
    int is_claimed = subject_is_claimed(&other, err);
    if (is_claimed < 0 || judge_policy(&other, deed->policy, &verdict, err) < 0)
        return -1;
    if (is_claimed || verdict.kind != VERDICT_ACT)
        others->finding = is_claimed ? FINDING_CLAIMED : FINDING_PASSED;
    return 0;
}

/* A release takes the data from every name, so each must be due. Returns a finding. */
static int judge_all_names(const struct deed *deed, struct error *err)
{
    const struct subject *subject = &deed->subject;
    struct other_names others = {deed, FINDING_DUE};
    AUTO(catalog) catalog =
        catalog_open(&subject->engine->setup.config->catalog, CATALOG_READ, err);
    if (!catalog || catalog_names_of(catalog, subject->item.id, judge_other_name, &others, err) < 0)
        return -1;
    return others.finding;
}

/* An action on a file's data is done once, however many names it has. */
static int is_first_time(const struct choice *choice, const struct deed *deed, struct error *err)
{
    AUTO_BUFFER key = {0};
    bool is_by_file = deed->kind == ACTION_RELEASE || deed->kind == ACTION_RESTORE ||
                      deed->kind == ACTION_CHECKSUM || deed->kind == ACTION_RESTRIPE ||
                      deed->kind == ACTION_MIRROR || deed->kind == ACTION_DRAIN;
    /* A file may have to leave several OSTs. */
    if (deed->kind == ACTION_DRAIN && choice->osts)
        buffer_printf(&key, "%lld %s ", (long long)choice->goal->id, choice->goal->pool);
    buffer_printf(&key, "%s %lld %s", fs_id_show(deed->subject.item.id).text,
                  (long long)deed->candidate.named_at, is_by_file ? "" : deed->path.data);
    return buffer_check(&key, err) < 0 ? -1 : lineup_is_new(choice->lineup, key.data, err);
}

int choose_confirm(const struct choice *choice, struct deed *deed, struct error *err)
{
    choice->engine->is_blind = false;
    int finding = examine(choice, deed, err);
    if (finding < 0 && choice->engine->is_blind)
        return -1;
    if (finding < 0 && err->code == ENOENT && deed->subject.dir >= 0 &&
        subject_is_unchanged(&deed->subject, &(struct error){0}) == 0)
        return FINDING_STALE;
    if (finding < 0) {
        deed_fail(deed, err);
        return FINDING_FAILED;
    }
    if (finding == FINDING_DEFERRED &&
        lineup_add(choice->lineup, deed->path.data, &deed->candidate, err) < 0)
        return -1;
    int is_claimed = finding == FINDING_DUE && choose_heeds_claims(choice->policy, deed->kind)
                         ? subject_is_claimed(&deed->subject, err)
                         : 0;
    if (is_claimed != 0)
        return is_claimed < 0 ? -1 : FINDING_CLAIMED;
    int is_first = finding == FINDING_DUE ? is_first_time(choice, deed, err) : 1;
    if (is_first <= 0)
        return is_first < 0 ? -1 : FINDING_PASSED;
    bool is_shared = deed->kind == ACTION_RELEASE && deed->subject.item.entry.nlink > 1;
    return finding == FINDING_DUE && is_shared ? judge_all_names(deed, err) : finding;
}
