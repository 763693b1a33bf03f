/* A ticket: what one command, job or policy has asked of the queue, and how far that has got. The
 * manager walks its paths, and makes a request of each file that needs work.
 *
 *     new --> walking --> working --> closing --> done
 *       \________\___________\--> cancelled
 *
 * If a file has left its path when its turn comes, the ticket goes from working to walking once
 * more. While it is closing its files are done, and Lustre and the catalog are being told. Times
 * are milliseconds since 1970. */
#pragma once

#include "base/json.h"

enum ticket_verb { TICKET_ARCHIVE, TICKET_RESTORE, TICKET_REMOVE, TICKET_VERBS };

/* The most urgent first. Whatever is no restore has the last. */
enum urgency { URGENCY_BLOCKED, URGENCY_JOB, URGENCY_RESTORE, URGENCY_ARCHIVE, URGENCIES };

/* Which of the files below its paths it covers; see reach.h. */
enum ticket_reach { REACH_OWN, REACH_READABLE, REACH_ALL };

enum ticket_state {
    TICKET_NEW,
    TICKET_WALKING,
    TICKET_WORKING,
    TICKET_CLOSING,
    TICKET_DONE,
    TICKET_CANCELLED,
};

extern const char *const ticket_verbs[];
extern const char *const ticket_urgencies[];

struct ticket {
    enum ticket_verb verb;
    enum urgency urgency;
    enum ticket_reach reach;
    int64_t uid; /* whose share it uses, and who may see and cancel it */
    int64_t gid;
    int64_t archive_id;    /* 0: the first or, to restore, whichever has each file */
    char *name;            /* NULL, or unique: asking again by this name finds the same ticket */
    char *label;           /* who is waiting, such as "job 12"; may be NULL */
    int64_t planned_start; /* orders the jobs */
    bool awaits_movers;    /* the spare mover leaves it alone until one of its own has come */
    bool skips_catalog;    /* whoever asked will tell the catalog */
    struct strings paths;  /* in the tree. The queue's copies of a ticket leave them out */

    /* The queue sets the rest. */
    int64_t id;
    enum ticket_state state;
    char *scope; /* the deepest path that holds all of them */
    int64_t submitted_at;
    int64_t ended_at;
    int64_t rewalks; /* each forgets the failures so far, and meets them again */
    char *problem;   /* why it ended early or, until it has, why it is paused; or NULL */

    int64_t queued; /* requests, those that movers have among them */
    int64_t bytes_queued;
    int64_t merged; /* of those, how many another ticket had asked for first */
    int64_t moved;  /* files that were stored, restored or removed */
    int64_t bytes_moved;
    int64_t updated; /* these three as in struct save_totals */
    int64_t unchanged;
    int64_t deleted;
    int64_t failed;
    int64_t cancelled;

    /* Only in a copy. */
    int64_t running;
    int64_t bytes_running; /* what movers have moved for requests that are still queued */
    int64_t estimate_ms;   /* until its files are done; -1: not known */
};

void ticket_free(struct ticket *ticket);
#define AUTO_TICKET __attribute__((cleanup(ticket_free))) struct ticket

/* Whether nothing more will be done to its files. */
bool ticket_is_settled(const struct ticket *ticket);

/* Whether one file could be in both. */
bool ticket_overlaps(const struct ticket *a, const struct ticket *b);

/* All but its paths. */
extern const struct field ticket_fields[];
/* What a caller of the API may say. */
extern const struct field ticket_wish_fields[];
int ticket_copy(const struct ticket *from, struct ticket *to, struct error *err);
