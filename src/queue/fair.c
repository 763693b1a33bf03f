/* Start-time fair queueing: a user's tag is the work that they have had, but never less than the
 * tag of whoever was served last. */
#include "queue/fair.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/cleanup.h"

enum { FILE_COST = 64 << 10 };

struct account {
    char *name;
    enum urgency urgency;
    double served;
    char text[32];
};

void fairness_free(struct fairness *fairness)
{
    map_clear(&fairness->accounts, free);
}

int fair_admit(struct fairness *fairness, const struct ticket *ticket, struct standing *standing,
               struct error *err)
{
    struct account wanted = {.urgency = ticket->urgency};
    snprintf(wanted.text, sizeof(wanted.text), "%d:%lld", ticket->urgency, (long long)ticket->uid);
    *standing = (struct standing){map_find(&fairness->accounts, wanted.text), ticket->planned_start,
                                  ++fairness->turns};
    if (standing->account)
        return 0;
    AUTO_FREE struct account *account = malloc(sizeof(*account));
    if (!account)
        return error_memory(err);
    *account = wanted;
    account->name = account->text;
    if (map_add(&fairness->accounts, account, err) < 0)
        return -1;
    standing->account = TAKE(account);
    return 0;
}

static double tag_of(const struct fairness *fairness, const struct account *account)
{
    return MAX(account->served, fairness->clocks[account->urgency]);
}

static int rank_of(const struct fairness *fairness, const struct account *account)
{
    bool is_owed = fairness->archives_passed >= FAIR_ARCHIVE_TURNS - 1;
    return account->urgency == URGENCY_ARCHIVE && is_owed ? -1 : (int)account->urgency;
}

bool fair_precedes(const struct fairness *fairness, const struct standing *a,
                   const struct standing *b)
{
    if (a->account->urgency != b->account->urgency)
        return rank_of(fairness, a->account) < rank_of(fairness, b->account);
    if (a->account->urgency == URGENCY_JOB && a->planned_start != b->planned_start)
        return a->planned_start < b->planned_start;
    double ahead = tag_of(fairness, b->account) - tag_of(fairness, a->account);
    return ahead > 0 || (ahead >= 0 && a->last_turn < b->last_turn);
}

double fair_cost(int64_t files, int64_t bytes)
{
    return (double)files * FILE_COST + (double)bytes;
}

void fair_charge(struct fairness *fairness, struct standing *standing, int64_t files, int64_t bytes)
{
    struct account *account = standing->account;
    fairness->clocks[account->urgency] = tag_of(fairness, account);
    account->served = tag_of(fairness, account) + fair_cost(files, bytes);
    standing->last_turn = ++fairness->turns;
}

void fair_note_turn(struct fairness *fairness, enum urgency given_to)
{
    fairness->archives_passed = given_to == URGENCY_ARCHIVE ? 0 : fairness->archives_passed + 1;
}
