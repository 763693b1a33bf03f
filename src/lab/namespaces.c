/* The back end whose nodes are namespaces of this machine's kernel.
 *
 * 1. One holder, the hub, is process 1 of the whole cluster: all ends with it. It has the bridge
 *    and the loop devices, and its network has no way out.
 * 2. Each node is a holder below it, with its own mounts and host name, and unless the file says
 *    that they are shared, its own network, processes and root.
 * 3. plan.json has all that it takes to start a node again. It never changes. */
#include <arpa/inet.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>

#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "lab/holder.h"
#include "lab/node_root.h"
#include "lab/reading.h"

/* No node can have this name. */
#define HUB "_hub"
#define LAYOUT_FILE "plan.json"
#define IP(err, ...) run_ip(WORDS("ip", __VA_ARGS__), err)
#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* What plan.json holds. */
struct layout {
    struct strings shared;
    char *base;
    char *hosts;
    /* Of the one node that it was read for. */
    const char *node;
    char *address;
    struct strings disks;
};

static const struct field cluster_fields[] = {
    FIELD(layout, shared, STRINGS), FIELD(layout, base, TEXT), FIELD(layout, hosts, TEXT), {0}};
static const struct field node_fields[] = {
    FIELD(layout, address, TEXT), FIELD(layout, disks, STRINGS), {0}};

static void layout_free(struct layout *layout)
{
    fields_free(cluster_fields, layout);
    fields_free(node_fields, layout);
}
#define AUTO_LAYOUT __attribute__((cleanup(layout_free))) struct layout

static bool shares(const struct layout *layout, const char *what)
{
    return strings_contain(&layout->shared, what);
}

static int layout_read(const struct place *place, const char *node, struct layout *layout,
                       struct error *err)
{
    json_auto_t *all = json_read(place->dir, LAYOUT_FILE, err);
    if (!all)
        return -1;
    const json_t *own = json_object_get(json_object_get(all, "nodes"), node);
    if (!own)
        return error_set(err, ENOENT, "there is no node %s", node);
    layout->node = node;
    return fields_from_json(cluster_fields, all, layout, err) < 0
               ? -1
               : fields_from_json(node_fields, own, layout, err);
}

/* Only in a mission. */
static int run_ip(const char *const *argv, struct error *err)
{
    AUTO_BUFFER said = {0};
    setenv("PATH", USUAL_PATH, 1);
    int status = process_run(argv, 0, &said, &said, err);
    if (status < 0)
        return error_wrap(err, "the namespace back end needs iproute2");
    return status == 0 ? 0
                       : error_set(err, EIO, "ip %s %s: %.*s", argv[1], argv[2],
                                   (int)strcspn(buffer_text(&said), "\n"), buffer_text(&said));
}

/* A node's end of its cable is eth0, and the hub's is called after its address. */
struct cable {
    char port[16];
    char mac[24];
};

static struct cable cable_of(const struct layout *layout)
{
    struct cable cable;
    unsigned last = ntohl(inet_addr(layout->address)) & 255;
    snprintf(cable.port, sizeof(cable.port), "port%u", last);
    /* It is the same after a restart, so the neighbours' caches stay true. */
    snprintf(cable.mac, sizeof(cable.mac), "02:00:00:00:00:%02x", last);
    return cable;
}

static int plug_in(const struct mission *mission, struct error *err)
{
    return IP(err, "link", "set", cable_of(mission->context).port, "master", "hub", "up");
}

static int unplug(const struct mission *mission, struct error *err)
{
    return IP(err, "link", "set", cable_of(mission->context).port, "nomaster");
}

static int remove_cable(const struct mission *mission, struct error *err)
{
    /* It is gone already if the node was down. */
    IP(err, "link", "delete", cable_of(mission->context).port);
    return 0;
}

static int make_network(const struct layout *layout, struct error *err)
{
    if (shares(layout, "network"))
        return text_starts_with(layout->address, "127.")
                   ? 0
                   : IP(err, "address", "replace", layout->address, "dev", "lo");
    struct cable cable = cable_of(layout);
    AUTO_FREE char *address = text_format(err, "%s/24", layout->address);
    if (unshare(CLONE_NEWNET) < 0)
        return error_sys(err, "cannot make a network namespace");
    if (!address || IP(err, "link", "set", "lo", "up") < 0 ||
        IP(err, "link", "add", "eth0", "address", cable.mac, "up", "type", "veth", "peer", "name",
           cable.port, "netns", "1") < 0)
        return -1;
    return IP(err, "address", "add", address, "dev", "eth0");
}

