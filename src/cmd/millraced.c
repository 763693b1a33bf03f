#include <getopt.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "api/routes.h"
#include "base/chores.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "hsm/follower.h"
#include "policy/schedule.h"
#include "policy/vet.h"
#include "slurm/dispatch.h"
#include "slurm/manager.h"
#include "slurm/query.h"

static const char help[] =
    "Usage: millraced [OPTION...] ROLE...\n"
    "Runs in the foreground as manager, as node, or as both, and logs to stderr.\n"
    "\n"
    "  -c, --config FILE  read this configuration\n"
    "  --listen ADDRESS   listen there, whatever the configuration says\n"
    "  --check            only check the configuration\n"
    "  -V, --version      print the version\n";

enum { EXIT_USAGE = 2, WAKE_MS = 100, TEND_MS = 1000, CATCH_UP_MS = 60000, STOP_MS = 5000 };

struct daemon {
    const char *listen;
    struct config *config;
    struct manager *manager;
    bool needs_slurm;
    bool has_missed_slurm;
    struct follower *follower;
    struct schedule *schedule;
    struct cache *cache;
    char *worker;
    struct shepherd shepherd;
    struct audience own_name;
    struct server *servers[3];
    size_t server_count;
    struct chores chores;
};

static void daemon_free(struct daemon *daemon)
{
    daemon->chores.is_stopping = true;
    while (daemon->server_count > 0)
        server_stop(daemon->servers[--daemon->server_count]);
    /* Each step of their work can be repeated after kill -9, so one that hangs is left. */
    if (!chores_stop(&daemon->chores, STOP_MS)) {
        log_line("stopping with work under way");
        _exit(EXIT_SUCCESS);
    }
    cleanup_schedule(&daemon->schedule);
    cleanup_follower(&daemon->follower);
    cleanup_manager(&daemon->manager);
    cleanup_cache(&daemon->cache);
    cleanup_config(&daemon->config);
    free(daemon->worker);
}

static int serve(struct daemon *daemon, struct server_options options, struct error *err)
{
    options.address = daemon->listen ? daemon->listen : options.address;
    options.munge_socket = daemon->config->munge.socket;
    options.trusted = config_slurm_uid(daemon->config);
    if (!(daemon->servers[daemon->server_count] = server_start(&options, err)))
        return -1;
    daemon->server_count++;
    if (options.socket)
        log_line("%s is listening on %s", options.audience, options.socket);
    else
        log_line("%s is listening on %s port %d", options.audience, options.address, options.port);
    return 0;
}

static int64_t wake_scheduler(void *manager)
{
    manager_wake_scheduler(manager);
    return WAKE_MS;
}

/* A site that manages a file system may have no Slurm. It is missed only once it has answered. */
static int64_t catch_up(void *context)
{
    struct daemon *daemon = context;
    AUTO_TABLE nodes = {0};
    struct error err;
    daemon->needs_slurm = daemon->needs_slurm || query_nodes(daemon->config, "", &nodes, &err) == 0;
    if (daemon->needs_slurm)
        manager_catch_up(daemon->manager);
    else if (!daemon->has_missed_slurm)
        log_line("going on without Slurm until it answers: %s", err.text);
    daemon->has_missed_slurm = true;
    return CATCH_UP_MS;
}

static int64_t plan(void *context)
{
    const struct manager *manager = context;
    planner_work(manager->planner);
    return MAX(MIN(manager->config->planner.interval, TEND_MS), WAKE_MS);
}

static int64_t follow(void *follower)
{
    follower_run(follower);
    return 0;
}

/* Closing the schedule waits for its runs, so that is done here, where the wait has a limit. */
static int64_t run_policies(void *context)
{
    struct daemon *daemon = context;
    AUTO(schedule) schedule = TAKE(daemon->schedule);
    while (!daemon->chores.is_stopping) {
        int64_t wait_ms = schedule_run_due(schedule);
        clock_sleep_ms(MIN(wait_ms, WAKE_MS));
    }
    return 0;
}

static int64_t tend_jobs(void *shepherd)
{
    node_tend_jobs(shepherd);
    return TEND_MS;
}

static void to_log(void *unused, const char *text)
{
    log_line("%s", text);
}

static const struct reporter log_reporter = {to_log, NULL};

static int open_managed(struct daemon *daemon, struct error *err)
{
    const struct config *config = daemon->config;
    daemon->follower = follower_create(config, log_reporter, &daemon->chores.is_stopping, err);
    daemon->schedule = daemon->follower ? schedule_open(config, log_reporter, err) : NULL;
    return daemon->schedule ? 0 : -1;
}

