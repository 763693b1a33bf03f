#include "lab/cluster.h"

#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "base/dir.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "lab/detach.h"
#include "lab/script.h"

#define RECORD "cluster.json"
#define WARDEN "warden"

char *clusters_home(struct error *err)
{
    const char *named = getenv("MILLRACE_LAB_HOME");
    AUTO_FREE char *path = named && *named
                               ? path_from_here(named, err)
                               : text_format(err, "/var/tmp/millrace-lab-%u", geteuid());
    AUTO_FD int dir = path ? dir_open_private(path, err) : -1;
    return dir < 0 ? NULL : TAKE(path);
}

static struct cluster *locate(const char *name, struct error *err)
{
    AUTO(cluster) cluster = calloc(1, sizeof(*cluster));
    if (!cluster)
        return (void)error_memory(err), NULL;
    cluster->place.dir = cluster->lifeline = -1;
    if (strchr(name, '/')) {
        cluster->place.path = path_from_here(name, err);
    } else if (!path_is_plain(name)) {
        error_fill(err, EINVAL, "'%s' is no name for a cluster", name);
    } else {
        AUTO_FREE char *home = clusters_home(err);
        cluster->place.path = home ? path_join(home, name, err) : NULL;
    }
    return cluster->place.path ? TAKE(cluster) : NULL;
}

void cluster_close(struct cluster *cluster)
{
    close_fd(&cluster->place.dir);
    close_fd(&cluster->lifeline);
    json_decref(cluster->record);
    free((char *)cluster->place.path);
    free(cluster);
}

static int empty_out(const struct cluster *cluster, struct error *err)
{
    AUTO_STRINGS names = {0};
    if (cluster->backend->down(&cluster->place, err) < 0 ||
        dir_list(cluster->place.dir, &names, err) < 0)
        return -1;
    /* The record goes last, as it is what marks the directory as ours. */
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], RECORD) != 0 &&
            dir_remove_tree(cluster->place.dir, names.items[i], err) < 0)
            return -1;
    return dir_remove_tree(cluster->place.dir, RECORD, err);
}

static void keep_watch(const struct cluster *cluster, int listener, int lifeline)
{
    struct error ignored;
    struct pollfd fds[] = {{listener, POLLIN, 0}, {lifeline, POLLIN, 0}};
    while (poll(fds, COUNT_OF(fds), 2000) <= 0 && file_exists(cluster->place.dir, WARDEN))
        continue;
    if (!fds[0].revents && empty_out(cluster, &ignored) == 0)
        rmdir(cluster->place.path);
    _exit(0);
}

static int start_warden(struct cluster *cluster, bool stays, const struct layer_cache *cache,
                        struct error *err)
{
    int ends[2] = {-1, -1};
    if (!stays && pipe2(ends, O_CLOEXEC) < 0)
        return error_sys(err, "cannot make a pipe");
    AUTO_FD int lifeline = ends[0];
    close_fd(&cluster->lifeline);
    cluster->lifeline = ends[1];
    AUTO_FD int listener = local_listen(cluster->place.dir, WARDEN, err);
    AUTO_BUFFER kept = {0};
    buffer_add(&kept, (int[]){cluster->place.dir, listener, lifeline}, 3 * sizeof(int));
    for (const struct layer *layer = cache ? cache->held : NULL; layer; layer = layer->next)
        buffer_add(&kept, &layer->lock, sizeof(int));
    if (listener < 0 || buffer_check(&kept, err) < 0)
        return -1;
    int forked = detach(cluster->place.dir, (int *)kept.data, kept.length / sizeof(int), err);
    if (forked == 0)
        keep_watch(cluster, listener, lifeline);
    return forked < 0 ? -1 : 0;
}

static void dismiss_warden(const struct cluster *cluster)
{
    struct error ignored;
    AUTO_FD int fd = local_connect(cluster->place.dir, WARDEN, &ignored);
    if (fd >= 0)
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
}

int cluster_let_stay(struct cluster *cluster, const struct layer_cache *cache, struct error *err)
{
    dismiss_warden(cluster);
    return start_warden(cluster, true, cache, err);
}

int cluster_down(struct cluster *cluster, struct error *err)
{
    dismiss_warden(cluster);
    if (empty_out(cluster, err) < 0)
        return -1;
    rmdir(cluster->place.path);
    return 0;
}

static int read_record(struct cluster *cluster, struct error *err)
{
    if (!(cluster->record = json_read(cluster->place.dir, RECORD, err)))
        return error_wrap(err, "%s", cluster->place.path);
    cluster->backend = backend_find(json_text_at(cluster->record, "backend"), err);
    return cluster->backend ? 0 : -1;
}

static int write_boot_script(const struct cluster *cluster, const struct node *node,
                             struct error *err)
{
    AUTO_BUFFER script = {0};
    AUTO_FREE char *name = text_format(err, "%s.boot", node->name);
    script_add_roles(&script, node->group, "start");
    script_add_roles(&script, node->group, "ready");
    script_add_commands(&script, node->group->boot);
    return name ? file_replace(cluster->place.dir, name, &script, 0600, FILE_ATOMIC, err) : -1;
}

