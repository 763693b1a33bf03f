#include "base/election.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/db_postgres.h"
#include "base/host.h"
#include "base/pool.h"
#include "base/text.h"

extern const char election_sql[];

enum { RENEW_MS = 500, LOOK_MS = 200, FENCE_MS = 20, TAKE_AFTER_MS = ELECTION_LEASE_MS + 1000 };

struct lease {
    int64_t term;
    int64_t renewals;
    char holder[256]; /* empty: nobody */
    char host[sizeof(struct host)];
};

struct election {
    const char *server;
    struct reporter log;
    struct lease own; /* its term is 0 until one is taken */
    struct db *db;
    struct lease seen;
    int64_t seen_since_ms; /* 0: nothing was seen on this connection */

    _Atomic int64_t term; /* once the earlier ones are fenced */
    _Atomic int64_t active_until_ms;
    pthread_mutex_t lock;
    struct error standing;
};

/* Unlike the steady clock, this goes on while the machine is suspended. */
static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS;
}

struct election *election_create(const char *server, const char *holder, struct reporter log,
                                 struct error *err)
{
    struct election *election = malloc(sizeof(*election));
    if (!election) {
        error_memory(err);
        return NULL;
    }
    *election = (struct election){.server = server, .log = log, .lock = PTHREAD_MUTEX_INITIALIZER};
    snprintf(election->own.holder, sizeof(election->own.holder), "%s", holder);
    memcpy(election->own.host, host_own().name, sizeof(election->own.host));
    error_set(&election->standing, EHOSTDOWN, "is starting");
    return election;
}

static void disconnect(struct election *election)
{
    cleanup_db(&election->db);
    election->db = NULL;
    election->seen_since_ms = 0;
}

void election_destroy(struct election *election)
{
    disconnect(election);
    free(election);
}

static void announce(struct election *election, const char *what, const char *detail)
{
    struct error standing;
    error_set(&standing, EHOSTDOWN, "%s%s", what, detail);
    if (strcmp(standing.text, election->standing.text) != 0)
        report(&election->log, "this manager %s", standing.text);
    HOLD(&election->lock);
    election->standing = standing;
}

static void read_text(struct db_row *row, int column, char *text, size_t room)
{
    size_t length;
    const char *bytes = db_row_bytes(row, column, &length);
    snprintf(text, room, "%.*s", (int)length, bytes);
}

static int take_lease(void *context, struct db_row *row, struct error *err)
{
    struct lease *lease = context;
    lease->term = db_row_int(row, 0);
    lease->renewals = db_row_int(row, 1);
    read_text(row, 2, lease->holder, sizeof(lease->holder));
    read_text(row, 3, lease->host, sizeof(lease->host));
    return 0;
}

static int stand_by(struct election *election, struct error *err)
{
    struct lease *own = &election->own;
    struct lease lease = {0};
    if (db_run(election->db, "look", NULL, take_lease, &lease, err) < 0)
        return -1;
    if (election->seen_since_ms == 0 || lease.term != election->seen.term ||
        lease.renewals != election->seen.renewals)
        election->seen_since_ms = now_ms();
    election->seen = lease;
    if (*lease.holder && strcmp(lease.holder, own->holder) != 0 &&
        now_ms() - election->seen_since_ms < TAKE_AFTER_MS) {
        announce(election, "is a standby for the one on ", lease.host);
        return LOOK_MS;
    }
    const struct db_value *args = DB_ARGS(db_int(lease.term), db_int(lease.renewals),
                                          db_text(own->holder), db_text(own->host));
    return db_run(election->db, "take", args, db_take_int, &own->term, err) < 0 ? -1 : FENCE_MS;
}

static int hold(struct election *election, struct error *err)
{
    const struct db_value *term = DB_ARGS(db_int(election->own.term));
    int64_t sent_ms = now_ms();
    int is_own = db_run(election->db, "renew", term, NULL, NULL, err);
    if (is_own < 0)
        return -1;
    election->active_until_ms = is_own ? sent_ms + ELECTION_LEASE_MS : 0;
    if (!is_own) {
        election->own.term = 0;
        return LOOK_MS;
    }
    int left = election->term ? 0 : db_run(election->db, "fence", term, NULL, NULL, err);
    if (left != 0)
        return left < 0 ? -1 : FENCE_MS;
    election->term = election->own.term;
    announce(election, "is the active one", "");
    return RENEW_MS;
}

int64_t election_step(struct election *election)
{
    static const struct db_schema schema = {"millrace_election", election_sql, 1};
    struct db_target target = {.server = election->server, .is_one_session = true};
    struct error err;
    if (election->term != 0 && election->own.term == 0)
        return RENEW_MS;
    if (!election->db)
        election->db = db_connect(&schema, &target, &err);
    int pause = !election->db        ? -1
                : election->own.term ? hold(election, &err)
                                     : stand_by(election, &err);
    if (pause >= 0)
        return pause;
    disconnect(election);
    announce(election, "is waiting for PostgreSQL: ", err.text);
    return LOOK_MS;
}

void election_resign(struct election *election)
{
    struct error ignored;
    election->active_until_ms = 0;
    if (election->db && election->own.term != 0)
        db_run(election->db, "give_up", DB_ARGS(db_int(election->own.term)), NULL, NULL, &ignored);
}

int64_t election_term(struct election *election)
{
    return election->term;
}

int election_require_active(struct election *election, struct error *err)
{
    if (election->term != 0 && now_ms() < election->active_until_ms)
        return 0;
    if (election->term != 0)
        return error_set(err, EHOSTDOWN, "the manager on %s has lost its lease",
                         election->own.host);
    HOLD(&election->lock);
    return error_set(err, EHOSTDOWN, "the manager on %s %s", election->own.host,
                     election->standing.text);
}