static int start_manager(struct daemon *daemon, struct error *err)
{
    const struct config *config = daemon->config;
    struct chores *chores = &daemon->chores;
    daemon->needs_slurm = !config->filesystem.path;
    if (!(daemon->manager = manager_open(config, err)) ||
        (config->filesystem.path && open_managed(daemon, err) < 0))
        return -1;
    struct server_options options = {.address = config->manager.listen,
                                     .port = (int)config->manager.port,
                                     .audience = "manager",
                                     .routes = manager_routes,
                                     .context = daemon->manager,
                                     .more_routes = feed_routes,
                                     .more_context = daemon->follower};
    if (serve(daemon, options, err) < 0)
        return -1;
    options.socket = config->manager.socket;
    if (serve(daemon, options, err) < 0 || chores_add(chores, plan, daemon->manager, err) < 0 ||
        chores_add(chores, wake_scheduler, daemon->manager, err) < 0 ||
        (daemon->follower && (chores_add(chores, follow, daemon->follower, err) < 0 ||
                              chores_add(chores, run_policies, daemon, err) < 0)))
        return -1;
    return chores_add(chores, catch_up, daemon, err);
}

static int start_node(struct daemon *daemon, struct error *err)
{
    const struct config *config = daemon->config;
    char host[256] = "";
    struct stat worker;
    if (geteuid() != 0)
        return error_set(err, EPERM, "the node role needs root; without it, use millrace run");
    if (!(daemon->worker = process_find_own("millrace-worker", MILLRACE_LIBDIR, err)))
        return -1;
    if (stat(daemon->worker, &worker) < 0)
        return error_sys(err, "%s", daemon->worker);
    if (worker.st_uid != 0 || (worker.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(err, EPERM, "others than root can change %s", daemon->worker);
    if (!(daemon->cache = cache_open(config, err)))
        return -1;
    gethostname(host, sizeof(host) - 1);
    daemon->own_name = client_audience(host);
    daemon->shepherd = (struct shepherd){config, daemon->cache, daemon->worker};
    struct server_options options = {.address = config->node.listen,
                                     .port = (int)config->node.port,
                                     .audience = daemon->own_name.name,
                                     .routes = node_routes,
                                     .context = &daemon->shepherd};
    return serve(daemon, options, err) < 0
               ? -1
               : chores_add(&daemon->chores, tend_jobs, &daemon->shepherd, err);
}

static int run(struct daemon *daemon, bool is_manager, bool is_node, struct error *err)
{
    sigset_t signals;
    int number;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    umask(022);
    process_prepare();
    query_init();
    if (client_init(err) < 0 || (is_manager && start_manager(daemon, err) < 0) ||
        (is_node && start_node(daemon, err) < 0))
        return -1;
    sigwait(&signals, &number);
    return 0;
}

static int check(const struct config *config, struct error *err)
{
    return vet_policies(config, &log_reporter, err) < 0 ? -1 : manager_check(config, err);
}

static int usage(const char *problem)
{
    log_line("%s; see: millraced --help", problem);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"listen", required_argument, NULL, 'l'},
        {"check", no_argument, NULL, 'k'},        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},         {0}};
    __attribute__((cleanup(daemon_free))) struct daemon daemon = {0};
    const char *file = NULL;
    bool only_checks = false;
    for (int option; (option = getopt_long(argc, argv, "c:Vh", options, NULL)) != -1;) {
        if (option == '?')
            return usage("bad option");
        if (option == 'h' || option == 'V')
            return fputs(option == 'h' ? help : "millraced " MILLRACE_VERSION "\n", stdout) < 0;
        file = option == 'c' ? optarg : file;
        daemon.listen = option == 'l' ? optarg : daemon.listen;
        only_checks = only_checks || option == 'k';
    }
    struct strings roles = {argv + optind, (size_t)(argc - optind)};
    bool is_manager = strings_contain(&roles, "manager");
    bool is_node = strings_contain(&roles, "node");
    if (roles.count != (size_t)is_manager + is_node || (roles.count == 0 && !only_checks))
        return usage("name the roles: manager, node, or both");

    struct error err;
    if (!(daemon.config = config_load(file, &err)) ||
        config_require_safe(daemon.config, &err) < 0 ||
        (only_checks && check(daemon.config, &err) < 0)) {
        log_line("%s", err.text);
        return EXIT_USAGE;
    }
    if (!only_checks && run(&daemon, is_manager, is_node, &err) < 0) {
        log_line("%s", err.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