static int hold_node(const struct mission *mission, struct error *err)
{
    const struct layout *layout = mission->context;
    bool has_processes = !shares(layout, "processes");
    if (make_network(layout, err) < 0)
        return -1;
    if (unshare(CLONE_NEWNS | CLONE_NEWUTS | (has_processes ? CLONE_NEWPID | CLONE_NEWIPC : 0)) <
            0 ||
        sethostname(layout->node, strlen(layout->node)) < 0)
        return error_sys(err, "cannot make namespaces");
    if (holder_descend(err) < 0)
        return -1;
    if (!shares(layout, "files")) {
        if (node_root_enter(mission->place, layout->node, layout->base, &layout->disks,
                            layout->hosts, err) < 0)
            return -1;
    } else if (has_processes && node_root_mount("proc", "/proc", NULL, err) < 0) {
        return -1;
    }
    /* As systemd leaves them. They were private, so they have no peers outside the node. */
    if (mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) < 0)
        return error_sys(err, "cannot share the mounts");
    return holder_become(mission, layout->node, err);
}

static int hold_hub(const struct mission *mission, struct error *err)
{
    const struct layout *layout = mission->context;
    if (unshare(CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWPID) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_sys(err, "cannot make namespaces");
    if (holder_descend(err) < 0 || node_root_mount("proc", "/proc", NULL, err) < 0 ||
        (shares(layout, "files") && node_root_share(layout->hosts, err) < 0) ||
        IP(err, "link", "set", "lo", "up") < 0)
        return -1;
    /* getaddrinfo finds nothing on a host that has only loopback addresses. */
    if ((shares(layout, "network")
             ? IP(err, "address", "add", "10.99.0.1/32", "dev", "lo")
             : IP(err, "link", "add", "name", "hub", "up", "type", "bridge")) < 0)
        return -1;
    for (size_t i = 0; i < layout->disks.count; i++)
        if (open(layout->disks.items[i], O_RDONLY) < 0)
            return error_sys(err, "cannot open %s", layout->disks.items[i]);
    return chdir("/") < 0 ? error_sys(err, "cannot enter /") : holder_become(mission, HUB, err);
}

static int in_hub(const struct place *place, const struct layout *layout,
                  int (*work)(const struct mission *, struct error *), struct error *err)
{
    AUTO_FD int hub = holder_open(place, HUB, err);
    if (hub < 0)
        return err->code == ESRCH ? error_set(err, ESRCH, "the cluster is not running") : -1;
    return holder_send(&(struct mission){.place = place, .work = work, .context = layout}, hub,
                       err);
}

static int start_node(const struct place *place, const struct layout *layout, struct error *err)
{
    if (in_hub(place, layout, hold_node, err) < 0 || holder_publish(place, layout->node, err) < 0 ||
        (!shares(layout, "network") && in_hub(place, layout, plug_in, err) < 0))
        return error_wrap(err, "cannot start %s", layout->node);
    return 0;
}

static int namespace_act(const struct place *place, const char *node, enum action action,
                         struct error *err)
{
    AUTO_LAYOUT layout = {0};
    if (layout_read(place, node, &layout, err) < 0)
        return -1;
    bool has_cable = !shares(&layout, "network");
    if (action == ACTION_CUT || action == ACTION_JOIN) {
        if (!has_cable)
            return error_set(err, EINVAL,
                             "%s has no network of its own; take 'network' out of 'share'", node);
        AUTO_FD int holder = holder_open(place, node, err);
        return holder < 0 ? -1
                          : in_hub(place, &layout, action == ACTION_CUT ? unplug : plug_in, err);
    }
    /* The cable goes first: after a power cut, peers are not told that connections have closed. */
    if ((has_cable && in_hub(place, &layout, remove_cable, err) < 0) ||
        holder_kill_all(place, node, err) < 0)
        return -1;
    return action == ACTION_RESTART ? start_node(place, &layout, err) : 0;
}

static int namespace_exec(const struct place *place, const char *node,
                          const struct command *command, struct error *err)
{
    AUTO_LAYOUT layout = {0};
    AUTO_FD int holder =
        layout_read(place, node, &layout, err) < 0 ? -1 : holder_open(place, node, err);
    if (holder < 0)
        return -1;
    AUTO_BUFFER shared = {0};
    buffer_add_text(&shared, "LAB_SHARED=");
    for (size_t i = 0; i < layout.shared.count; i++)
        buffer_printf(&shared, "%s%s", i ? " " : "", layout.shared.items[i]);
    bool is_here = shares(&layout, "files");
    const char *path = is_here ? getenv("PATH") : NULL;
    AUTO_FREE char *search = text_format(err, "PATH=%s%s" USUAL_PATH, path ?: "", path ? ":" : "");
    AUTO_FREE char *terminal = text_format(err, "TERM=%s", getenv("TERM") ?: "dumb");
    if (!search || !terminal || buffer_check(&shared, err) < 0)
        return -1;
    return holder_run(holder, command, WORDS(shared.data, search, terminal, "HOME=/root"), is_here,
                      err);
}

int read_namespaces(struct reading *r, const struct item *document)
{
    struct strings *shared = &r->spec->shared;
    const char *const *choices = WORDS("network", "processes", "files");
    const struct item *settings = item_at(document, "namespaces");
    const struct item *list = item_at(settings, "share");
    if (!settings)
        return 0;
    if (read_keys(r, settings, "namespaces", WORDS("share")) < 0)
        return -1;
    for (size_t i = 0; i < item_member_count(list); i++) {
        const char *word = read_value(r, item_member(list, i), VALUE_TEXT);
        int choice = word ? read_choice(r, list, word, "something to share", choices) : -1;
        if (choice < 0 || strings_add(shared, choices[choice], r->err) < 0)
            return -1;
    }
    bool has_own = r->spec->base.kind != BASE_HOST || r->spec->software_count > 0;
    for (size_t i = 0; i < r->spec->group_count; i++)
        has_own |= r->spec->groups[i].disk_count > 0;
    if (has_own && strings_contain(shared, "files"))
        return reading_refuse(r, list,
                              "nodes that share the host's files can have no base, software or "
                              "disks of their own");
    return 0;
}

/* Makes the node's disks, which the hub is to hold, and adds it to `nodes`. */
static int lay_out_node(const struct place *place, const struct node *node, struct layout *hub,
                        json_t *nodes, struct buffer *held, struct error *err)
{
    AUTO_LAYOUT own = {0};
    for (size_t i = 0; i < node->group->disk_count; i++) {
        int device = node_root_make_disk(place, node->name, node->group->disks[i], &own.disks, err);
        if (device < 0)
            return -1;
        buffer_add(held, &device, sizeof(device));
        if (strings_add(&hub->disks, own.disks.items[i], err) < 0)
            return -1;
    }
    if (text_replace(&own.address, node->address, err) < 0)
        return -1;
    return json_object_set_new(nodes, node->name, fields_to_json(node_fields, &own)) < 0
               ? error_memory(err)
               : 0;
}

static int start_hub(const struct place *place, const struct spec *spec, const char *base,
                     struct buffer *held, struct error *err)
{
    AUTO_LAYOUT hub = {0};
    AUTO_BUFFER hosts = {0};
    json_auto_t *nodes = json_object();
    backend_add_hosts(&hosts, spec);
    for (size_t i = 0; i < spec->node_count; i++)
        if (lay_out_node(place, &spec->nodes[i], &hub, nodes, held, err) < 0)
            return -1;
    for (size_t i = 0; i < spec->shared.count; i++)
        if (strings_add(&hub.shared, spec->shared.items[i], err) < 0)
            return -1;
    if (!(hub.hosts = buffer_take(&hosts, err)) || text_replace(&hub.base, base, err) < 0)
        return -1;
    json_auto_t *all = fields_to_json(cluster_fields, &hub);
    if (json_object_set(all, "nodes", nodes) < 0)
        return error_memory(err);
    struct mission mission = {.place = place, .work = hold_hub, .context = &hub};
    return json_write(place->dir, LAYOUT_FILE, all, FILE_ATOMIC, err) < 0
               ? -1
               : holder_send(&mission, -1, err);
}

static int namespace_up(const struct place *place, const struct spec *spec,
                        const struct image *image, struct error *err)
{
    if (geteuid() != 0)
        return error_set(err, EPERM, "the namespace back end needs root; QEMU does not");
    AUTO_BUFFER held = {0};
    int result = start_hub(place, spec, image->root, &held, err);
    for (size_t at = 0; at < held.length; at += sizeof(int))
        close(*(int *)(void *)(held.data + at));
    for (size_t i = 0; result == 0 && i < spec->node_count; i++) {
        AUTO_LAYOUT layout = {0};
        if (layout_read(place, spec->nodes[i].name, &layout, err) < 0 ||
            start_node(place, &layout, err) < 0)
            return -1;
    }
    return result;
}

static int namespace_down(const struct place *place, struct error *err)
{
    return holder_kill_all(place, HUB, err);
}

const struct backend namespace_backend = {
    .name = "namespaces",
    .up = namespace_up,
    .down = namespace_down,
    .exec = namespace_exec,
    .act = namespace_act,
};
