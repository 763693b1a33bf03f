/* Whose turn it is. It knows nothing of files or databases.
 *
 * 1. The more urgent goes first; but while archives wait, every eighth turn is theirs.
 * 2. Jobs go by their planned starts.
 * 3. Otherwise users get equal shares of the work, however many tickets each has. Nobody saves up
 *    a share while idle.
 * 4. One user's tickets take turns. */
#pragma once

#include "base/map.h"
#include "queue/ticket.h"

enum { FAIR_ARCHIVE_TURNS = 8 };

/* A zeroed one is new. */
struct fairness {
    struct map accounts;
    double clocks[URGENCIES];
    int64_t turns;
    int64_t archives_passed;
};

/* A ticket's place. */
struct standing {
    struct account *account;
    int64_t planned_start;
    int64_t last_turn;
};

void fairness_free(struct fairness *fairness);

int fair_admit(struct fairness *fairness, const struct ticket *ticket, struct standing *standing,
               struct error *err);
bool fair_precedes(const struct fairness *fairness, const struct standing *a,
                   const struct standing *b);
/* Counts work that a ticket has been given. */
void fair_charge(struct fairness *fairness, struct standing *standing, int64_t files,
                 int64_t bytes);
/* Once for each turn that archives could have had. */
void fair_note_turn(struct fairness *fairness, enum urgency given_to);

/* What work counts as, in bytes: each file costs something, however small it is. */
double fair_cost(int64_t files, int64_t bytes);