static int write_record(struct cluster *cluster, const struct spec *spec, struct error *err)
{
    json_decref(cluster->record);
    cluster->record = json_pack("{s:s, s:o, s:[]}", "backend", spec->backend, "file",
                                json_bytes(spec->path), "nodes");
    for (const struct node *node = spec->nodes; node < spec->nodes + spec->node_count; node++) {
        AUTO_STRINGS environment = {0};
        if (script_environment(spec, node, &environment, err) < 0)
            return -1;
        json_t *row =
            json_pack("{s:s, s:s, s:s, s:o}", "name", node->name, "group", node->group->name,
                      "address", node->address, "environment", json_strings(&environment));
        if (json_array_append_new(json_object_get(cluster->record, "nodes"), row) < 0)
            return error_memory(err);
    }
    if (!(cluster->backend = backend_find(spec->backend, err)) ||
        json_write(cluster->place.dir, RECORD, cluster->record, FILE_ATOMIC, err) < 0)
        return -1;
    for (size_t i = 0; i < spec->node_count; i++)
        if (write_boot_script(cluster, &spec->nodes[i], err) < 0)
            return -1;
    return 0;
}

static int take_directory(struct cluster *cluster, struct error *err)
{
    struct place *place = &cluster->place;
    AUTO_STRINGS names = {0};
    if (dir_make_all(place->path, 0755, err) < 0)
        return -1;
    if ((place->dir = open(place->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_sys(err, "cannot open %s", place->path);
    if (flock(place->dir, LOCK_EX | LOCK_NB) < 0)
        return error_set(err, EBUSY, "the cluster %s is already up; take it down first",
                         place->path);
    if (file_exists(place->dir, RECORD))
        return read_record(cluster, err) < 0 ? -1 : empty_out(cluster, err);
    if (dir_list(place->dir, &names, err) < 0)
        return -1;
    return names.count ? error_set(err, ENOTEMPTY, "%s has files in it; name an empty directory",
                                   place->path)
                       : 0;
}

struct cluster *cluster_create(const char *name, const struct spec *spec, struct error *err)
{
    AUTO(cluster) cluster = locate(name, err);
    if (!cluster || take_directory(cluster, err) < 0 || write_record(cluster, spec, err) < 0 ||
        start_warden(cluster, false, NULL, err) < 0)
        return NULL;
    return TAKE(cluster);
}

static char *find_only(struct error *err)
{
    AUTO_FREE char *home = clusters_home(err);
    AUTO_FD int dir = home ? dir_open_private(home, err) : -1;
    AUTO_STRINGS names = {0};
    AUTO_BUFFER found = {0};
    size_t count = 0;
    if (dir < 0 || dir_list(dir, &names, err) < 0)
        return NULL;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FD int inside = dir_open(dir, names.items[i]);
        if (inside >= 0 && file_exists(inside, RECORD))
            buffer_printf(&found, "%s%s", count++ ? ", " : "", names.items[i]);
    }
    if (count == 1)
        return buffer_take(&found, err);
    if (count == 0)
        error_fill(err, ENOENT, "no cluster is up");
    else
        error_fill(err, EINVAL, "say with --cluster which one: %s", buffer_text(&found));
    return NULL;
}

struct cluster *cluster_open(const char *name, struct error *err)
{
    AUTO_FREE char *only = NULL;
    name = name ?: getenv("MILLRACE_LAB");
    if ((!name || !*name) && !(name = only = find_only(err)))
        return NULL;
    AUTO(cluster) cluster = locate(name, err);
    if (!cluster)
        return NULL;
    cluster->place.dir = open(cluster->place.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cluster->place.dir < 0 || !file_exists(cluster->place.dir, RECORD))
        return (void)error_set(err, ENOENT, "no cluster %s is up", name), NULL;
    return read_record(cluster, err) < 0 ? NULL : TAKE(cluster);
}

int cluster_find(const struct cluster *cluster, const char *target, struct strings *nodes,
                 struct error *err)
{
    AUTO_BUFFER known = {0};
    size_t i;
    const json_t *node;
    json_array_foreach (json_object_get(cluster->record, "nodes"), i, node) {
        const char *name = json_text_at(node, "name");
        buffer_printf(&known, " %s", name);
        if ((strcmp(target, "all") == 0 || strcmp(target, name) == 0 ||
             strcmp(target, json_text_at(node, "group")) == 0) &&
            strings_add(nodes, name, err) < 0)
            return -1;
    }
    return nodes->count ? 0
                        : error_set(err, ENOENT, "there is no node or group '%s'; the nodes are:%s",
                                    target, buffer_text(&known));
}

int cluster_exec(const struct cluster *cluster, const char *node, const struct command *command,
                 struct error *err)
{
    AUTO_STRINGS environment = {0};
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(cluster->record, "nodes"), i, row)
        if (strcmp(json_text_at(row, "name"), node) == 0 &&
            json_to_strings(json_object_get(row, "environment"), &environment, err) < 0)
            return -1;
    for (const char *const *more = command->environment; more && *more; more++)
        if (strings_add(&environment, *more, err) < 0)
            return -1;
    struct command whole = *command;
    whole.environment = (const char *const *)environment.items;
    return cluster->backend->exec(&cluster->place, node, &whole, err);
}

int cluster_script(const struct cluster *cluster, const char *node, const char *script,
                   struct error *err)
{
    const struct command command = {.argv = WORDS("sh", "-ec", script),
                                    .fds = {-1, STDOUT_FILENO, STDERR_FILENO}};
    return cluster_exec(cluster, node, &command, err);
}

int cluster_act(const struct cluster *cluster, const char *node, enum action action,
                struct error *err)
{
    if (cluster->backend->act(&cluster->place, node, action, err) < 0)
        return -1;
    if (action != ACTION_RESTART)
        return 0;
    AUTO_BUFFER script = {0};
    AUTO_FREE char *name = text_format(err, "%s.boot", node);
    if (!name || file_read(cluster->place.dir, name, LIMIT_CONFIG_BYTES, &script, err) < 0)
        return -1;
    return script.length ? cluster_script(cluster, node, script.data, err) : 0;
}
