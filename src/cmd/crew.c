#include "cmd/crew.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>

#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"

enum { POLL_MS = 100 };

void crew_free(struct crew *crew)
{
    strings_free(&crew->options);
}

void crew_take_option(struct crew *crew, const struct cli *cli, int option)
{
    struct error err;
    if (option == CREW_NODES)
        crew->nodes = cli_count(cli, "--slurm", optarg, LIMIT_CREW_NODES);
    if (option != CREW_OPTION)
        return;
    if (!text_starts_with(optarg, "--") || !optarg[2] || optarg[strcspn(optarg, "= ")] == ' ')
        exit(
            cli_usage(cli, "--slurm-option takes one long option of srun, such as --time=2:00:00"));
    if (strings_add(&crew->options, optarg, &err) < 0)
        exit(cli_fail(&err, EXIT_FAILURE));
}

void crew_check_options(const struct crew *crew, const struct cli *cli)
{
    if (crew->nodes == 0 && crew->options.count > 0)
        exit(cli_usage(cli, "--slurm-option needs --slurm"));
}

static int add_all(struct strings *words, const char *const *more, struct error *err)
{
    for (; more && *more; more++)
        if (strings_add(words, *more, err) < 0)
            return -1;
    return 0;
}

/* The user's options may change the job's name, but not what the tasks rely on. */
static int make_command(const struct crew *crew, const struct cli *cli, char *const argv[],
                        struct strings *words, struct error *err)
{
    static const char *const fixed[] = {"--ntasks-per-node=1", "--input=all", "--output=all",
                                        "--chdir=/", NULL};
    static const char *const frail[] = {"--kill-on-bad-exit=1", NULL};
    static const char *const hardy[] = {"--kill-on-bad-exit=0", "--wait=0", "--no-kill", NULL};
    /* A user need not have a configuration, or be able to read the site's. */
    AUTO(config) config = config_load(cli->config_file, err);
    AUTO_FREE char *srun =
        path_join(config && config->slurm.commands ? config->slurm.commands : "", "srun", err);
    if (!srun || strings_add(words, srun, err) < 0 ||
        strings_addf(words, err, "--job-name=millrace-%s", cli->name) < 0 ||
        add_all(words, (const char *const *)crew->options.items, err) < 0 ||
        add_all(words, fixed, err) < 0 ||
        add_all(words, crew->bears_losses ? hardy : frail, err) < 0 ||
        strings_addf(words, err, "--nodes=%lld", (long long)crew->nodes) < 0 ||
        strings_addf(words, err, "--ntasks=%lld", (long long)crew->nodes) < 0)
        return -1;
    return add_all(words, (const char *const *)argv, err);
}

/* Any thread may be the one that a signal reaches. */
static atomic_int *caught(void)
{
    static atomic_int number;
    return &number;
}

static void catch (int number)
{
    *caught() = number;
}

/* A signal that the caller ignores, as under nohup, stays ignored. */
static void handle_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (signal(numbers[i], handler) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
}

/* A site's task prolog may print lines too, and srun may label them. */
static void hear_lines(const struct crew *crew, struct buffer *text)
{
    const char *at = buffer_text(text);
    for (const char *end; (end = strchr(at, '\n')); at = end + 1) {
        const char *start = memchr(at, '{', (size_t)(end - at));
        json_auto_t *news = start ? json_loadb(start, (size_t)(end - start), 0, NULL) : NULL;
        if (news && crew->hear)
            crew->hear(crew->context, news);
    }
    size_t rest = strlen(at);
    if (text->data)
        memmove(text->data, at, rest);
    buffer_truncate(text, rest);
}

/* Returns whether it has cancelled the job. */
static bool follow(const struct crew *crew, pid_t srun, int line)
{
    AUTO_BUFFER text = {0};
    bool is_cancelled = false;
    for (;;) {
        char chunk[4096];
        if (!is_cancelled && (*caught() || (crew->is_needed && !crew->is_needed(crew->context))))
            is_cancelled = kill(srun, SIGTERM) == 0;
        if (poll(&(struct pollfd){line, POLLIN, 0}, 1, POLL_MS) <= 0)
            continue;
        ssize_t got = TEMP_FAILURE_RETRY(read(line, chunk, sizeof(chunk)));
        if (got <= 0)
            return is_cancelled;
        buffer_add(&text, chunk, (size_t)got);
        hear_lines(crew, &text);
    }
}

int crew_run(struct crew *crew, const struct cli *cli, char *const argv[], struct error *err)
{
    AUTO_STRINGS words = {0};
    int ends[2];
    if (make_command(crew, cli, argv, &words, err) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_sys(err, "cannot make a socket");
    AUTO_FD int line = ends[0];
    handle_signals(catch);
    /* Out of the terminal's reach: srun would answer a first Ctrl-C with a report, and go on. */
    pid_t srun = process_start((const char *const *)words.items,
                               (int[]){ends[1], ends[1], STDERR_FILENO}, true, err);
    close(ends[1]);
    bool is_cancelled = srun >= 0 && follow(crew, srun, line);
    int status = srun >= 0 ? process_wait(srun) : -1;
    handle_signals(SIG_DFL);
    if (srun < 0)
        return error_wrap(err, "--slurm needs Slurm's commands");
    if ((crew->signal = *caught()))
        return error_set(err, ECANCELED, "interrupted; the Slurm job was cancelled");
    return status == 0 || is_cancelled
               ? 0
               : error_set(err, EIO,
                           "the Slurm job did not finish (srun's status was %d); " CREW_RUN_AGAIN,
                           status);
}

int crew_rank(int64_t *rank, struct error *err)
{
    const char *text = getenv("SLURM_PROCID");
    return text && text_to_number(text, LIMIT_CREW_NODES, rank)
               ? 0
               : error_set(err, EINVAL, "this is not a task of a Slurm job");
}
