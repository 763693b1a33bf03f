#include "cmd/jobs_print.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"
#include "cmd/cli.h"
#include "slurm/job_ticket.h"

enum { BAR_WIDTH = 32 };

static int64_t total(const json_t *job, const char *figure)
{
    int64_t sum = 0;
    size_t i;
    size_t j;
    json_t *node;
    json_t *path;
    json_array_foreach (json_object_get(job, "nodes"), i, node)
        json_array_foreach (json_object_get(node, "paths"), j, path)
            sum += json_int_at(path, figure);
    return sum;
}

static size_t print_problems(const json_t *node, bool counts_only)
{
    const json_t *warnings = json_object_get(node, "warnings");
    const char *const errors[] = {"failure", "error"};
    size_t count = json_array_size(warnings);
    for (size_t i = 0; !counts_only && i < count; i++)
        cli_print_bytes("    warning: ", json_array_get(warnings, i), "\n");
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        const json_t *text = json_object_get(node, errors[i]);
        count += json_is_string(text);
        if (json_is_string(text) && !counts_only)
            cli_print_bytes("    error: ", text, "\n");
    }
    return count;
}

static const char *const tickets[] = {"recall", "archive"};

static bool is_recalling(const json_t *job)
{
    const json_t *recall = json_object_get(job, "recall");
    return recall && strcmp(json_text_at(job, "state"), "pending") == 0 &&
           strcmp(json_text_at(recall, "state"), "done") != 0;
}

static void print_ticket(const json_t *job, const char *name)
{
    AUTO_BUFFER text = {0};
    const json_t *progress = json_object_get(job, name);
    if (!progress)
        return;
    job_ticket_describe(progress, &text);
    printf("  %s: %s\n", name, buffer_text(&text));
    print_problems(progress, false);
}

static void print_row(const json_t *job)
{
    const json_t *nodes = json_object_get(job, "nodes");
    size_t problems = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        problems += print_problems(json_array_get(nodes, i), true);
    for (size_t i = 0; i < COUNT_OF(tickets); i++)
        problems += print_problems(json_object_get(job, tickets[i]), true);
    printf("%-12s %-10s %-17s %5zu %10s %10s %8zu  %s\n", json_text_at(job, "id"),
           json_text_at(job, "user"), json_text_at(job, "state"), json_array_size(nodes),
           units_size(total(job, "copied_bytes")).text,
           units_size(total(job, "written_bytes")).text, problems,
           units_moment(json_int_at(job, "created_at")).text);
    if (is_recalling(job))
        print_ticket(job, "recall");
}

void jobs_print_table(const json_t *jobs)
{
    printf("%-12s %-10s %-17s %5s %10s %10s %8s  %s\n", "JOB", "USER", "STATE", "NODES", "COPIED",
           "WRITTEN", "PROBLEMS", "SINCE");
    for (size_t i = 0; i < json_array_size(jobs); i++)
        print_row(json_array_get(jobs, i));
}

static void print_path(const json_t *path)
{
    printf("    %-3s ", json_text_at(path, "mode"));
    cli_print_bytes("", json_object_get(path, "path"), "");
    const char *placement = json_text_at(path, "placement");
    if (strcmp(placement, "local") != 0) {
        puts(strcmp(placement, "shared") == 0 ? ": on the shared file system" : "");
        return;
    }
    printf(": %lld file%s (%s), copied %lld (%s) in %s", (long long)json_int_at(path, "files"),
           cli_plural(json_int_at(path, "files")), units_size(json_int_at(path, "bytes")).text,
           (long long)json_int_at(path, "copied_files"),
           units_size(json_int_at(path, "copied_bytes")).text,
           units_duration(json_int_at(path, "stage_ms")).text);
    if (json_is_true(json_object_get(path, "attached")))
        fputs(", to PCC", stdout);
    if (json_int_at(path, "peer_files") > 0)
        printf(", %lld of them from other nodes", (long long)json_int_at(path, "peer_files"));
    if (json_is_true(json_object_get(path, "written_back")))
        printf("; wrote back %lld (%s), removed %lld, conflicts %lld",
               (long long)json_int_at(path, "written_files"),
               units_size(json_int_at(path, "written_bytes")).text,
               (long long)json_int_at(path, "deleted_files"),
               (long long)json_int_at(path, "conflicts"));
    putchar('\n');
}

static void print_paths(const json_t *holder)
{
    const json_t *paths = json_object_get(holder, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++)
        print_path(json_array_get(paths, i));
}

