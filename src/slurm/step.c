#include "slurm/step.h"

#include <limits.h>
#include <string.h>

#include "base/host.h"
#include "base/process.h"
#include "base/text.h"
#include "slurm/hostlist.h"
#include "slurm/query.h"

enum { ID, FULL_ID, UID, STATE, NODES, BATCH_HOST, HET_ID, HET_OFFSET, PER_JOB, PER_TASK };
enum { SCONTROL_TIMEOUT_MS = 60000 };

static const char *const columns[] = {"JobID",        "JobArrayID",    "UserID",   "State",
                                      "NodeList",     "BatchHost",     "HetJobID", "HetJobOffset",
                                      "tres-per-job", "tres-per-task", NULL};

struct wish {
    const char *job;
    const char *node; /* or NULL */
    char separator;   /* '_' before a task, '+' before a component, or 0 */
    int64_t id;
    int64_t part;
};

static int parse_job(struct wish *wish, struct error *err)
{
    size_t length = strcspn(wish->job, "_+");
    AUTO_FREE char *number = strndup(wish->job, length);
    if (!number)
        return error_memory(err);
    wish->separator = wish->job[length];
    if (!text_to_number(number, INT32_MAX, &wish->id) || wish->id == 0 ||
        (wish->separator && !text_to_number(wish->job + length + 1, INT32_MAX, &wish->part)))
        return error_set(err, EINVAL, "'%s' is not a job id such as 42, 42_7, 42+1 or run-1a2b3c4d",
                         wish->job);
    return 0;
}

static bool is_number(const char *text, int64_t wanted)
{
    int64_t number;
    return text_to_number(text, INT32_MAX, &number) && number == wanted;
}

static bool is_component(char *const *row)
{
    int64_t leader;
    return text_to_number(row[HET_ID], INT32_MAX, &leader) && leader > 0;
}

static bool is_running(char *const *row)
{
    return strcmp(row[STATE], "RUNNING") == 0;
}

static bool is_named(char *const *row, const struct wish *wish)
{
    if (wish->separator == '+')
        return is_component(row) && is_number(row[HET_ID], wish->id) &&
               is_number(row[HET_OFFSET], wish->part);
    return wish->separator != '_' || strchr(row[FULL_ID], '_');
}

static int explain_state(char *const *row, const char *job, struct error *err)
{
    const char *state = row[STATE];
    if (strcmp(state, "CONFIGURING") == 0)
        return error_set(err, EAGAIN, "job %s is still being staged, or its nodes started", job);
    if (strcmp(state, "PENDING") == 0 || text_starts_with(state, "REQUEUE"))
        return error_set(err, EAGAIN, "job %s has not started yet", job);
    if (strcmp(state, "SUSPENDED") == 0 || strcmp(state, "STOPPED") == 0)
        return error_set(err, EAGAIN, "job %s is suspended", job);
    return error_set(err, ESRCH, "job %s has ended (%s)", job, state);
}

/* The named rows that are running, and those of them that have a certain node. */
struct choice {
    char *const *row;
    size_t count;
};

static int choose(const struct table *jobs, const struct wish *wish, const char *node,
                  struct choice *choice, struct error *err)
{
    *choice = (struct choice){0};
    for (size_t i = 0; i < jobs->rows; i++) {
        char *const *row = table_row(jobs, i);
        AUTO_STRINGS nodes = {0};
        if (!is_named(row, wish) || !is_running(row))
            continue;
        if (node && hostlist_expand(row[NODES], &nodes, err) < 0)
            return -1;
        if (node && !strings_contain(&nodes, node))
            continue;
        if (choice->count++ == 0 || (is_component(row) && is_number(row[ID], wish->id)))
            choice->row = row;
    }
    return 0;
}

