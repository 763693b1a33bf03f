#include "cmd/manager_role.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "api/panel.h"
#include "api/portal.h"
#include "api/routes.h"
#include "base/chores.h"
#include "base/clock.h"
#include "base/db_postgres.h"
#include "base/election.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "cmd/serve.h"
#include "hsm/follower.h"
#include "policy/schedule.h"
#include "policy/vet.h"
#include "queue/contact.h"
#include "queue/coordinator.h"
#include "queue/mover_role.h"
#include "slurm/manager.h"
#include "slurm/query.h"

enum { WAKE_MS = 100, TEND_MS = 1000, CATCH_UP_MS = 60000, WARM_MS = 60000, ELECTED_POLL_MS = 20 };
enum { RECALL_MS = 250, MOST_SERVICES = 5 };

struct manager_role {
    struct config *config;
    struct server *port;
    struct server *socket;
    struct portal *portal;
    struct server *dashboard; /* NULL: the portal says why */

    struct election *election; /* NULL on SQLite */
    struct chores electing;
    struct chores standing_by;
    struct error failure; /* to take over */
    atomic_bool has_failed;

    /* The active manager's. */
    struct manager *manager;
    bool needs_slurm;
    bool has_missed_slurm;
    struct follower *follower;
    struct schedule *schedule;
    struct coordinator *coordinator;
    struct mover_role *spare;
    struct panel *panel;
    struct chores chores;
    struct service services[MOST_SERVICES + 1];
    atomic_bool is_open;
};

static int64_t wake_scheduler(void *manager)
{
    manager_wake_scheduler(manager);
    return WAKE_MS;
}

/* A site that manages a file system may have no Slurm. It is missed only once it has answered. */
static int64_t catch_up(void *context)
{
    struct manager_role *role = context;
    AUTO_TABLE nodes = {0};
    struct error err;
    role->needs_slurm = role->needs_slurm || query_nodes(role->config, "", &nodes, &err) == 0;
    if (role->needs_slurm)
        manager_catch_up(role->manager);
    else if (!role->has_missed_slurm)
        log_line("going on without Slurm until it answers: %s", err.text);
    role->has_missed_slurm = true;
    return CATCH_UP_MS;
}

static int64_t plan(void *context)
{
    const struct manager *manager = context;
    planner_work(manager->planner);
    return MAX(MIN(manager->config->planner.interval, TEND_MS), WAKE_MS);
}

static int64_t recall(void *recalls)
{
    recalls_work(recalls);
    return RECALL_MS;
}

static int64_t follow(void *follower)
{
    follower_run(follower);
    return 0;
}

/* Closing the schedule waits for its runs, so that is done here, where the wait has a limit. */
static int64_t run_policies(void *context)
{
    struct manager_role *role = context;
    AUTO(schedule) schedule = TAKE(role->schedule);
    while (!role->chores.is_stopping) {
        int64_t wait_ms = schedule_run_due(schedule);
        clock_sleep_ms(MIN(wait_ms, WAKE_MS));
    }
    return 0;
}

static int open_managed(struct manager_role *role, struct error *err)
{
    if (!(role->schedule = schedule_open(role->config, log_reporter, log_noter, err)))
        return -1;
    role->follower = follower_create(role->config, schedule_changelog_user(role->schedule),
                                     log_reporter, &role->chores.is_stopping, err);
    if (!role->follower || !role->config->archives)
        return role->follower ? 0 : -1;
    if (!(role->coordinator = coordinator_start(role->config, err)))
        return -1;
    recalls_attach(role->manager->recalls, coordinator_queue(role->coordinator));
    return 0;
}

static int open_parts(struct manager_role *role, struct error *err)
{
    const struct config *config = role->config;
    role->needs_slurm = !config->filesystem.path;
    if (!(role->manager = manager_open(config, err)) ||
        (config->filesystem.path && open_managed(role, err) < 0))
        return -1;
    struct queue *queue = role->coordinator ? coordinator_queue(role->coordinator) : NULL;
    if (!(role->panel = panel_open(role->manager, role->follower, queue, err)))
        return -1;
    role->services[0] = (struct service){manager_routes, role->manager};
    role->services[1] = (struct service){feed_routes, role->follower};
    role->services[2] = (struct service){queue_routes, role->coordinator};
    role->services[3] = (struct service){panel_routes, role->panel};
    role->services[4] = (struct service){portal_routes, role->portal};
    role->is_open = true;
    return 0;
}