static void print_prefetch(const json_t *prefetch)
{
    const json_t *nodes = json_object_get(prefetch, "nodes");
    if (json_int_at(prefetch, "start_at") > 0)
        printf("  planned to start at %s\n", units_moment(json_int_at(prefetch, "start_at")).text);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        cli_print_bytes("  prefetch to ", json_object_get(json_array_get(nodes, i), "name"), ": ");
        puts(json_text_at(json_array_get(nodes, i), "state"));
    }
}

static int64_t end_of(const json_t *phase, int64_t now)
{
    int64_t ended_at = json_int_at(phase, "ended_at");
    return MAX(ended_at ? ended_at : now, json_int_at(phase, "began_at"));
}

static void print_timeline(const json_t *timeline)
{
    int64_t now = clock_wall_ms(), first = INT64_MAX, last = 0;
    size_t i;
    const json_t *phase;
    json_array_foreach (timeline, i, phase) {
        first = MIN(first, json_int_at(phase, "began_at"));
        last = MAX(last, end_of(phase, now));
    }
    json_array_foreach (timeline, i, phase) {
        int64_t began = json_int_at(phase, "began_at"), ended = end_of(phase, now);
        int64_t from = (began - first) * BAR_WIDTH / (last - first + 1);
        int64_t to = (ended - first) * BAR_WIDTH / (last - first + 1);
        printf("  %-10s  %s  |", json_text_at(phase, "phase"), units_moment(began).text);
        for (int64_t at = 0; at < BAR_WIDTH; at++)
            putchar(at >= from && at <= to ? '#' : ' ');
        printf("|  %s%s\n", units_duration(ended - began).text,
               json_int_at(phase, "ended_at") ? "" : " so far");
    }
}

static void print_hits(const json_t *cache)
{
    if (json_int_at(cache, "files") > 0)
        printf("  cache hits: %lld of %lld files, %s of %s\n",
               (long long)json_int_at(cache, "hit_files"), (long long)json_int_at(cache, "files"),
               units_size(json_int_at(cache, "hit_bytes")).text,
               units_size(json_int_at(cache, "bytes")).text);
}

static double seconds_at(const json_t *gpu, const char *key)
{
    return (double)json_int_at(gpu, key) / 1000;
}

static void print_gpus(const json_t *gpu)
{
    int64_t count = json_int_at(gpu, "gpus");
    double held = seconds_at(gpu, "gpu_ms"), known = held - seconds_at(gpu, "unknown_ms");
    printf("  %lld GPU%s: %.1f GPU-seconds waiting for staging\n", (long long)count,
           cli_plural(count), seconds_at(gpu, "wait_ms"));
    if (held <= 0)
        return;
    printf("  estimates, from samples of %.1f GPU-seconds:\n", held);
    if (known > 0)
        printf("    busy %.0f%%; idle during I/O for %.1f GPU-seconds\n",
               100 * seconds_at(gpu, "busy_ms") / known, seconds_at(gpu, "idle_io_ms"));
    if (known < held)
        printf("    for %.1f GPU-seconds the driver did not say how busy\n", held - known);
    printf("    read %s, wrote %s; at most %s of GPU memory on a node; %.1f Wh\n",
           units_size(json_int_at(gpu, "read_bytes")).text,
           units_size(json_int_at(gpu, "written_bytes")).text,
           units_size(json_int_at(gpu, "peak_memory")).text,
           (double)json_int_at(gpu, "millijoules") / 3.6e6);
}

void jobs_print_detail(const json_t *job)
{
    const json_t *nodes = json_object_get(job, "nodes");
    const char *purpose = json_text_at(json_array_get(nodes, 0), "purpose");
    if (*purpose && strcmp(purpose, "run") != 0)
        printf("%s for ", purpose);
    printf("job %s of %s, run %lld: %s\n", json_text_at(job, "id"), json_text_at(job, "user"),
           (long long)json_int_at(job, "restarts") + 1, json_text_at(job, "state"));
    if (json_array_size(nodes) == 0)
        print_paths(job);
    for (size_t i = 0; i < COUNT_OF(tickets); i++)
        print_ticket(job, tickets[i]);
    print_prefetch(json_object_get(job, "prefetch"));
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        cli_print_bytes("  on ", json_object_get(node, "name"), ": ");
        puts(json_text_at(node, "state"));
        print_paths(node);
        print_problems(node, false);
    }
    print_timeline(json_object_get(job, "timeline"));
    print_hits(json_object_get(job, "cache"));
    if (json_object_get(job, "gpu"))
        print_gpus(json_object_get(job, "gpu"));
}
