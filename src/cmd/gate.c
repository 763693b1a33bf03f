/* millrace-gate: mounts a local file system with its released files guarded. */
#include "gate/gate.h"

#include <getopt.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/io.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"

enum { EXIT_USAGE = 2, USUAL_MOVERS = 8 };

static const char help[] =
    "Usage: millrace-gate [OPTION...] mount DEVICE DIR\n"
    "Mounts ext4, XFS or btrfs so that released files come back when they are opened.\n"
    "The gate ends when the file system is unmounted.\n"
    "\n"
    "  -c, --config FILE   restore with this configuration\n"
    "  -o, --options LIST  mount options, with commas\n"
    "  --movers N          restore up to N files at once (8)\n"
    "  --open-only         work as on a kernel before 6.14\n"
    "  --foreground        do not go into the background, and log to stderr\n"
    "  -V, --version       print the version\n";

struct arguments {
    const char *config;
    const char *dir;
    bool stays;
};

static int parse(int argc, char **argv, struct gate *gate, struct arguments *arguments,
                 struct error *err)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"options", required_argument, NULL, 'o'},
        {"movers", required_argument, NULL, 'm'}, {"open-only", no_argument, NULL, 'O'},
        {"foreground", no_argument, NULL, 'f'},   {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},         {0}};
    int64_t movers = USUAL_MOVERS;
    for (int option; (option = getopt_long(argc, argv, ":c:o:Vh", options, NULL)) != -1;) {
        if (option == 'h' || option == 'V')
            exit(fputs(option == 'h' ? help : "millrace-gate " MILLRACE_VERSION "\n", stdout) < 0);
        if (option == '?' || option == ':')
            return error_set(err, EINVAL,
                             option == ':' ? "%s needs a value" : "there is no option %s",
                             argv[optind - 1]);
        if (option == 'm' && (!text_to_number(optarg, LIMIT_GATE_MOVERS, &movers) || movers == 0))
            return error_set(err, EINVAL, "--movers takes 1 to %d", LIMIT_GATE_MOVERS);
        arguments->config = option == 'c' ? optarg : arguments->config;
        arguments->stays = arguments->stays || option == 'f';
        gate->options = option == 'o' ? optarg : gate->options;
        gate->guards_only_opens = gate->guards_only_opens || option == 'O';
    }
    if (argc - optind != 3 || strcmp(argv[optind], "mount") != 0)
        return error_set(err, EINVAL, "it takes mount, a device and a directory");
    gate->most_movers = (int)movers;
    gate->device = argv[optind + 1];
    arguments->dir = argv[optind + 2];
    return 0;
}

/* The file need not exist yet: movers read it when they have work. */
static int name_config(struct gate *gate, const char *typed, struct error *err)
{
    const char *given = getenv("MILLRACE_HOME");
    AUTO_FREE char *home = given && *given ? path_from_here(given, err) : NULL;
    AUTO_FREE char *file = typed  ? path_from_here(typed, err)
                           : home ? path_join(home, "millrace.conf", err)
                                  : text_format(err, MILLRACE_SYSTEM_CONFIG);
    if (!file)
        return -1;
    if (strlen(file) > LIMIT_PATH_BYTES)
        return error_set(err, ENAMETOOLONG, "a path is longer than %d bytes", LIMIT_PATH_BYTES);
    memcpy(gate->pass.terms.config, file, strlen(file) + 1);
    return home && setenv("MILLRACE_HOME", home, 1) < 0 ? error_memory(err) : 0;
}

/* Returns 1 if this is to be the file system's gate, and 0 if it has one. */
static int take_turn(struct gate *gate, struct error *err)
{
    AUTO_FD int dir = dir_open_private(GATE_DIR, err);
    for (int64_t pause = 5; dir >= 0; clock_back_off(&pause, 500)) {
        AUTO_GATE_PASS theirs = GATE_PASS_INIT;
        gate->lock = file_lock(dir, gate_place(gate->id, "gate").sun_path, LOCK_EX | LOCK_NB, err);
        if (gate->lock >= 0 || err->code != EWOULDBLOCK)
            return gate->lock < 0 ? -1 : 1;
        if (gate_pass_request(gate->id, &theirs, err) == 0 || err->code != ENOTCONN)
            return theirs.group < 0 ? -1 : 0;
    }
    return -1;
}