static int start_work(struct manager_role *role, struct error *err)
{
    struct chores *chores = &role->chores;
    if (role->coordinator && role->config->queue.spare_mover &&
        !(role->spare =
              mover_role_start(role->config, &(struct mover_card){.is_spare = true}, err)))
        return -1;
    if (chores_add(chores, plan, role->manager, err) < 0 ||
        chores_add(chores, wake_scheduler, role->manager, err) < 0 ||
        chores_add(chores, panel_tend, role->panel, err) < 0 ||
        (role->coordinator && chores_add(chores, recall, role->manager->recalls, err) < 0) ||
        (role->follower && (chores_add(chores, follow, role->follower, err) < 0 ||
                            chores_add(chores, run_policies, role, err) < 0)))
        return -1;
    return chores_add(chores, catch_up, role, err);
}

/* A caller that knows of several managers names the term that it has found. Its credential covers
 * that, so the request cannot be replayed to a later manager, whose MUNGE has not seen it. */
static const struct service *admit(void *context, const struct call *call, struct error *err)
{
    struct manager_role *role = context;
    const char *named = call_query(call, CONTACT_TERM);
    int64_t term;
    if (role->election && election_require_active(role->election, err) < 0)
        return NULL;
    if (!role->is_open)
        error_set(err, EHOSTDOWN, "the manager is taking over");
    else if (named &&
             (!text_to_number(named, INT64_MAX, &term) || term != role->config->catalog.term))
        error_set(err, EHOSTDOWN, "the request was made for another manager");
    else
        return role->services;
    return NULL;
}

static int vouch(void *context, const struct route *route, struct call *call, struct error *err)
{
    return portal_vouch(((struct manager_role *)context)->portal, route, call, err);
}

/* Any user can take its port, and jobs must not depend on it. */
static void start_dashboard(struct manager_role *role)
{
    const struct config *config = role->config;
    struct portal *portal = role->portal;
    struct server_options options = {.address = config->dashboard.listen,
                                     .port = (int)config->dashboard.port,
                                     .audience = "dashboard",
                                     .admit = admit,
                                     .context = role,
                                     .vouch = vouch,
                                     .certificate = portal->certificate.data,
                                     .key = portal->key.data};
    if (!config->dashboard.serve)
        error_set(&portal->trouble, ENOENT, "dashboard { serve } is off");
    else if (!(role->dashboard = serve(config, options, &portal->trouble)))
        log_line("going on without the dashboard: %s", portal->trouble.text);
    else
        portal->trouble.code = 0;
}

static int start_servers(struct manager_role *role, const char *address, struct error *err)
{
    const struct config *config = role->config;
    struct server_options options = {.address = address,
                                     .port = (int)config->manager.port,
                                     .audience = "manager",
                                     .admit = admit,
                                     .context = role};
    start_dashboard(role);
    if (!(role->port = serve(config, options, err)))
        return -1;
    options.socket = config->manager.socket;
    return (role->socket = serve(config, options, err)) ? 0 : -1;
}

/* A takeover must not wait for a day's manifests to be read. */
static int64_t warm(void *context)
{
    struct manager_role *role = context;
    struct error err;
    if (election_term(role->election) == 0 && coordinator_warm(role->config, &err) < 0)
        log_line("cannot bring this host's index up to date: %s", err.text);
    return WARM_MS;
}

static int64_t elect(void *context)
{
    struct manager_role *role = context;
    if (!role->has_failed)
        return election_step(role->election);
    election_resign(role->election);
    return INT64_MAX;
}

/* On a thread of its own, as it may hang while the lease runs out. */
static int64_t take_over(void *context)
{
    struct manager_role *role = context;
    if (role->config->catalog.term != 0)
        return INT64_MAX;
    if (election_term(role->election) == 0)
        return ELECTED_POLL_MS;
    role->config->catalog.term = election_term(role->election);
    role->has_failed = open_parts(role, &role->failure) < 0 || start_work(role, &role->failure) < 0;
    return INT64_MAX;
}

/* Only one process can listen there, so whoever had this name before is gone. */
static char *name_self(const struct config *config, const char *address, struct error *err)
{
    AUTO_BUFFER boot = {0};
    struct stat network;
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &boot, err) < 0)
        return NULL;
    if (stat("/proc/self/ns/net", &network) < 0)
        network.st_ino = 0;
    return text_format(err, "%.36s %llu %d %s", buffer_text(&boot),
                       (unsigned long long)network.st_ino, (int)config->manager.port, address);
}

