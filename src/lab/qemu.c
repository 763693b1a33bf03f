/* QEMU works in the cluster's directory and is given only plain names there, which are links to
 * the layers. A guest's disks are NODE.0.disk (the root), NODE.1.disk (the kernel's modules), and
 * then its group's. Each is a qcow2 file that holds only what the guest has written. */
#include "lab/qemu.h"

#include <sched.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/process.h"
#include "base/text.h"
#include "lab/ether.h"
#include "lab/keeper.h"
#include "lab/qmp.h"
#include "lab/remote.h"

#define QEMU "qemu-system-x86_64"
/* The older machine, pc, spends a second of each emulated boot on routing interrupts. */
#define MACHINE "q35,sata=off,smbus=off"
#define BARE "-machine", MACHINE, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"
#define KERNEL_ARGUMENTS                                                                      \
    "console=ttyS0 loglevel=5 panic=-1 reboot=t no_timer_check tsc=reliable mitigations=off " \
    "cryptomgr.notests selinux=0"

enum { OWN_DISKS = 2, PROBE_MS = 10000 };

struct launch {
    const struct place *place;
    const struct spec *spec;
    const struct image *image;
    struct buffer hosts;
    struct first_error failure;
};

int qemu_identify(struct buffer *out, struct error *err)
{
    buffer_add_text(out, MACHINE KERNEL_ARGUMENTS);
    int status = process_run((const char *[]){QEMU, "--version", NULL}, 0, out, out, err);
    if (status > 0)
        return error_set(err, EIO, QEMU " --version ends with status %d", status);
    return status < 0 ? error_wrap(err, "install QEMU") : 0;
}

bool qemu_boots_with_kvm(const char *kernel)
{
    struct error err;
    AUTO_BUFFER out = {0};
    AUTO_FREE char *image = path_join(kernel, "vmlinuz", &err);
    AUTO_FREE char *initrd = path_join(kernel, "initrd", &err);
    const char *arguments = KERNEL_ARGUMENTS " lab_probe=1";
    const char *argv[] = {QEMU,      BARE,   "-accel",  "kvm",     "-cpu",    "max",
                          "-m",      "256M", "-serial", "stdio",   "-kernel", image,
                          "-initrd", initrd, "-append", arguments, NULL};
    return image && initrd && process_run(argv, PROBE_MS, &out, &out, &err) == 0 &&
           strstr(buffer_text(&out), "millrace-lab-agent: booted");
}

/* Makes `name` in the cluster's directory stand for the same name in `dir`. */
static int link_in(const struct place *place, const char *dir, const char *name, struct error *err)
{
    AUTO_FREE char *target = path_join(dir, name, err);
    if (!target)
        return -1;
    unlinkat(place->dir, name, 0);
    return symlinkat(target, place->dir, name) < 0 ? error_sys(err, "cannot link %s", target) : 0;
}

static int make_disk(const struct launch *launch, const struct node *node, size_t index,
                     struct error *err)
{
    const struct image *image = launch->image;
    AUTO_FREE char *name = text_format(err, "%s.%zu.disk", node->name, index);
    AUTO_FREE char *path =
        name ? path_join(image->save_into ?: launch->place->path, name, err) : NULL;
    if (!path)
        return -1;
    bool is_blank = !image->resume_from && index >= OWN_DISKS;
    AUTO_FREE char *below =
        image->resume_from ? path_join(image->resume_from, name, err)
        : is_blank ? text_format(err, "%lld", (long long)node->group->disks[index - OWN_DISKS])
        : index    ? path_join(image->kernel, "modules.img", err)
                   : text_format(err, "%s", image->disk);
    const char *format = image->resume_from ? "qcow2" : index ? "raw" : image->disk_format;
    const char *blank[] = {"qemu-img", "create", "-f", "qcow2", path, below, NULL};
    const char *over[] = {"qemu-img", "create", "-f",  "qcow2", "-F",
                          format,     "-b",     below, path,    NULL};
    AUTO_BUFFER said = {0};
    unlinkat(launch->place->dir, name, 0);
    int status = below ? process_run(is_blank ? blank : over, 0, &said, &said, err) : -1;
    if (status != 0)
        return status < 0 ? -1 : error_set(err, EIO, "%s", buffer_text(&said));
    return image->save_into ? link_in(launch->place, image->save_into, name, err) : 0;
}

