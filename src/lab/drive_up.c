#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/host.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "lab/drive.h"
#include "lab/qemu.h"
#include "lab/script.h"

static int start_nodes(const void *context, struct error *err)
{
    const struct drive *drive = ((const struct errand *)context)->drive;
    return drive->plan->backend->up(&drive->cluster->place, drive->plan->shop.spec,
                                    &drive->plan->image, err);
}

static int save_nodes(const void *context, struct error *err)
{
    const struct drive *drive = ((const struct errand *)context)->drive;
    return drive->plan->backend->save(&drive->cluster->place, drive->plan->shop.spec,
                                      &drive->plan->image, err);
}

static int timed(struct drive *drive, const char *name, int (*run)(const void *, struct error *),
                 struct error *err)
{
    int64_t start = clock_steady_ms();
    struct errands errands = {.run = run};
    errands_add(&errands, drive, NULL);
    /* A back end without a keeper could lose track of what it was starting if it were killed. */
    struct batch patient = {
        .jobs = &(struct job){"host", run, errands.items}, .count = 1, .is_patient = true};
    int result = drive->plan->backend->boots ? errands_run(&errands, drive, err)
                                             : batch_run(&patient, drive->journal, err);
    journal_time(drive->journal, name, start);
    return result;
}

static int unpack(const struct errand *errand, int archive, struct error *err)
{
    const struct command tar = {.argv = WORDS("tar", "-x", "--keep-directory-symlink",
                                              "--no-overwrite-dir", "--warning=no-timestamp", "-C",
                                              "/", "-f", "-"),
                                .fds = {archive, STDOUT_FILENO, STDERR_FILENO}};
    return cluster_exec(errand->drive->cluster, errand->node->name, &tar, err);
}

/* See disarm() in recipes/software.bash. */
static int unpack_set_id(const struct errand *errand, const char *tree, struct error *err)
{
    AUTO_FREE char *path = text_format(err, "%s.setid", tree);
    if (!path)
        return -1;
    AUTO_FD int archive = open(path, O_RDONLY | O_CLOEXEC);
    if (archive < 0)
        return errno == ENOENT ? 0 : error_sys(err, "cannot read %s", path);
    return unpack(errand, archive, err);
}

static int unpack_tree(const struct errand *errand, const char *tree, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot make a pipe");
    AUTO_FD int reader = ends[0];
    pid_t pid = process_start(WORDS("tar", "-c", "--owner=0", "--group=0", "-C", tree, "."),
                              (int[]){-1, ends[1], STDERR_FILENO}, false, err);
    close(ends[1]);
    if (pid < 0)
        return -1;
    int status = unpack(errand, reader, err);
    close_fd(&reader);
    int packed = process_wait(pid);
    return status ? status : packed == 128 + SIGPIPE ? 0 : packed;
}

static int unpack_software(const void *context, struct error *err)
{
    const struct errand *errand = context;
    const struct plan *plan = errand->drive->plan;
    int status = 0;
    for (size_t i = 0; status == 0 && i < plan->shop.spec->software_count; i++) {
        const struct software *software = &plan->shop.spec->software[i];
        const char *tree = plan->image.trees[i];
        if (!node_gets(errand->node, software))
            continue;
        status = unpack_tree(errand, tree, err);
        if (status == 0 && path_below(plan->shop.cache->path, tree))
            status = unpack_set_id(errand, tree, err);
    }
    return status;
}

/* The set-up is a series of rounds, each on all nodes at once. Two for each group follow these. */
enum { ROUND_PREPARE, ROUND_START, ROUND_READY, ROUND_GROUPS };

static size_t round_count(const struct spec *spec)
{
    return ROUND_GROUPS + 2 * spec->group_count + 1;
}

static void add_round(struct buffer *out, const struct plan *plan, const struct node *node,
                      size_t round)
{
    static const char *const phases[] = {"prepare", "start", "ready"};
    const struct spec *spec = plan->shop.spec;
    size_t turn = ROUND_GROUPS + 2 * (size_t)(node->group - spec->groups);
    if (round == ROUND_PREPARE)
        script_add_install(out, spec, node, &plan->image);
    if (round < ROUND_GROUPS)
        script_add_roles(out, node->group, phases[round]);
    else if (round == turn || round == turn + 1)
        script_add_commands(out, round == turn ? node->group->setup : node->group->boot);
    /* A node that is killed later must not lose its set-up. */
    else if (round == round_count(spec) - 1 && plan->backend->boots)
        buffer_add_text(out, "sync");
}

static int set_up(struct drive *drive, struct error *err)
{
    const struct plan *plan = drive->plan;
    const struct spec *spec = plan->shop.spec;
    int64_t start = clock_steady_ms();
    struct errands errands = {.run = unpack_software, .timeout_ms = spec->timeout_ms};
    for (size_t i = 0; spec->software_count && i < spec->node_count; i++)
        errands_add(&errands, drive, &spec->nodes[i]);
    int result = errands_run(&errands, drive, err);
    errands.run = NULL;
    for (size_t round = 0; result == 0 && round < round_count(spec); round++) {
        for (const struct node *node = spec->nodes; node < spec->nodes + spec->node_count; node++)
            add_round(&errands_add(&errands, drive, node)->script, plan, node, round);
        result = errands_run(&errands, drive, err);
    }
    journal_time(drive->journal, "setup", start);
    return result < 0 && err->code != EINTR ? error_wrap(err, "the set-up failed") : result;
}