static int stand_by(struct manager_role *role, const char *address, struct error *err)
{
    const struct config *config = role->config;
    AUTO_FREE char *name = name_self(config, address, err);
    if (!name || manager_role_check(config, err) < 0 ||
        !(role->election = election_create(config->catalog.postgres, name, log_reporter, err)) ||
        start_servers(role, address, err) < 0)
        return -1;
    if (contact_has_standby(config) && config->filesystem.path && !config->catalog.shared_directory)
        log_line("without catalog { shared_directory }, a takeover forgets what policies have "
                 "found, and when jobs last used their data");
    if (chores_add(&role->electing, elect, role, err) < 0 ||
        chores_add(&role->standing_by, take_over, role, err) < 0)
        return -1;
    return contact_has_standby(config) ? chores_add(&role->standing_by, warm, role, err) : 0;
}

static int check_hosts(const struct config *config, struct error *err)
{
    if (!contact_has_standby(config) || config->catalog.postgres)
        return 0;
    return error_set(err, EINVAL,
                     "%s: two managers on SQLite would both be active; name one host, or set "
                     "catalog { postgres }",
                     config->file);
}

static int act_alone(struct manager_role *role, const char *address, struct error *err)
{
    if (check_hosts(role->config, err) < 0 || open_parts(role, err) < 0 ||
        start_servers(role, address, err) < 0)
        return -1;
    return start_work(role, err);
}

/* The default places are root's. */
static void explain_places(const struct config *config, struct error *err)
{
    struct error cause = *err, ignored;
    AUTO_FREE char *sockets = path_parent(config->manager.socket, &ignored);
    if ((cause.code == EACCES || cause.code == EPERM) && geteuid() != 0 && sockets &&
        (access(config->manager.state_directory, W_OK) < 0 || access(sockets, W_OK) < 0))
        error_set(err, cause.code,
                  "%s; without root, set manager { state_directory } and manager { socket } to "
                  "places of your own, or use MILLRACE_HOME",
                  cause.text);
}

struct manager_role *manager_role_start(struct config *config, const char *listen,
                                        struct passes *passes, struct error *err)
{
    struct manager_role *role = calloc(1, sizeof(*role));
    if (!role) {
        error_memory(err);
        return NULL;
    }
    role->config = config;
    config->catalog.term = 0;
    if ((role->portal = portal_open(config, passes, err)) &&
        (config->catalog.postgres ? stand_by : act_alone)(
            role, listen ? listen : config->manager.listen, err) == 0)
        return role;
    explain_places(config, err);
    if (manager_role_stop(role, TEND_MS))
        manager_role_close(role);
    return NULL;
}

int manager_role_tend(struct manager_role *role, struct error *err)
{
    if (role->has_failed) {
        *err = role->failure;
        /* The database may be back soon, unlike a mistake in a file. */
        err->code = err->code == EIO ? EHOSTDOWN : err->code;
        /* Time to resign, and for another to take the lease. */
        clock_sleep_ms(err->code == EHOSTDOWN ? TEND_MS : 0);
        return error_wrap(err, "cannot take over");
    }
    bool was_elected = role->election && election_term(role->election) != 0;
    return was_elected ? election_require_active(role->election, err) : 0;
}

bool manager_role_stop(struct manager_role *role, int64_t patience_ms)
{
    /* A server waits for its calls without a limit, and meanwhile takes no hook's. */
    if (!chores_stop(&role->standing_by, patience_ms) ||
        (role->panel && !panel_stop(role->panel, patience_ms)))
        return false;
    role->chores.is_stopping = true;
    /* The spare's calls return as the queue stops, and it can still hand its leases back. */
    if (role->spare)
        mover_role_interrupt(role->spare);
    if (role->coordinator)
        queue_stop(coordinator_queue(role->coordinator));
    if (role->spare && !mover_role_stop(role->spare, patience_ms))
        return false;
    cleanup_server(&role->dashboard);
    cleanup_server(&role->socket);
    cleanup_server(&role->port);
    if (role->coordinator && !coordinator_stop(role->coordinator, patience_ms))
        return false;
    return chores_stop(&role->chores, patience_ms) && chores_stop(&role->electing, TEND_MS);
}

void manager_role_close(struct manager_role *role)
{
    cleanup_panel(&role->panel);
    cleanup_portal(&role->portal);
    cleanup_schedule(&role->schedule);
    cleanup_follower(&role->follower);
    cleanup_mover_role(&role->spare);
    cleanup_manager(&role->manager);
    cleanup_coordinator(&role->coordinator);
    if (role->election)
        election_resign(role->election);
    cleanup_election(&role->election);
    free(role);
}

int manager_role_check(const struct config *config, struct error *err)
{
    AUTO_FREE char *place = NULL;
    if (config->catalog.postgres && !(place = db_describe(config->catalog.postgres, err)))
        return -1;
    AUTO(portal) portal = portal_open(config, NULL, err);
    if (!portal || check_hosts(config, err) < 0 || vet_policies(config, &log_reporter, err) < 0)
        return -1;
    return manager_check(config, err);
}