static int start_guarding(struct gate *gate, int mount, struct error *err)
{
    if (gate_choose_events(gate, mount, err) < 0)
        return -1;
    if (gate->pass.group < 0 || gate->watch < 0 || gate_has_ended(gate)) {
        close_fd(&gate->pass.group);
        close_fd(&gate->watch);
        if (gate_guard_all(gate, mount, err) < 0 ||
            (gate_is_service() && gate_store(gate, err) < 0))
            return -1;
    }
    struct sockaddr_un place = gate_place(gate->id, "socket");
    io_unlink(AT_FDCWD, place.sun_path, 0);
    if ((gate->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0 ||
        bind(gate->listener, (struct sockaddr *)&place, sizeof(place)) < 0 ||
        listen(gate->listener, SOMAXCONN) < 0)
        return error_sys(err, "cannot listen at %s", place.sun_path);
    return 0;
}

/* A gate that ends early gives zeros, so it is hard to end by mistake. */
static void harden(void)
{
    const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        signal(signals[i], SIG_IGN);
    AUTO_FD int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    io_write(score, "-1000", strlen("-1000"));
}

/* A caller may wait for the pipes that it gave this process to close. */
static int close_inherited(void *context, const char *name, unsigned char type, struct error *err)
{
    int64_t fd;
    if (text_to_number(name, INT32_MAX, &fd) && fd > STDERR_FILENO && !fcntl((int)fd, F_GETFD))
        close((int)fd);
    return 0;
}

static int leave_caller(const struct gate *gate, struct error *err)
{
    struct sockaddr_un place = gate_place(gate->id, "log");
    AUTO_FD int log = open(place.sun_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0 || daemon(0, 0) < 0 || dup2(log, STDERR_FILENO) < 0)
        return error_sys(err, "cannot go into the background");
    AUTO_FD int fds = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir_each(fds, close_inherited, NULL, err);
}

/* Returns 1 if this process is the gate, and 0 if the file system has one. */
static int mount_guarded(struct gate *gate, const char *dir, struct error *err)
{
    struct stat root;
    AUTO_FD int mount = gate_make_mount(gate, false, err);
    if (mount < 0)
        return -1;
    if (fstat(mount, &root) < 0)
        return error_sys(err, "cannot examine %s", gate->device);
    gate->id = root.st_dev;
    int is_gate = take_turn(gate, err);
    if (is_gate < 0 || (is_gate && start_guarding(gate, mount, err) < 0))
        return -1;
    harden();
    return gate_attach(gate, mount, dir, err) < 0 ? -1 : is_gate;
}

static int run(struct gate *gate, const struct arguments *arguments, struct error *err)
{
    if (geteuid() != 0)
        return error_set(err, EPERM, "it needs root; without, see --stubs in millrace-release(1)");
    AUTO_FREE char *device = path_from_here(gate->device, err);
    AUTO_FREE char *real_device = realpath(gate->device, NULL);
    if (!real_device)
        return error_sys(err, "cannot open %s", gate->device);
    AUTO_FREE char *worker = process_find_own("millrace-worker", MILLRACE_LIBDIR, err);
    gate->device = device;
    gate->worker = worker;
    if (!device || !worker || name_config(gate, arguments->config, err) < 0)
        return -1;
    if (access(worker, X_OK) < 0)
        return error_sys(err, "cannot run %s", worker);
    int is_gate = mount_guarded(gate, arguments->dir, err);
    if (is_gate <= 0)
        return is_gate;
    /* A link such as a label's may come to lead to a clone, which movers would then fill. */
    gate->device = real_device;
    /* The mount can be seen now, so nothing that fails may end the gate. */
    if (!arguments->stays && leave_caller(gate, err) < 0)
        text_print_line(stderr, "millrace-gate: ", err->text);
    if ((gate_is_service() ? gate_notify("READY=1", -1, err) : gate_keep(gate, err)) < 0)
        text_print_line(stderr, "millrace-gate: ", err->text);
    return gate_serve(gate, err);
}

int main(int argc, char **argv)
{
    struct gate gate = {.options = "",
                        .pass = GATE_PASS_INIT,
                        .watch = -1,
                        .lock = -1,
                        .listener = -1,
                        .partner = -1};
    struct arguments arguments = {0};
    struct error err;
    process_prepare();
    if (parse(argc, argv, &gate, &arguments, &err) < 0) {
        text_print_line(stderr, "millrace-gate: ", err.text);
        fputs("See: millrace-gate --help\n", stderr);
        return EXIT_USAGE;
    }
    /* Only the process that systemd started may use its store. */
    if (!arguments.stays)
        unsetenv("NOTIFY_SOCKET");
    gate_recall(&gate);
    if (run(&gate, &arguments, &err) == 0)
        return EXIT_SUCCESS;
    text_print_line(stderr, "millrace-gate: ", err.text);
    return EXIT_FAILURE;
}
