#include "lab/trial.h"

#include <string.h>
#include <sys/sendfile.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "base/token.h"

enum { CONSOLE_SHOWN = 6000 };

const char *const trial_outcome_names[] = {"passed", "failed", "error"};

struct trial {
    const struct spec *spec;
    const struct trial_options *options;
    const struct result *result; /* or NULL */
    struct verdict *verdict;
    struct journal journal;
    struct drive drive;
};

void verdict_free(struct verdict *verdict)
{
    buffer_free(&verdict->console);
    free(verdict->kept);
    json_decref(verdict->cases);
}

static void trial_end(struct trial *trial)
{
    if (trial->drive.cluster)
        cluster_close(trial->drive.cluster);
    if (trial->drive.plan)
        plan_close(trial->drive.plan);
    close_fd(&trial->journal.log);
    json_decref(trial->journal.timings);
}

#define AUTO_TRIAL __attribute__((cleanup(trial_end))) struct trial

static void trial_begin(struct trial *trial)
{
    const struct trial_options *options = trial->options;
    trial->journal = (struct journal){-1, json_object(), options->progress,
                                      options->is_verbose ? options->echo : NULL};
    trial->drive = (struct drive){.journal = &trial->journal,
                                  .accelerator = options->accelerator,
                                  .avoids_snapshot = options->avoids_snapshot,
                                  .result_path = trial->result ? trial->result->path : NULL};
}

static int open_log(struct trial *trial, const char *name, struct error *err)
{
    close_fd(&trial->journal.log);
    if (trial->result && (trial->journal.log = io_create(trial->result->dir, name, 0644)) < 0)
        return error_sys(err, "cannot write %s/%s", trial->result->path, name);
    return 0;
}

static int bring_up(struct trial *trial, const char *name, struct error *err)
{
    struct drive *drive = &trial->drive;
    if (open_log(trial, "build.log", err) < 0 ||
        !(drive->cluster = cluster_create(name, trial->spec, err)) ||
        !(drive->plan = plan_survey(trial->spec, trial->options->cache, &trial->journal, err)) ||
        (trial->options->like && plan_check_sources(drive->plan, trial->options->like, err) < 0) ||
        plan_build(drive->plan, !trial->options->without_patches, err) < 0 ||
        open_log(trial, "setup.log", err) < 0)
        return -1;
    return drive_up(drive, err);
}

static int open_console(const struct trial *trial, const char *node, char name[static 64])
{
    snprintf(name, 64, "%s.console", node);
    return openat(trial->drive.cluster->place.dir, name, O_RDONLY | O_CLOEXEC);
}

static void conclude(struct trial *trial, enum outcome outcome, const struct error *why)
{
    struct verdict *verdict = trial->verdict;
    char name[64];
    verdict->outcome = outcome;
    verdict->status = verdict->outcome == OUTCOME_ERROR ? STATUS_ERROR
                                                        : trial->drive.status ?: STATUS_CRASHED;
    verdict->why = *why;
    AUTO_FD int fd = trial->drive.suspect ? open_console(trial, trial->drive.suspect, name) : -1;
    if (fd < 0)
        return;
    char text[CONSOLE_SHOWN];
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t got =
        io_read_at(fd, text, sizeof(text), size > CONSOLE_SHOWN ? size - CONSOLE_SHOWN : 0);
    bool is_shown = size <= CONSOLE_SHOWN;
    buffer_printf(&verdict->console, "the console of %s:\n", trial->drive.suspect);
    for (ssize_t i = 0; i < got; is_shown |= text[i++] == '\n')
        if (is_shown && text[i] && text[i] != '\r')
            buffer_add(&verdict->console, &text[i], 1);
}

static void add_case(const struct trial *trial, const char *name, int64_t start, bool was_run)
{
    const struct verdict *verdict = trial->verdict;
    json_t *row = json_pack("{s:o, s:f, s:s}", "name", json_bytes(name), "seconds",
                            (double)(clock_steady_ms() - start) / 1000, "outcome",
                            was_run ? trial_outcome_names[verdict->outcome] : "skipped");
    if (was_run && verdict->outcome != OUTCOME_PASSED) {
        json_object_set_new(row, "message", json_bytes(verdict->why.text));
        json_object_set_new(row, "detail", json_bytes(verdict->console.data ?: trial->drive.tail));
    }
    json_array_append_new(verdict->cases, row);
}

/* Whether a step failed by a command, a node or a timeout, and not by a fault of the lab. */
static bool is_verdict(const struct drive *drive, const struct error *why)
{
    return drive->status || why->code == ETIMEDOUT || why->code == EHOSTDOWN || why->code == ESRCH;
}