static int boot(struct drive *drive, struct error *err)
{
    size_t count = drive->plan->shop.spec->node_count;
    const char *accelerator = drive->plan->image.accelerator;
    report(drive->journal->progress, "starting %zu node%s%s", count, count == 1 ? "" : "s",
           !accelerator                      ? ""
           : strcmp(accelerator, "kvm") == 0 ? " under KVM"
                                             : " under software emulation");
    return timed(drive, "boot", start_nodes, err) < 0 ? -1 : set_up(drive, err);
}

/* /dev/kvm may open and yet not work, as in some virtual machines, so it is tried once a boot. */
static const char *find_accelerator(const struct drive *drive, struct error *err)
{
    AUTO_BUFFER boot_id = {0};
    AUTO_BUFFER known = {0};
    if (access("/dev/kvm", R_OK | W_OK) < 0)
        return "tcg";
    AUTO_FREE char *home = clusters_home(err);
    AUTO_FD int dir = home ? dir_open_private(home, err) : -1;
    AUTO_FD int lock = dir < 0 ? -1 : file_lock(dir, ".kvm.lock", LOCK_EX, err);
    if (lock < 0 || file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &boot_id, err) < 0)
        return NULL;
    if (file_read(dir, ".kvm", 128, &known, err) < 0 ||
        !text_starts_with(buffer_text(&known), buffer_text(&boot_id))) {
        report(drive->journal->progress, "trying whether KVM works");
        buffer_free(&known);
        buffer_printf(&known, "%s%s", buffer_text(&boot_id),
                      qemu_boots_with_kvm(drive->plan->image.kernel) ? "kvm" : "tcg");
        if (interrupts_check(err) < 0 ||
            file_replace(dir, ".kvm", &known, 0600, FILE_ATOMIC, err) < 0)
            return NULL;
    }
    return strstr(buffer_text(&known), "kvm") ? "kvm" : "tcg";
}

/* All that decides what the nodes are when their set-up has ended. The test is no part of it. */
static int snapshot_key(const struct drive *drive, struct buffer *text, struct error *err)
{
    const struct plan *plan = drive->plan;
    const struct spec *spec = plan->shop.spec;
    /* QEMU opens a snapshot's memory for writing, though it writes nothing, so it is one user's.
     * Under KVM it also depends on the processor. */
    struct host host = strcmp(plan->image.accelerator, "kvm") == 0 ? host_own() : (struct host){""};
    buffer_printf(text, "%s %u %s %s\n%s\n%s\n%s\n", MILLRACE_VERSION, geteuid(), host.name,
                  plan->image.accelerator, spec->base.device ?: "", spec->kernel.arguments ?: "",
                  buffer_text(&plan->editions));
    for (const struct node *node = spec->nodes; node < spec->nodes + spec->node_count; node++) {
        AUTO_STRINGS environment = {0};
        if (script_environment(spec, node, &environment, err) < 0)
            return -1;
        for (size_t i = 0; i < environment.count; i++)
            if (!text_starts_with(environment.items[i], "LAB_DIR="))
                buffer_printf(text, "%s\n", environment.items[i]);
        buffer_printf(text, "%d %lld", node->group->cpus, (long long)node->group->memory);
        for (size_t i = 0; i < node->group->disk_count; i++)
            buffer_printf(text, " %lld", (long long)node->group->disks[i]);
        for (size_t i = 0; i < spec->software_count; i++)
            buffer_add_text(text, node_gets(node, &spec->software[i]) ? "+" : "-");
        for (size_t round = 0; round < round_count(spec); round++) {
            buffer_printf(text, "\n%zu\n", round);
            add_round(text, plan, node, round);
        }
    }
    return buffer_check(text, err);
}

static int make_snapshot(struct drive *drive, struct layer *layer, const char *what,
                         struct error *err)
{
    struct plan *plan = drive->plan;
    plan->image.save_into = layer->draft;
    int result = boot(drive, err) < 0 ? -1 : timed(drive, "save", save_nodes, err);
    int64_t start = clock_steady_ms();
    plan->image.save_into = NULL;
    if (result < 0 || layer_cache_publish(plan->shop.cache, layer, what, err) < 0) {
        layer_cache_abandon(plan->shop.cache, layer);
        return -1;
    }
    journal_time(drive->journal, "save", start);
    return 0;
}

int drive_up(struct drive *drive, struct error *err)
{
    struct plan *plan = drive->plan;
    AUTO_BUFFER text = {0};
    plan->image.resume_from = NULL;
    if (plan->backend->boots &&
        (qemu_identify(&text, err) < 0 ||
         !(plan->image.accelerator = drive->accelerator ?: find_accelerator(drive, err))))
        return -1;
    if (!plan->backend->save || drive->avoids_snapshot ||
        !layer_cache_is_writable(plan->shop.cache))
        return boot(drive, err);

    AUTO_FREE char *what = text_format(err, "a snapshot of %s", plan->shop.spec->name);
    if (!what || snapshot_key(drive, &text, err) < 0)
        return -1;
    struct digest key = digest_bytes(text.data, text.length);
    struct layer *layer =
        layer_cache_claim(plan->shop.cache, "snapshot", &key, drive->journal->progress, err);
    if (!layer)
        return -1;
    drive->has_resumed = !layer->draft;
    workshop_note(&plan->shop, layer, what, layer->draft);
    if (layer->draft && make_snapshot(drive, layer, what, err) < 0)
        return -1;
    if (drive->has_resumed)
        report(drive->journal->progress, "resuming %s", what);
    plan->image.resume_from = layer->path;
    return timed(drive, "resume", start_nodes, err);
}