static int require_running(const struct table *jobs, const struct wish *wish, struct error *err)
{
    char *const *idle = NULL;
    for (size_t i = 0; i < jobs->rows; i++) {
        char *const *row = table_row(jobs, i);
        if (!is_named(row, wish))
            continue;
        if (!is_number(row[UID], geteuid()))
            return error_set(err, EPERM, "job %s is another user's; only your own can be entered",
                             wish->job);
        if (is_running(row))
            return 0;
        /* An array has not ended while a task of it waits. */
        if (!idle || strcmp(row[STATE], "PENDING") == 0)
            idle = row;
    }
    return idle ? explain_state(idle, wish->job, err)
                : error_set(err, ENOENT, "Slurm knows no job %s; it soon forgets those that ended",
                            wish->job);
}

static bool is_same_host(const char *a, const char *b)
{
    size_t length = strcspn(a, ".");
    bool both_qualified = a[length] && strchr(b, '.');
    return both_qualified ? strcmp(a, b) == 0
                          : length == strcspn(b, ".") && strncmp(a, b, length) == 0;
}

/* Slurm's name for this machine, which need not be its host name. Leaves *name NULL if it has none.
 */
static int find_this_node(const struct config *config, char **name, struct error *err)
{
    struct host host = host_own();
    AUTO_TABLE nodes = {0};
    if (query_nodes(config, "", &nodes, err) < 0)
        return -1;
    for (size_t i = 0; i < nodes.rows; i++)
        if (is_same_host(host.name, table_row(&nodes, i)[NODE_HOSTNAME]))
            return text_replace(name, table_row(&nodes, i)[NODE_NAME], err);
    return 0;
}

/* Returns the row to enter, and sets *node. */
static char *const *pick(const struct config *config, const struct table *jobs,
                         const struct wish *wish, char **node, struct error *err)
{
    struct choice anywhere;
    struct choice there = {0};
    if (require_running(jobs, wish, err) < 0 || choose(jobs, wish, NULL, &anywhere, err) < 0 ||
        (wish->node ? text_replace(node, wish->node, err) : find_this_node(config, node, err)) <
            0 ||
        (*node && choose(jobs, wish, *node, &there, err) < 0) || !anywhere.row)
        return NULL;
    if (wish->node && !there.row) {
        error_set(err, ENOENT, "job %s is not running on %s%s%s", wish->job, wish->node,
                  anywhere.count == 1 ? "; it has " : "",
                  anywhere.count == 1 ? anywhere.row[NODES] : "");
        return NULL;
    }
    const struct choice *best = there.row ? &there : &anywhere;
    if (best->count > 1 && !is_component(best->row)) {
        error_set(err, ENOTUNIQ, "job %s is an array with %zu running tasks; name one, such as %s",
                  wish->job, anywhere.count, best->row[FULL_ID]);
        return NULL;
    }
    if (there.row)
        return there.row;
    AUTO_STRINGS nodes = {0};
    if (hostlist_expand(best->row[NODES], &nodes, err) < 0)
        return NULL;
    bool has_script = strings_contain(&nodes, best->row[BATCH_HOST]) || nodes.count == 0;
    return text_replace(node, has_script ? best->row[BATCH_HOST] : nodes.items[0], err) < 0
               ? NULL
               : best->row;
}

/* From "gpu:a100:2(IDX:0,3),nic(CNT:1)" to "gpu:a100:2,nic:1". */
static int add_gres(const char *held, struct strings *words, struct error *err)
{
    AUTO_BUFFER option = {0};
    while (*held) {
        size_t length = strcspn(held, "(");
        buffer_add(&option, held, length);
        held += length;
        length = strcspn(held, ")");
        if (text_starts_with(held, "(CNT:"))
            buffer_add(&option, held + strlen("(CNT"), length - strlen("(CNT"));
        held += length + (held[length] != '\0');
    }
    return buffer_check(&option, err) < 0
               ? -1
               : strings_addf(words, err, "--gres=%s", option.length ? option.data : "none");
}

/* A step inherits --gpus=8 from its job, which one node of two cannot give, and --gpus-per-task,
 * which would hide the other tasks' devices. So it asks for what the job holds on the node. */