/* Adds the words of a line, which are parted by tabs. */
static int add_words(struct strings *argv, struct buffer *line, struct error *err)
{
    char *rest = line->data;
    if (buffer_check(line, err) < 0)
        return -1;
    for (const char *word; (word = strsep(&rest, "\t"));)
        if (strings_add(argv, word, err) < 0)
            return -1;
    return 0;
}

static int write_command(const struct launch *launch, const struct node *node, bool is_first,
                         struct strings *argv, struct error *err)
{
    static const char *const start[] = {QEMU, BARE};
    const struct spec *spec = launch->spec;
    const struct image *image = launch->image;
    long long memory = node->group->memory >> 20;
    AUTO_BUFFER line = {0};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        buffer_printf(&line, "%s\t", start[i]);
    buffer_printf(&line, "-name\t%s\t-accel\t%s\t-cpu\tmax,la57=off\t-smp\t%d\t-m\t%lldM",
                  node->name, image->accelerator, node->group->cpus, memory);
    if (is_first && (image->resume_from || image->save_into))
        buffer_printf(&line,
                      "\t-object\tmemory-backend-file,id=ram,size=%lldM,mem-path=%s.ram,share=%s"
                      "\t-machine\tmemory-backend=ram%s",
                      memory, node->name, image->save_into ? "on" : "off",
                      image->resume_from ? "\t-incoming\tdefer" : "");
    buffer_printf(&line,
                  "\t-qmp\tunix:%s.qmp,server=on,wait=off"
                  "\t-chardev\tsocket,id=console,fd=%d\t-serial\tchardev:console"
                  "\t-chardev\tsocket,id=agent,fd=%d\t-device\tvirtio-serial-pci,max_ports=2"
                  "\t-device\tvirtserialport,chardev=agent,name=agent\t-netdev\tsocket,id=net,fd=%d"
                  "\t-device\tvirtio-net-pci,netdev=net,romfile=,mac=" ETHER_PREFIX ":%02x",
                  node->name, MACHINE_FD_CONSOLE, MACHINE_FD_AGENT, MACHINE_FD_NETWORK,
                  (unsigned)(node - spec->nodes));
    for (size_t i = 0; i < OWN_DISKS + node->group->disk_count; i++)
        buffer_printf(&line, "\t-drive\tfile=%s.%zu.disk,format=qcow2,if=virtio,cache=unsafe",
                      node->name, i);
    buffer_add_text(&line, "\t-kernel\tvmlinuz\t-initrd\tinitrd\t-append");
    if (add_words(argv, &line, err) < 0)
        return -1;
    return strings_addf(argv, err, KERNEL_ARGUMENTS " lab_node=%s lab_address=%s%s%s %s",
                        node->name, node->address, spec->base.device ? " lab_root=" : "",
                        spec->base.device ?: "", spec->kernel.arguments ?: "");
}

static int start_keeper(const struct launch *launch, struct error *err)
{
    const struct spec *spec = launch->spec;
    struct machine machines[LIMIT_LAB_NODES] = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < spec->node_count; i++) {
        machines[i].name = spec->nodes[i].name;
        if (write_command(launch, &spec->nodes[i], true, &machines[i].first_command, err) < 0 ||
            write_command(launch, &spec->nodes[i], false, &machines[i].later_command, err) < 0)
            result = -1;
    }
    if (result == 0)
        result = keeper_start(launch->place, machines, spec->node_count, spec->hang_ms, err);
    for (size_t i = 0; i < spec->node_count; i++) {
        strings_free(&machines[i].first_command);
        strings_free(&machines[i].later_command);
    }
    return result;
}

static int open_state(const char *snapshot, const struct node *node, int flags, struct error *err)
{
    AUTO_FREE char *path = text_format(err, "%s/%s.state", snapshot, node->name);
    int fd = path ? open(path, flags | O_CLOEXEC, 0644) : -1;
    return path && fd < 0 ? error_sys(err, "cannot open %s", path) : fd;
}