static void run_steps(struct trial *trial)
{
    const struct spec *spec = trial->spec;
    for (const struct step *step = spec->steps; step < spec->steps + spec->step_count; step++) {
        struct error err;
        int64_t start = clock_steady_ms();
        bool is_run = trial->verdict->outcome == OUTCOME_PASSED;
        if (is_run) {
            report(trial->options->progress, "%s", step->name);
            dprintf(trial->journal.log, "== %s\n", step->name);
            if (drive_step(&trial->drive, step, &err) < 0) {
                error_prefix(&err, "%s", step->name);
                conclude(trial, is_verdict(&trial->drive, &err) ? OUTCOME_FAILED : OUTCOME_ERROR,
                         &err);
            }
            journal_time(&trial->journal, "test", start);
        }
        add_case(trial, step->name, start, is_run);
    }
}

static int copy_consoles(const struct trial *trial, struct error *err)
{
    for (size_t i = 0; trial->drive.cluster && i < trial->spec->node_count; i++) {
        char name[64];
        AUTO_FD int from = open_console(trial, trial->spec->nodes[i].name, name);
        if (from < 0)
            continue;
        AUTO_FD int to = io_create(trial->result->dir, name, 0644);
        if (to < 0 || sendfile(to, from, NULL, 1 << 30) < 0)
            return error_sys(err, "cannot write %s/%s", trial->result->path, name);
    }
    return 0;
}

static int leave_or_end(struct trial *trial, bool stays, struct error *err)
{
    struct cluster *cluster = trial->drive.cluster;
    if (!stays)
        return cluster ? cluster_down(cluster, err) : 0;
    if (text_replace(&trial->verdict->kept, cluster->place.path, err) < 0)
        return -1;
    return cluster_let_stay(cluster, trial->drive.plan->shop.cache, err);
}

static int write_result(const struct trial *trial, struct error *err)
{
    const struct verdict *verdict = trial->verdict;
    const struct plan *plan = trial->drive.plan;
    json_auto_t *manifest = json_pack(
        "{s:s, s:i, s:o, s:b, s:b, s:s?, s:s?}", "outcome", trial_outcome_names[verdict->outcome],
        "status", verdict->status, "message", json_bytes(verdict->why.text), "patched",
        !trial->options->without_patches, "from_snapshot", trial->drive.has_resumed, "accelerator",
        plan ? plan->image.accelerator : NULL, "kernel", plan ? plan->kernel_version.data : NULL);
    if (result_write_junit(trial->result, trial->spec->name, verdict->cases, err) < 0 ||
        result_write_json(trial->result, "timings.json", trial->journal.timings, err) < 0)
        return -1;
    return result_write_manifest(trial->result, trial->spec, plan, manifest, err);
}

/* The first thing that went wrong is the one to report. */
static void add_error(struct trial *trial, const struct error *err)
{
    if (trial->verdict->outcome == OUTCOME_PASSED)
        conclude(trial, OUTCOME_ERROR, err);
    else
        report(trial->options->progress, "%s", err->text);
}

void trial_run(const struct spec *spec, const struct trial_options *options,
               const struct result *result, struct verdict *verdict)
{
    AUTO_TRIAL trial = {.spec = spec, .options = options, .result = result, .verdict = verdict};
    struct error err;
    int64_t start = clock_steady_ms();
    trial_begin(&trial);
    verdict->cases = json_array();
    AUTO_FREE char *name = text_format(&err, "%.64s-%.8s", spec->name, token_random().text);
    if (!name || bring_up(&trial, name, &err) < 0 || open_log(&trial, "test.log", &err) < 0) {
        conclude(&trial, OUTCOME_ERROR, &err);
        add_case(&trial, "set-up", start, true);
    } else {
        journal_time(&trial.journal, "until_test", start);
    }
    trial.journal.echo = options->echo;
    run_steps(&trial);
    if (copy_consoles(&trial, &err) < 0)
        add_error(&trial, &err);
    if (leave_or_end(&trial, options->keeps && verdict->outcome == OUTCOME_FAILED, &err) < 0)
        add_error(&trial, &err);
    journal_time(&trial.journal, "total", start);
    if (write_result(&trial, &err) < 0)
        add_error(&trial, &err);
}

void trial_up(const struct spec *spec, const struct trial_options *options, const char *name,
              struct verdict *verdict)
{
    AUTO_TRIAL trial = {.spec = spec, .options = options, .verdict = verdict};
    struct error err;
    trial_begin(&trial);
    if (bring_up(&trial, name, &err) < 0 || interrupts_check(&err) < 0)
        conclude(&trial, OUTCOME_ERROR, &err);
    if (leave_or_end(&trial, verdict->outcome == OUTCOME_PASSED, &err) < 0)
        add_error(&trial, &err);
}

struct plan *trial_survey(const struct spec *spec, const struct trial_options *options,
                          struct error *err)
{
    AUTO_TRIAL trial = {.options = options};
    trial_begin(&trial);
    struct plan *plan = plan_survey(spec, options->cache, &trial.journal, err);
    if (plan)
        plan->shop.journal = NULL;
    return plan;
}