static int add_devices(const struct config *config, char *const *row, const char *node,
                       struct strings *words, struct error *err)
{
    if (!strstr(row[PER_JOB], "gpu") && !strstr(row[PER_TASK], "gpu"))
        return 0;
    AUTO_BUFFER text = {0};
    AUTO_FREE char *scontrol = query_program(config, "scontrol", err);
    const char *argv[] = {scontrol, "--details", "show", "job", row[ID], NULL};
    if (!scontrol || process_run(argv, SCONTROL_TIMEOUT_MS, &text, &text, err) < 0)
        return -1;
    bool is_ours = false;
    for (char *rest = text.data; rest;) {
        char *line = strsep(&rest, "\n");
        line += strspn(line, " ");
        const char *first = strsep(&line, " ");
        const char *gres = line ? strstr(line, " GRES=") : NULL;
        AUTO_STRINGS nodes = {0};
        if (text_starts_with(first, "JobId="))
            is_ours = strcmp(first + strlen("JobId="), row[ID]) == 0;
        if (is_ours && gres && text_starts_with(first, "Nodes=") &&
            hostlist_expand(first + strlen("Nodes="), &nodes, err) == 0 &&
            strings_contain(&nodes, node))
            return add_gres(gres + strlen(" GRES="), words, err);
    }
    return 0;
}

static int add_options(char *const *row, const char *node, bool has_terminal, struct strings *words,
                       struct error *err)
{
    const char *const always[] = {"--overlap",  "--nodes=1",    "--ntasks=1",      "--mem=0",
                                  "--mpi=none", "--export=ALL", "--job-name=enter"};
    for (size_t i = 0; i < COUNT_OF(always); i++)
        if (strings_add(words, always[i], err) < 0)
            return -1;
    /* srun finds a component only by way of its leader. */
    if (strings_addf(words, err, "--jobid=%s", row[is_component(row) ? HET_ID : ID]) < 0 ||
        (is_component(row) && strings_addf(words, err, "--het-group=%s", row[HET_OFFSET]) < 0) ||
        strings_addf(words, err, "--nodelist=%s", node) < 0)
        return -1;
    if (has_terminal)
        return strings_add(words, "--pty", err);
    /* Else Slurm holds output back until a line is complete, and ignores a first interrupt. */
    return strings_add(words, "--unbuffered", err) < 0
               ? -1
               : strings_add(words, "--disable-status", err);
}

int step_plan(const struct config *config, const char *job, const char *node, bool has_terminal,
              struct strings *words, struct error *err)
{
    struct wish wish = {.job = job, .node = node};
    AUTO_TABLE jobs = {0};
    AUTO_FREE char *chosen = NULL;
    if (parse_job(&wish, err) < 0)
        return -1;
    AUTO_FREE char *filter = wish.separator == '_'
                                 ? text_format(err, "--jobs=%s", job)
                                 : text_format(err, "--jobs=%lld", (long long)wish.id);
    if (!filter || query_jobs(config, filter, columns, &jobs, err) < 0)
        return error_wrap(err, "cannot ask Slurm about job %s", job);
    char *const *row = pick(config, &jobs, &wish, &chosen, err);
    AUTO_FREE char *srun = row ? query_program(config, "srun", err) : NULL;
    if (!srun || strings_add(words, srun, err) < 0 ||
        add_devices(config, row, chosen, words, err) < 0)
        return -1;
    return add_options(row, chosen, has_terminal, words, err);
}

static bool is_for_srun(const char *variable)
{
    const char *const kept[] = {"SLURM_CONF", "SLURM_JWT=", "SLURM_SACK_", "SLURM_TIME_FORMAT="};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (text_starts_with(variable, kept[i]))
            return false;
    return text_starts_with(variable, "SLURM_") || text_starts_with(variable, "SRUN_") ||
           text_starts_with(variable, "_SLURM_SPANK_");
}

int step_environment(struct strings *variables, struct error *err)
{
    for (char **variable = environ; *variable; variable++)
        if (!is_for_srun(*variable) && strings_add(variables, *variable, err) < 0)
            return -1;
    return 0;
}