static int start_node(const struct launch *launch, const struct node *node, struct error *err)
{
    const struct place *place = launch->place;
    const char *resume_from = launch->image->resume_from;
    const char *snapshot = resume_from ?: launch->image->save_into;
    AUTO_FREE char *memory = text_format(err, "%s.ram", node->name);
    if (!memory || (snapshot && link_in(place, snapshot, memory, err) < 0))
        return -1;
    if (launch->image->save_into) {
        AUTO_FD int fd = openat(place->dir, memory, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0 || ftruncate(fd, node->group->memory) < 0)
            return error_sys(err, "cannot make %s in %s", memory, snapshot);
    }
    for (size_t i = 0; i < OWN_DISKS + node->group->disk_count; i++)
        if (make_disk(launch, node, i, err) < 0)
            return -1;
    if (remote_act(place, node->name, ACTION_RESTART, err) < 0)
        return -1;
    if (!resume_from)
        return remote_greet(place, node->name, buffer_text(&launch->hosts), err);
    AUTO_FD int state = open_state(resume_from, node, O_RDONLY, err);
    if (state < 0 || qmp_load(place, node->name, state, err) < 0)
        return error_wrap(err, "cannot resume %s", node->name);
    return remote_greet(place, node->name, "", err);
}

static void start_one(void *context, size_t i)
{
    struct launch *launch = context;
    struct error err;
    if (!launch->failure.claimed && start_node(launch, &launch->spec->nodes[i], &err) < 0)
        first_error_keep(&launch->failure, &err);
}

static int qemu_up(const struct place *place, const struct spec *spec, const struct image *image,
                   struct error *err)
{
    struct launch launch = {.place = place, .spec = spec, .image = image};
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof(cores), &cores) < 0)
        return error_sys(err, "cannot count the cores");
    if (link_in(place, image->kernel, "vmlinuz", err) < 0 ||
        link_in(place, image->kernel, "initrd", err) < 0 || start_keeper(&launch, err) < 0)
        return -1;
    backend_add_hosts(&launch.hosts, spec);
    /* With more booting than there are cores, all are slower. A guest is idle when it is up. */
    int at_once = image->resume_from ? LIMIT_LAB_NODES : CPU_COUNT(&cores) + 1;
    if (buffer_check(&launch.hosts, err) == 0)
        pool_for(spec->node_count, at_once, start_one, &launch);
    else
        first_error_keep(&launch.failure, err);
    buffer_free(&launch.hosts);
    return first_error_get(&launch.failure, err);
}

static int qemu_act(const struct place *place, const char *node, enum action action,
                    struct error *err)
{
    if (remote_act(place, node, action, err) < 0)
        return -1;
    return action == ACTION_RESTART ? remote_greet(place, node, "", err) : 0;
}

static int qemu_check(const struct place *place, const char *node, struct error *err)
{
    AUTO_FREE char *name = text_format(err, "%s.fault", node);
    AUTO_BUFFER fault = {0};
    if (name && !file_exists(place->dir, name))
        return 0;
    if (!name || file_read(place->dir, name, LIMIT_ERROR_TEXT, &fault, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    return error_set(err, EHOSTDOWN, "%s %s", node, buffer_text(&fault));
}

static int qemu_save(const struct place *place, const struct spec *spec, const struct image *image,
                     struct error *err)
{
    const struct node *end = spec->nodes + spec->node_count;
    /* All stand still before any is saved, so none has heard what another has not yet said. */
    for (const struct node *node = spec->nodes; node < end; node++)
        if (qmp_pause(place, node->name, err) < 0)
            return error_wrap(err, "cannot pause %s", node->name);
    for (const struct node *node = spec->nodes; node < end; node++) {
        AUTO_FD int state = open_state(image->save_into, node, O_WRONLY | O_CREAT, err);
        if (state < 0 || qmp_save(place, node->name, state, err) < 0)
            return error_wrap(err, "cannot save %s", node->name);
    }
    return remote_quit(place, err);
}

const struct backend qemu_backend = {
    .name = "qemu",
    .boots = true,
    .up = qemu_up,
    .down = remote_quit,
    .exec = remote_exec,
    .act = qemu_act,
    .check = qemu_check,
    .save = qemu_save,
};
