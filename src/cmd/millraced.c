#include <getopt.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "api/routes.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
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

enum { EXIT_USAGE = 2, WAKE_MS = 100, TEND_MS = 1000, CATCH_UP_MS = 60000, MOST_CHORES = 4 };

/* Work that is repeated on a thread of its own, so that one that hangs holds up no other. */
struct chore {
    void (*run)(void *context);
    void *context;
    int64_t every_ms;
    const atomic_bool *is_stopping;
    pthread_t thread;
};

struct daemon {
    const char *listen;
    struct config *config;
    struct manager *manager;
    struct cache *cache;
    char *worker;
    struct shepherd shepherd;
    struct audience own_name;
    struct server *servers[3];
    size_t server_count;
    struct chore chores[MOST_CHORES];
    size_t chore_count;
    atomic_bool is_stopping;
};

static void daemon_free(struct daemon *daemon)
{
    daemon->is_stopping = true;
    while (daemon->server_count > 0)
        server_stop(daemon->servers[--daemon->server_count]);
    while (daemon->chore_count > 0)
        pthread_join(daemon->chores[--daemon->chore_count].thread, NULL);
    cleanup_manager(&daemon->manager);
    cleanup_cache(&daemon->cache);
    cleanup_config(&daemon->config);
    free(daemon->worker);
}

static void *repeat(void *context)
{
    const struct chore *chore = context;
    while (!*chore->is_stopping) {
        chore->run(chore->context);
        for (int64_t slept = 0; slept < chore->every_ms && !*chore->is_stopping; slept += TEND_MS)
            clock_sleep_ms(chore->every_ms < TEND_MS ? chore->every_ms : TEND_MS);
    }
    return NULL;
}

static int add_chore(struct daemon *daemon, void (*run)(void *context), void *context,
                     int64_t every_ms, struct error *err)
{
    struct chore *chore = &daemon->chores[daemon->chore_count];
    *chore = (struct chore){
        .run = run, .context = context, .every_ms = every_ms, .is_stopping = &daemon->is_stopping};
    if ((errno = pthread_create(&chore->thread, NULL, repeat, chore)) != 0)
        return error_sys(err, "cannot start a thread");
    daemon->chore_count++;
    return 0;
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

static void wake_scheduler(void *manager)
{
    manager_wake_scheduler(manager);
}

static void catch_up(void *manager)
{
    manager_catch_up(manager);
}

static void plan(void *planner)
{
    planner_work(planner);
}

static void tend_jobs(void *shepherd)
{
    node_tend_jobs(shepherd);
}

static int start_manager(struct daemon *daemon, struct error *err)
{
    const struct config *config = daemon->config;
    if (!(daemon->manager = manager_open(config, err)))
        return -1;
    struct server_options options = {.address = config->manager.listen,
                                     .port = (int)config->manager.port,
                                     .audience = "manager",
                                     .routes = manager_routes,
                                     .context = daemon->manager};
    if (serve(daemon, options, err) < 0)
        return -1;
    options.socket = config->manager.socket;
    int64_t plan_ms = MAX(MIN(config->planner.interval, TEND_MS), WAKE_MS);
    if (serve(daemon, options, err) < 0 ||
        add_chore(daemon, plan, daemon->manager->planner, plan_ms, err) < 0 ||
        add_chore(daemon, wake_scheduler, daemon->manager, WAKE_MS, err) < 0)
        return -1;
    return add_chore(daemon, catch_up, daemon->manager, CATCH_UP_MS, err);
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
               : add_chore(daemon, tend_jobs, &daemon->shepherd, TEND_MS, err);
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
        (only_checks && manager_check(daemon.config, &err) < 0)) {
        log_line("%s", err.text);
        return EXIT_USAGE;
    }
    if (!only_checks && run(&daemon, is_manager, is_node, &err) < 0) {
        log_line("%s", err.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
