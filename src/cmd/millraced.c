#include <getopt.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/libcurl.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cmd/manager_role.h"
#include "cmd/node_role.h"
#include "cmd/rebirth.h"
#include "copytool/packs.h"
#include "net/client.h"
#include "queue/mover_role.h"
#include "slurm/query.h"

static const char help[] =
    "Usage: millraced [OPTION...] ROLE...\n"
    "Runs in the foreground in any of the roles manager, node and mover, and logs to stderr.\n"
    "SIGHUP reloads the configuration.\n"
    "\n"
    "  -c, --config FILE  read this configuration\n"
    "  --listen ADDRESS   listen there, whatever the configuration says\n"
    "  --name NAME        the mover's name, if not the host's\n"
    "  --ticket ID        be a mover for this ticket alone, and end with it\n"
    "  --check            only check the configuration\n"
    "  -V, --version      print the version\n";

enum { EXIT_USAGE = 2, WATCH_MS = 50, NODE_WATCH_MS = 950, STOP_MS = 5000 };

struct daemon {
    char **argv;
    const char *file;
    const char *listen;
    struct config *config;
    struct rebirth rebirth;
    struct strings roles; /* borrowed */
    struct mover_card card;
    struct passes *passes; /* so that a reload signs nobody out */

    struct manager_role *manager;
    struct node_role *node;
    struct mover_role *mover;
    struct packs_copytool *copytool;
};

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

static int start_roles(struct daemon *daemon, struct error *err)
{
    struct config *config = daemon->config;
    if ((plays(daemon, "manager") &&
         !(daemon->manager = manager_role_start(config, daemon->listen, daemon->passes, err))) ||
        (plays(daemon, "node") && !(daemon->node = node_role_start(config, daemon->listen, err))) ||
        (plays(daemon, "mover") &&
         !(daemon->mover = mover_role_start(config, &daemon->card, err))) ||
        (is_copytool(daemon) && !(daemon->copytool = packs_copytool_start(config, err))))
        return -1;
    return 0;
}

/* Returns false if one hangs. Each step of their work can be repeated after kill -9. */
static bool stop_roles(struct daemon *daemon)
{
    if ((daemon->node && !node_role_stop(daemon->node, STOP_MS)) ||
        (daemon->copytool && !packs_copytool_stop(TAKE(daemon->copytool), STOP_MS)) ||
        (daemon->mover && !mover_role_stop(daemon->mover, STOP_MS)) ||
        (daemon->manager && !manager_role_stop(daemon->manager, STOP_MS)))
        return false;
    if (daemon->mover)
        mover_role_close(TAKE(daemon->mover));
    if (daemon->manager)
        manager_role_close(TAKE(daemon->manager));
    if (daemon->node)
        node_role_close(TAKE(daemon->node));
    return true;
}

static void daemon_free(struct daemon *daemon)
{
    if (!stop_roles(daemon)) {
        log_line("stopping with work under way");
        _exit(EXIT_SUCCESS);
    }
    cleanup_passes(&daemon->passes);
    cleanup_config(&daemon->config);
    rebirth_free(&daemon->rebirth);
}

static _Noreturn void start_again(const struct daemon *daemon)
{
    struct error err;
    rebirth_now(daemon->argv, &err);
    log_failure("%s", err.text);
    _exit(EXIT_FAILURE);
}

static struct config *load(const struct daemon *daemon, bool checks_manager, struct error *err)
{
    AUTO(config) config = config_load(daemon->file, err);
    /* Without a file the defaults apply, and nobody means to reload those. */
    if (config && !config->file && daemon->config && daemon->config->file) {
        error_set(err, ENOENT, "%s has gone; put it back", daemon->config->file);
        return NULL;
    }
    if (config && plays(daemon, "mover") && (!config->filesystem.path || !config->archives)) {
        error_set(err, EINVAL, "a mover needs a file system and an archive in its configuration");
        return NULL;
    }
    if (!config || config_require_safe(config, err) < 0 ||
        (checks_manager && manager_role_check(config, err) < 0))
        return NULL;
    return TAKE(config);
}

static int restart_with(struct daemon *daemon, struct config **other, struct error *err)
{
    if (!stop_roles(daemon)) {
        log_line("work is still under way, so the daemon starts again");
        start_again(daemon);
    }
    struct config *before = daemon->config;
    daemon->config = *other;
    *other = before;
    return start_roles(daemon, err);
}

/* Some mistakes, such as a port that is taken, show only when the roles start. */
static int reload(struct daemon *daemon, struct error *err)
{
    AUTO(config) other = load(daemon, plays(daemon, "manager"), err);
    if (other && restart_with(daemon, &other, err) == 0) {
        log_note("the configuration is reloaded");
        return 0;
    }
    log_failure("keeping the old configuration: %s", err->text);
    return other ? restart_with(daemon, &other, err) : 0;
}

/* A manager that has lost its lease must stop at once, and forget all that it knew. */
static int watch(struct daemon *daemon, const sigset_t *signals, struct error *err)
{
    int64_t wait_ms = daemon->manager || daemon->mover ? WATCH_MS : NODE_WATCH_MS;
    for (;;) {
        int number = sigtimedwait(signals, NULL, &(struct timespec){0, wait_ms * NS_PER_MS});
        if (number == SIGHUP && reload(daemon, err) < 0)
            return -1;
        rebirth_reap(&daemon->rebirth);
        if ((number > 0 && number != SIGHUP) ||
            (daemon->mover && mover_role_is_done(daemon->mover)))
            return 0;
        if (!daemon->manager || manager_role_tend(daemon->manager, err) == 0)
            continue;
        if (err->code != EHOSTDOWN)
            return -1;
        log_failure("%s; starting again as a standby", err->text);
        start_again(daemon);
    }
}

static int run(struct daemon *daemon, struct error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    process_prepare();
    query_init();
    rebirth_begin(&daemon->rebirth, daemon->argv[0]);
    /* Now, and not when it may have been upgraded beneath the daemon. */
    if (libcurl_load(err) < 0 || !(daemon->passes = passes_create(err)) ||
        start_roles(daemon, err) < 0)
        return -1;
    return watch(daemon, &signals, err);
}

static PRINTF_LIKE(1, 2) int usage(const char *fmt, ...)
{
    char problem[LIMIT_ERROR_TEXT];
    va_list args;
    va_start(args, fmt);
    vsnprintf(problem, sizeof(problem), fmt, args);
    va_end(args);
    log_failure("%s; see: millraced --help", problem);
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
    bool only_checks = false;
    for (int option; (option = getopt_long(argc, argv, ":c:Vh", options, NULL)) != -1;) {
        if (option == '?' || option == ':')
            return usage(option == ':' ? "%s needs a value" : "there is no option %s",
                         argv[optind - 1]);
        if (option == 'h' || option == 'V')
            return fputs(option == 'h' ? help : "millraced " MILLRACE_VERSION "\n", stdout) < 0;
        daemon.file = option == 'c' ? optarg : daemon.file;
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
    if (!(daemon.config = load(&daemon, only_checks, &err))) {
        log_failure("%s", err.text);
        return EXIT_USAGE;
    }
    if (only_checks && !daemon.config->file)
        log_line("there is no configuration file, so the defaults apply; see millrace.conf(5)");
    if (!only_checks && run(&daemon, &err) < 0) {
        log_failure("%s", err.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
