#include "gpu/census.h"

#include <dirent.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define STEP_TITLE "slurmstepd: ["

enum { FILE_BYTES = 4 << 20, LOOKS = 2, MOST_GENERATIONS = 256, MOST_GPUS = 1024 };

struct process {
    pid_t pid;
    ino_t inode; /* tells it from an earlier one with its id */
    int looks;
    pid_t parent;
    int64_t uid;
    bool is_stepd;
    uint64_t cgroup;   /* a hash of its step's, or 0 */
    pid_t step;        /* its slurmstepd, or 0 */
    struct step *head; /* owned; only a slurmstepd has one */
};

struct step {
    struct presence presence;
    bool has_task;
    int64_t read_before, written_before; /* sums over its processes */
    int64_t read_now, written_now;
};

static size_t count_of(const struct buffer *processes)
{
    return processes->length / sizeof(struct process);
}

static struct process *at(const struct buffer *processes, size_t i)
{
    return (struct process *)(void *)processes->data + i;
}

static int compare_pids(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

static struct process *find(const struct buffer *processes, pid_t pid)
{
    return !processes->data || pid == 0
               ? NULL
               : bsearch(&(struct process){.pid = pid}, processes->data, count_of(processes),
                         sizeof(struct process), compare_pids);
}

static void processes_free(struct buffer *processes)
{
    for (size_t i = 0; i < count_of(processes); i++)
        free(at(processes, i)->head);
    buffer_free(processes);
}

void census_free(struct census *census)
{
    processes_free(&census->processes);
    buffer_free(&census->jobs);
}

/* A process may go at any moment, and then has an empty text. */
static const char *read_part(int proc, pid_t pid, const char *name, struct buffer *text)
{
    char path[48];
    struct error ignored;
    snprintf(path, sizeof(path), "%d/%s", pid, name);
    buffer_truncate(text, 0);
    file_read(proc, path, FILE_BYTES, text, &ignored);
    return buffer_text(text);
}

static int64_t number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

static uint64_t hash_step_cgroup(const char *text)
{
    const char *step = strstr(text, "/step_");
    if (!step)
        return 0;
    const char *line = memrchr(text, '\n', (size_t)(step - text));
    line = line ? line + 1 : text;
    return XXH3_64bits(line, (size_t)(step - line) + 1 + strcspn(step + 1, "/\n"));
}

static void look_at(int proc, struct process *process)
{
    AUTO_BUFFER text = {0};
    const char *status = read_part(proc, process->pid, "status", &text);
    process->parent = (pid_t)number_after(status, "\nPPid:");
    process->uid = number_after(status, "\nUid:");
    process->is_stepd = process->uid == 0 && text_starts_with(status, "Name:\tslurmstepd\n");
    bool is_slurmd = process->uid == 0 && text_starts_with(status, "Name:\tslurmd\n");
    process->cgroup = hash_step_cgroup(read_part(proc, process->pid, "cgroup", &text));
    /* slurmd's child may take a while to become a slurmstepd, and that to set its title. */
    process->looks += !process->is_stepd && !is_slurmd;
}

static int list_processes(struct census *census, DIR *proc, struct error *err)
{
    __attribute__((cleanup(processes_free))) struct buffer before = census->processes;
    census->processes = (struct buffer){0};
    for (const struct dirent *entry; (entry = readdir(proc));) {
        int64_t pid;
        if (!text_to_number(entry->d_name, INT32_MAX, &pid))
            continue;
        struct process process = {(pid_t)pid, .inode = entry->d_ino};
        struct process *known = find(&before, process.pid);
        /* The kernel may also give a process a new inode, and a step must keep its sums. */
        if (known && (known->inode == process.inode || known->step))
            process = *known;
        if (!process.step && process.looks < LOOKS)
            look_at(dirfd(proc), &process);
        buffer_add(&census->processes, &process, sizeof(process));
        if (known && process.head && !census->processes.failed)
            known->head = NULL;
    }
    if (census->processes.data)
        qsort(census->processes.data, count_of(&census->processes), sizeof(struct process),
              compare_pids);
    return buffer_check(&census->processes, err);
}

/* Containers that are nodes of their own may show in one process table. */
static bool is_on_this_host(int proc, pid_t pid)
{
    char path[48];
    struct stat own, other;
    snprintf(path, sizeof(path), "%d/ns/uts", pid);
    return fstatat(proc, "self/ns/uts", &own, 0) < 0 || fstatat(proc, path, &other, 0) < 0 ||
           own.st_ino == other.st_ino;
}

static void begin_step(int proc, struct process *process)
{
    AUTO_BUFFER text = {0};
    const char *title = read_part(proc, process->pid, "cmdline", &text);
    int64_t job = text_starts_with(title, STEP_TITLE) ? number_after(title, STEP_TITLE) : 0;
    if (job <= 0 || !is_on_this_host(proc, process->pid) ||
        !(process->head = calloc(1, sizeof(*process->head))))
        return;
    process->head->presence.job = job;
    process->step = process->pid;
}

static pid_t step_by_descent(const struct buffer *processes, int proc, struct process *process,
                             int generations)
{
    if (process->step || generations == MOST_GENERATIONS)
        return process->step;
    struct process *parent = find(processes, process->parent);
    if (parent)
        process->step = step_by_descent(processes, proc, parent, generations + 1);
    if (!process->step && process->is_stepd)
        begin_step(proc, process);
    return process->step;
}

static pid_t step_by_cgroup(const struct buffer *processes, uint64_t cgroup)
{
    for (size_t i = 0; i < count_of(processes); i++)
        if (at(processes, i)->step && at(processes, i)->cgroup == cgroup)
            return at(processes, i)->step;
    return 0;
}

static const char *variable(const struct buffer *environment, const char *prefix)
{
    for (size_t i = 0; i < environment->length; i += strlen(environment->data + i) + 1)
        if (text_starts_with(environment->data + i, prefix))
            return environment->data + i + strlen(prefix);
    return "";
}

/* Until it has been executed, a task has its slurmstepd's environment. */
static void learn_from_task(int proc, const struct process *task, struct step *step)
{
    AUTO_BUFFER text = {0};
    struct presence *presence = &step->presence;
    read_part(proc, task->pid, "environ", &text);
    if (!*variable(&text, "SLURM_JOB_ID="))
        return;
    text_to_number(variable(&text, "SLURM_RESTART_COUNT="), INT32_MAX, &presence->restarts);
    text_to_number(variable(&text, "SLURM_GPUS_ON_NODE="), MOST_GPUS, &presence->gpus);
    snprintf(presence->name, sizeof(presence->name), "%s", variable(&text, "SLURM_JOB_NAME="));
    presence->uid = number_after(read_part(proc, task->pid, "status", &text), "\nUid:");
    step->has_task = true;
}

/* A process's counts pass to its parent when it ends. Lustre's reads show only in `rchar`, and
 * mapped files only in `read_bytes`. */
static void count_traffic(int proc, const struct process *process, struct step *step)
{
    AUTO_BUFFER text = {0};
    const char *counts = read_part(proc, process->pid, "io", &text);
    step->read_now += MAX(number_after(counts, "rchar:"), number_after(counts, "\nread_bytes:"));
    step->written_now += number_after(counts, "\nwchar:");
}

static struct step *step_of(const struct buffer *processes, const struct process *process)
{
    const struct process *stepd = process ? find(processes, process->step) : NULL;
    return stepd ? stepd->head : NULL;
}

static void add_step(struct census *census, struct step *step)
{
    struct presence own = step->presence;
    /* What a step did before the first census was not done since. */
    own.read_bytes = census->was_taken ? MAX(step->read_now - step->read_before, 0) : 0;
    own.written_bytes = census->was_taken ? MAX(step->written_now - step->written_before, 0) : 0;
    *step = (struct step){step->presence, step->has_task, step->read_now, step->written_now, 0, 0};
    if (!step->has_task)
        return;
    struct presence *jobs = (void *)census->jobs.data;
    for (size_t i = 0; i < census->jobs.length / sizeof(own); i++) {
        if (jobs[i].job != own.job)
            continue;
        jobs[i].gpus = MAX(jobs[i].gpus, own.gpus);
        jobs[i].read_bytes += own.read_bytes;
        jobs[i].written_bytes += own.written_bytes;
        return;
    }
    buffer_add(&census->jobs, &own, sizeof(own));
}

static void sort_into_jobs(struct census *census, int proc)
{
    const struct buffer *processes = &census->processes;
    for (size_t i = 0; i < count_of(processes); i++)
        step_by_descent(processes, proc, at(processes, i), 0);
    for (size_t i = 0; i < count_of(processes); i++) {
        struct process *process = at(processes, i);
        if (!process->step && process->cgroup && process->looks < LOOKS)
            process->step = step_by_cgroup(processes, process->cgroup);
        struct step *step = step_of(processes, process);
        if (step)
            count_traffic(proc, process, step);
        if (step && !step->has_task && process->parent == process->step)
            learn_from_task(proc, process, step);
    }
    buffer_truncate(&census->jobs, 0);
    for (size_t i = 0; i < count_of(processes); i++)
        if (at(processes, i)->head)
            add_step(census, at(processes, i)->head);
}

int census_take(struct census *census, const char *proc, struct error *err)
{
    DIR *dir = opendir(proc);
    if (!dir)
        return error_sys(err, "%s", proc);
    int result = list_processes(census, dir, err);
    if (result == 0)
        sort_into_jobs(census, dirfd(dir));
    closedir(dir);
    census->was_taken = true;
    return result < 0 ? -1 : buffer_check(&census->jobs, err);
}

int64_t census_job_of(const struct census *census, pid_t pid)
{
    const struct step *step = step_of(&census->processes, find(&census->processes, pid));
    return step ? step->presence.job : 0;
}
