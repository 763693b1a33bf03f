#include <getopt.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "api/routes.h"
#include "base/chores.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cmd/manager_role.h"
#include "cmd/rebirth.h"
#include "cmd/serve.h"
#include "copytool/packs.h"
#include "copytool/pcc_keeper.h"
#include "queue/mover_role.h"
#include "slurm/dispatch.h"
#include "slurm/lfsccm.h"
#include "slurm/query.h"

static const char help[] =
    "Usage: millraced [OPTION...] ROLE...\n"
    "Runs in the foreground in any of the roles manager, node and mover, and logs to stderr.\n"
    "\n"
    "  -c, --config FILE  read this configuration\n"
    "  --listen ADDRESS   listen there, whatever the configuration says\n"
    "  --name NAME        the mover's name, if not the host's\n"
    "  --ticket ID        be a mover for this ticket alone, and end with it\n"
    "  --check            only check the configuration\n"
    "  -V, --version      print the version\n";

enum { EXIT_USAGE = 2, WATCH_MS = 50, TEND_MS = 1000, STOP_MS = 5000 };

struct daemon {
    char **argv;
    const char *listen;
    struct config *config;
    struct rebirth rebirth;
    struct strings roles; /* borrowed */
    struct manager_role *manager;
    struct mover_card card;
    struct mover_role *mover;
    struct packs_copytool *copytool;

    /* The node role's. */
    struct cache *cache;
    char *worker;
    struct shepherd shepherd;
    struct audience own_name;
    struct server *server;
    struct pcc_keeper *keeper;
    struct chores chores;
};

static void daemon_free(struct daemon *daemon)
{
    daemon->chores.is_stopping = true;
    cleanup_server(&daemon->server);
    /* Each step of their work can be repeated after kill -9, so one that hangs is left. */
    if ((daemon->copytool && !packs_copytool_stop(daemon->copytool, STOP_MS)) ||
        (daemon->mover && !mover_role_stop(daemon->mover, STOP_MS)) ||
        (daemon->manager && !manager_role_stop(daemon->manager, STOP_MS)) ||
        !chores_stop(&daemon->chores, STOP_MS)) {
        log_line("stopping with work under way");
        _exit(EXIT_SUCCESS);
    }
    cleanup_mover_role(&daemon->mover);
    cleanup_manager_role(&daemon->manager);
    cleanup_pcc_keeper(&daemon->keeper);
    cleanup_cache(&daemon->cache);
    cleanup_config(&daemon->config);
    rebirth_free(&daemon->rebirth);
    free(daemon->worker);
}

static int64_t tend_jobs(void *shepherd)
{
    node_tend_jobs(shepherd);
    return TEND_MS;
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
    if (lfsccm_complete(daemon->config, err) < 0)
        log_line("%s", err->text);
    gethostname(host, sizeof(host) - 1);
    daemon->own_name = client_audience(host);
    daemon->shepherd = (struct shepherd){config, daemon->cache, daemon->worker};
    struct server_options options = {.address =
                                         daemon->listen ? daemon->listen : config->node.listen,
                                     .port = (int)config->node.port,
                                     .audience = daemon->own_name.name,
                                     .routes = node_routes,
                                     .context = &daemon->shepherd};
    if (!(daemon->server = serve(config, options, err)))
        return -1;
    if (pcc_keeper_is_needed(daemon->cache) &&
        !(daemon->keeper = pcc_keeper_start(daemon->cache, err)))
        return -1;
    return chores_add(&daemon->chores, tend_jobs, &daemon->shepherd, err);
}

/* A manager that has lost its lease must stop at once, and forget all that it knew. */
static int watch(struct daemon *daemon, const sigset_t *signals, struct error *err)
{
    while (sigtimedwait(signals, NULL, &(struct timespec){0, WATCH_MS * NS_PER_MS}) < 0) {
        rebirth_reap(&daemon->rebirth);
        if (daemon->mover && mover_role_is_done(daemon->mover))
            return 0;
        if (!daemon->manager || manager_role_tend(daemon->manager, err) == 0)
            continue;
        if (err->code != EHOSTDOWN)
            return -1;
        log_line("%s; starting again as a standby", err->text);
        rebirth_now(daemon->argv, err);
        log_line("%s", err->text);
        _exit(EXIT_FAILURE);
    }
    return 0;
}

static bool plays(const struct daemon *daemon, const char *role)
{
    return strings_contain(&daemon->roles, role);
}

static bool is_copytool(const struct daemon *daemon)
{
    return packs_copytool_applies(daemon->config) &&
           ((plays(daemon, "mover") && !daemon->card.ticket) ||
            (plays(daemon, "manager") && daemon->config->queue.spare_mover));
}

static int check(const struct daemon *daemon, bool only_checks, struct error *err)
{
    const struct config *config = daemon->config;
    if (plays(daemon, "mover") && (!config->filesystem.path || !config->archives))
        return error_set(err, EINVAL,
                         "a mover needs a file system and an archive in its configuration");
    if (config_require_safe(config, err) < 0)
        return -1;
    return only_checks ? manager_role_check(config, err) : 0;
}

static int run(struct daemon *daemon, struct error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    umask(022);
    process_prepare();
    query_init();
    rebirth_begin(&daemon->rebirth, daemon->argv[0]);
    if (client_init(err) < 0 ||
        (plays(daemon, "manager") &&
         !(daemon->manager = manager_role_start(daemon->config, daemon->listen, err))) ||
        (plays(daemon, "node") && start_node(daemon, err) < 0) ||
        (plays(daemon, "mover") &&
         !(daemon->mover = mover_role_start(daemon->config, &daemon->card, err))) ||
        (is_copytool(daemon) && !(daemon->copytool = packs_copytool_start(daemon->config, err))))
        return -1;
    return watch(daemon, &signals, err);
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
        {"name", required_argument, NULL, 'n'},   {"ticket", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},         {0}};
    __attribute__((cleanup(daemon_free))) struct daemon daemon = {.argv = argv};
    const char *file = NULL;
    bool only_checks = false;
    for (int option; (option = getopt_long(argc, argv, "c:Vh", options, NULL)) != -1;) {
        if (option == '?')
            return usage("bad option");
        if (option == 'h' || option == 'V')
            return fputs(option == 'h' ? help : "millraced " MILLRACE_VERSION "\n", stdout) < 0;
        file = option == 'c' ? optarg : file;
        daemon.listen = option == 'l' ? optarg : daemon.listen;
        daemon.card.name = option == 'n' ? optarg : daemon.card.name;
        only_checks = only_checks || option == 'k';
        if (option == 't' &&
            (!text_to_number(optarg, INT64_MAX, &daemon.card.ticket) || daemon.card.ticket == 0))
            return usage("--ticket takes a ticket's number");
        if (option == 'n' && (!*optarg || strlen(optarg) > LIMIT_TICKET_TEXT))
            return usage("--name is empty, or too long");
    }
    daemon.roles = (struct strings){argv + optind, (size_t)(argc - optind)};
    int known = plays(&daemon, "manager") + plays(&daemon, "node") + plays(&daemon, "mover");
    if (argc - optind != known || (known == 0 && !only_checks))
        return usage("name the roles: manager, node, mover, or several");
    if ((daemon.card.name || daemon.card.ticket) && !plays(&daemon, "mover"))
        return usage("--name and --ticket are for a mover");

    struct error err;
    if (!(daemon.config = config_load(file, &err)) || check(&daemon, only_checks, &err) < 0) {
        log_line("%s", err.text);
        return EXIT_USAGE;
    }
    if (!only_checks && run(&daemon, &err) < 0) {
        log_line("%s", err.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
