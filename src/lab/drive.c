#include "lab/drive.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/process.h"
#include "lab/script.h"

struct errand *errands_add(struct errands *errands, const struct drive *drive,
                           const struct node *node)
{
    errands->items[errands->count] = (struct errand){.drive = drive, .node = node};
    return &errands->items[errands->count++];
}

static int run_on_host(const struct errand *errand, struct error *err)
{
    const struct drive *drive = errand->drive;
    const struct spec *spec = drive->plan->shop.spec;
    const struct place *place = &drive->cluster->place;
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *programs = path_parent(self ?: "/", err);
    AUTO_STRINGS environment = {0};
    if (!programs || script_environment(spec, NULL, &environment, err) < 0 ||
        strings_addf(&environment, err, "MILLRACE_LAB=%s", place->path) < 0 ||
        strings_addf(&environment, err, "LAB_RESULT=%s", drive->result_path ?: place->path) < 0 ||
        strings_addf(&environment, err, "PATH=%s:%s", programs, getenv("PATH") ?: "/usr/bin") < 0)
        return -1;
    for (size_t i = 0; i < environment.count; i++)
        putenv(environment.items[i]);
    if (chdir(spec->dir) < 0)
        return error_sys(err, "cannot enter %s", spec->dir);
    pid_t pid = process_start(WORDS("sh", "-ec", errand->script.data),
                              (int[]){-1, STDOUT_FILENO, STDERR_FILENO}, false, err);
    return pid < 0 ? -1 : process_wait(pid);
}

static int run_script(const void *context, struct error *err)
{
    const struct errand *errand = context;
    if (buffer_check(&errand->script, err) < 0)
        return -1;
    if (!errand->node)
        return run_on_host(errand, err);
    return cluster_script(errand->drive->cluster, errand->node->name, errand->script.data, err);
}

static int run_action(const void *context, struct error *err)
{
    const struct errand *errand = context;
    return cluster_act(errand->drive->cluster, errand->node->name, errand->action, err);
}

/* The stack trace follows the first sign, and slowly on a busy host. */
static void await_quiet_console(const struct cluster *cluster, const char *node)
{
    enum { MOST_SECONDS = 10 };
    char name[128];
    struct stat before = {0}, after = {0};
    snprintf(name, sizeof(name), "%s.console", node);
    for (int second = 0; second < MOST_SECONDS; second++) {
        fstatat(cluster->place.dir, name, &before, 0);
        clock_sleep_ms(1000);
        if (fstatat(cluster->place.dir, name, &after, 0) < 0 || after.st_size == before.st_size)
            return;
    }
}

static int check_nodes(void *context, struct error *err)
{
    struct drive *drive = context;
    const struct spec *spec = drive->plan->shop.spec;
    const struct cluster *cluster = drive->cluster;
    struct error fault;
    for (size_t i = 0; cluster->backend->check && i < spec->node_count; i++) {
        if (cluster->backend->check(&cluster->place, spec->nodes[i].name, &fault) == 0)
            continue;
        drive->suspect = spec->nodes[i].name;
        *err = fault;
        await_quiet_console(cluster, drive->suspect);
        return -1;
    }
    return 0;
}

static void show_blocked_tasks(struct drive *drive, const struct node *node)
{
    struct error ignored;
    struct errand errand = {.drive = drive, .node = node};
    buffer_add_text(&errand.script, "echo 8 >/proc/sys/kernel/printk; echo w >/proc/sysrq-trigger");
    struct batch batch = {
        .jobs = &(struct job){node->name, run_script, &errand}, .count = 1, .timeout_ms = 5000};
    batch_run(&batch, drive->journal, &ignored);
    buffer_free(&errand.script);
}

int errands_run(struct errands *errands, struct drive *drive, struct error *err)
{
    struct job jobs[LIMIT_LAB_NODES];
    struct batch batch = {
        .jobs = jobs, .timeout_ms = errands->timeout_ms, .check = check_nodes, .context = drive};
    for (size_t i = 0; i < errands->count; i++) {
        const struct errand *errand = &errands->items[i];
        if (errands->run || errand->script.length || errand->script.failed)
            jobs[batch.count++] = (struct job){errand->node ? errand->node->name : "host",
                                               errands->run ?: run_script, errand};
    }
    int result = batch_run(&batch, drive->journal, err);
    for (size_t i = 0; i < errands->count; i++) {
        const struct node *node = errands->items[i].node;
        buffer_free(&errands->items[i].script);
        if (result == 0 || err->code != ETIMEDOUT || !node || node->name != batch.culprit)
            continue;
        drive->suspect = node->name;
        if (drive->cluster->backend->boots)
            show_blocked_tasks(drive, node);
    }
    errands->count = 0;
    drive->status = batch.status;
    memcpy(drive->tail, batch.tail, sizeof(drive->tail));
    return result < 0 ? batch_explain(&batch, drive->journal, err) : 0;
}

int drive_step(struct drive *drive, const struct step *step, struct error *err)
{
    const struct spec *spec = drive->plan->shop.spec;
    struct errands errands = {.run = step->action == ACTION_RUN ? NULL : run_action,
                              .timeout_ms = step->timeout_ms};
    if (strcmp(step->target, "host") == 0)
        errands_add(&errands, drive, NULL);
    for (size_t i = 0; i < spec->node_count; i++)
        if (node_is_in(&spec->nodes[i], step->target))
            errands_add(&errands, drive, &spec->nodes[i])->action = step->action;
    for (size_t i = 0; i < errands.count; i++)
        script_add_commands(&errands.items[i].script, step->script);
    return errands_run(&errands, drive, err);
}
