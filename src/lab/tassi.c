/* Whatever is looked up is noted as used, and the keys that are left get the notices. */
#include "lab/tassi.h"

#include <string.h>

#include "base/text.h"
#include "lab/reading.h"

#define refuse(t, item, fmt, ...) \
    error_set((t)->err, EINVAL, "%s:%d: " fmt, (t)->file, (item)->line, ##__VA_ARGS__)

struct translation {
    const char *file;
    const struct reporter *notices;
    struct error *err;
    const struct item *vars; /* of `all` */
    struct buffer used;      /* pointers into the inventory */
    struct strings owned;
    struct item *nodes;
    const char *network;
    const char *mgs;    /* as mgs_node has it, or NULL */
    const char *client; /* the first */
    bool has_mgt;
};

static void translation_free(struct translation *t)
{
    buffer_free(&t->used);
    strings_free(&t->owned);
}

/* A host, or one of the groups above it. */
struct scope {
    const struct item *item;
    const struct item *vars;
    const struct scope *outer;
};

static const struct item *use(struct translation *t, const struct item *item)
{
    if (item)
        buffer_add(&t->used, &item, sizeof(const struct item *));
    return item;
}

static bool is_used(const struct translation *t, const struct item *item)
{
    const struct item *const *used = (const void *)t->used.data;
    for (size_t i = 0; i < t->used.length / sizeof(const struct item *); i++)
        if (used[i] == item)
            return true;
    return false;
}

/* Follows a path such as "network.addr", which ends at a blank, a brace or its end. */
static const struct item *follow(const struct item *at, const char *path)
{
    for (char key[64]; at; path++) {
        size_t length = strcspn(path, ". }");
        snprintf(key, sizeof(key), "%.*s", (int)length, path);
        at = item_at(at, key);
        if (*(path += length) != '.')
            break;
    }
    return at;
}

/* As in Ansible, the innermost wins. */
static const struct item *look_up(struct translation *t, const struct scope *scope,
                                  const char *path)
{
    const struct item *found = NULL;
    for (; scope; scope = scope->outer) {
        const struct item *here = use(t, follow(scope->vars, path));
        found = found ?: here;
    }
    return found;
}

static const char *keep(struct translation *t, const struct buffer *text)
{
    if (buffer_check(text, t->err) < 0 || strings_add(&t->owned, buffer_text(text), t->err) < 0)
        return NULL;
    return t->owned.items[t->owned.count - 1];
}

/* An item's text, with each "{{ variable }}" replaced. */
static const char *text_of(struct translation *t, const struct scope *scope,
                           const struct item *item)
{
    AUTO_BUFFER text = {0};
    if (item->kind != ITEM_TEXT) {
        refuse(t, item, "%s takes one value", item->key ?: "each member");
        return NULL;
    }
    const char *rest = item->text;
    for (const char *open; (open = strstr(rest, "{{"));) {
        const char *name = open + 2 + strspn(open + 2, " ");
        const char *close = name + strcspn(name, " }");
        const struct item *value = look_up(t, scope, name);
        close += strspn(close, " ");
        if (!value || value->kind != ITEM_TEXT || strstr(value->text, "{{") ||
            !text_starts_with(close, "}}")) {
            refuse(t, item, "cannot work out '%s'; write its value instead", item->text);
            return NULL;
        }
        buffer_printf(&text, "%.*s%s", (int)(open - rest), rest, value->text);
        rest = close + 2;
    }
    buffer_add_text(&text, rest);
    return keep(t, &text);
}

/* Leaves *text alone if the variable is not set. */
static int read_text(struct translation *t, const struct scope *scope, const char *path,
                     const char **text)
{
    const struct item *item = look_up(t, scope, path);
    if (!item || (item->kind == ITEM_TEXT && !*item->text))
        return 0;
    return (*text = text_of(t, scope, item)) ? 0 : -1;
}

static int add_value(struct translation *t, const struct scope *scope, const struct item *item,
                     struct item *into, const char *key, const char *unit)
{
    const char *text = text_of(t, scope, item);
    AUTO_FREE char *value = text ? text_format(t->err, "%s%s", text, unit) : NULL;
    return value && item_add_text(into, key, value, item->line, t->err) ? 0 : -1;
}

/* Gives `into` the variable, if it is set, as `key`. */
static int carry(struct translation *t, const struct scope *scope, const char *path,
                 struct item *into, const char *key, const char *unit)
{
    const struct item *item = look_up(t, scope, path);
    return item ? add_value(t, scope, item, into, key, unit) : 0;
}

/* TASSI gives only the last number of an address. */
static const char *whole_address(struct translation *t, const char *address, const char *suffix)
{
    AUTO_BUFFER whole = {0};
    bool is_last = !address[strspn(address, "0123456789")];
    buffer_printf(&whole, "%s%s%s%s", is_last ? t->network : "", is_last ? "." : "", address,
                  suffix);
    return keep(t, &whole);
}

static bool is_in_group(const struct scope *scope, const char *name)
{
    for (scope = scope->outer; scope; scope = scope->outer)
        if (strcasecmp(scope->item->key, name) == 0)
            return true;
    return false;
}

/* Sets *disk to where the variable puts a target, if it is set. TASSI's first disk is sdb. */
static int find_disk(struct translation *t, const struct scope *host, const char *key, int disks,
                     int *disk)
{
    const char *device = NULL;
    if (read_text(t, host, key, &device) < 0)
        return -1;
    if (!device)
        return 0;
    const char *name = strstr(device, "/dev/") ? strstr(device, "/dev/") + strlen("/dev/") : device;
    if ((!text_starts_with(name, "sd") && !text_starts_with(name, "vd")) || name[2] < 'b' ||
        name[2] >= 'b' + disks)
        return refuse(t, look_up(t, host, key),
                      "%s is not among the %d disks in hds of %s, which start at /dev/sdb", device,
                      disks, host->item->key);
    *disk = name[2] - 'b';
    return 0;
}

static bool is_mgs(const struct translation *t, const struct scope *host, const char *address)
{
    size_t length = strcspn(t->mgs, "@");
    return (strlen(host->item->key) == length && !strncasecmp(t->mgs, host->item->key, length)) ||
           (address && strlen(address) == length && !strncmp(t->mgs, address, length));
}

static int add_targets(struct translation *t, const struct scope *host, const struct item *group,
                       struct item *role)
{
    const char *type = is_in_group(host, "mds") ? "mdt" : "ost";
    const char *index = NULL;
    int disks = (int)item_member_count(item_at(group, "disks"));
    int target = -1, mgt = -1;
    if (disks == 0)
        return refuse(t, host->item, "the server %s has no disks; list their sizes in hds",
                      host->item->key);
    if (read_text(t, host, "target_type", &type) < 0 || read_text(t, host, "index", &index) < 0 ||
        find_disk(t, host, "target", disks, &target) < 0 ||
        find_disk(t, host, "mgt_target", disks, &mgt) < 0)
        return -1;
    type += strspn(type, "-");
    bool is_mdt = strcasecmp(type, "mdt") == 0;
    if (!is_mdt && strcasecmp(type, "ost") != 0)
        return refuse(t, look_up(t, host, "target_type"), "'%s' is neither mdt nor ost", type);
    if (target < 0)
        target = mgt == 0 && disks > 1;
    if (mgt < 0 && is_mdt && !t->has_mgt &&
        (!t->mgs || is_mgs(t, host, item_text_at(group, "addresses"))))
        mgt = target;
    t->has_mgt |= mgt >= 0;

    AUTO_BUFFER targets = {0};
    for (int i = 0; i <= target || i <= mgt; i++) {
        buffer_printf(&targets, "%s%s", i ? " " : "", i == mgt ? "mgt" : i == target ? "" : "-");
        if (i == target)
            buffer_printf(&targets, "%s%s%s%s", i == mgt ? "+" : "", is_mdt ? "mdt" : "ost",
                          index ? ":" : "", index ?: "");
    }
    const char *text = keep(t, &targets);
    return text && item_add_text(role, "targets", text, host->item->line, t->err) ? 0 : -1;
}

static int add_server(struct translation *t, const struct scope *host, const struct item *group,
                      struct item *role)
{
    const char *partner = NULL;
    if (add_targets(t, host, group, role) < 0 ||
        carry(t, host, "lustre.backfstype", role, "backfstype", "") < 0 ||
        read_text(t, host, "failnode", &partner) < 0)
        return -1;
    if (!partner)
        return 0;
    if (!partner[strspn(partner, "0123456789.")] && !(partner = whole_address(t, partner, "@tcp")))
        return -1;
    return item_add_text(role, "failover", partner, host->item->line, t->err) ? 0 : -1;
}

static int add_hardware(struct translation *t, const struct scope *host, struct item *group)
{
    const struct item *sizes = look_up(t, host, "hds");
    const char *address = NULL;
    if (carry(t, host, "bootstrap_vm.cpus", group, "cpus", "") < 0 ||
        carry(t, host, "bootstrap_vm.memory_mbs", group, "memory", "M") < 0 ||
        read_text(t, host, "ip", &address) < 0)
        return -1;
    if (address &&
        (!(address = whole_address(t, address, "")) ||
         !item_add_text(group, "addresses", address, look_up(t, host, "ip")->line, t->err)))
        return -1;
    struct item *disks = item_add(group, "disks", ITEM_LIST, (sizes ?: group)->line, t->err);
    for (size_t i = 0; disks && i < item_member_count(sizes); i++)
        if (add_value(t, host, item_member(sizes, i), disks, NULL, "G") < 0)
            return -1;
    return disks ? 0 : -1;
}

/* Each host is a group of its own, as each has its own targets. */
static int add_host(struct translation *t, const struct scope *host)
{
    const struct item *item = host->item;
    bool is_client = is_in_group(host, "clients");
    if (!is_client && !is_in_group(host, "mds") && !is_in_group(host, "oss") &&
        !is_in_group(host, "servers"))
        return 0;
    if (item_at(t->nodes, item->key))
        return refuse(t, item, "line %d has the host %s already",
                      item_at(t->nodes, item->key)->line, item->key);
    if (item->count == 0)
        use(t, item);
    struct item *group = item_add(t->nodes, item->key, ITEM_MAP, item->line, t->err);
    struct item *roles = group ? item_add(group, "roles", ITEM_MAP, item->line, t->err) : NULL;
    if (!roles || !item_add(roles, "ssh", ITEM_MAP, item->line, t->err) ||
        add_hardware(t, host, group) < 0)
        return -1;
    struct item *role = item_add(roles, is_client ? "lustre-client" : "lustre-server", ITEM_MAP,
                                 item->line, t->err);
    if (!role || !is_client)
        return role ? add_server(t, host, group, role) : -1;
    t->client = t->client ?: item->key;
    return carry(t, host, "target_mount", role, "mount", "");
}

static int add_group(struct translation *t, const struct item *group, const struct scope *outer)
{
    const struct scope scope = {group, item_at(group, "vars"), outer};
    const struct item *hosts = item_at(group, "hosts");
    const struct item *children = item_at(group, "children");
    for (size_t i = 0; hosts && hosts->kind == ITEM_MAP && i < hosts->count; i++)
        if (add_host(t, &(struct scope){hosts->children[i], hosts->children[i], &scope}) < 0)
            return -1;
    for (size_t i = 0; children && children->kind == ITEM_MAP && i < children->count; i++)
        if (add_group(t, children->children[i], &scope) < 0)
            return -1;
    return 0;
}

/* TASSI runs it on the host, from which it logs in to the nodes. Here only a node can. */
static int add_test(struct translation *t, const struct scope *all, struct item *document)
{
    const struct item *script = item_at(document, "test") ? NULL : look_up(t, all, "test_script");
    if (!script)
        return 0;
    struct item *step = item_add(document, "test", ITEM_MAP, script->line, t->err);
    struct item *run = step ? item_add(step, "run", ITEM_MAP, script->line, t->err) : NULL;
    if (!run || (t->client && !item_add_text(step, "on", t->client, script->line, t->err)))
        return -1;
    return add_value(t, all, script, run, "file", "");
}

/* The keys of a lab file that the inventory has under all.vars.millrace_lab. */
static int add_own_keys(struct translation *t, struct item *document)
{
    const struct item *own = use(t, item_at(t->vars, "millrace_lab"));
    if (own && own->kind != ITEM_MAP)
        return refuse(t, own, "millrace_lab takes keys of a lab file, such as software");
    for (size_t i = 0; own && i < own->count; i++) {
        const struct item *child = own->children[i];
        if (item_at(document, child->key))
            return refuse(t, child, "%s comes from the inventory itself", child->key);
        if (!item_add_copy(document, child->key, child, t->err))
            return -1;
    }
    if (item_at(document, "software"))
        return 0;
    int line = (item_at(t->vars, "lustre") ?: document)->line;
    if (!getenv("LUSTRE_TREE")) {
        report(t->notices,
               "%s:%d: nodes get no Lustre but what their base has; set LUSTRE_TREE to "
               "an install tree",
               t->file, line);
        return 0;
    }
    struct item *software = item_add(document, "software", ITEM_MAP, line, t->err);
    return software && item_add_text(software, "tree", "${LUSTRE_TREE}", line, t->err) ? 0 : -1;
}

static const char *explain(const char *path, const char *key)
{
    static const char *const reasons[][2] = {
        {" repo version patch configure_args zfs lustre ",
         "Lustre and ZFS come ready built, from $LUSTRE_TREE or millrace_lab.software"},
        {" location boot_hdd_gbs ", "nodes start from Debian, or from millrace_lab.base"},
        {" root_pwd auth_keys ", "log in with 'millrace-lab shell'"},
        {" vm_dir ", "images are kept in the lab's cache"},
        {" target_mount mgt_mount ", "a server mounts each target at /mnt/ and its name"},
    };
    char word[32];
    snprintf(word, sizeof(word), " %s ", key);
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (strcasestr(reasons[i][0], word))
            return reasons[i][1];
    if (text_starts_with(key, "ansible_"))
        return "Ansible is not used";
    return strstr(path, ".vars.") || strstr(path, ".hosts.")
               ? "nothing reads it"
               : "nodes come from the groups clients, mds and oss";
}

static bool has_used_part(const struct translation *t, const struct item *item)
{
    for (size_t i = 0; i < item->count; i++)
        if (has_used_part(t, item->children[i]))
            return true;
    return is_used(t, item);
}

static void give_notices(const struct translation *t, const struct item *map, struct buffer *path)
{
    size_t length = path->length;
    for (size_t i = 0; map->kind == ITEM_MAP && i < map->count; i++) {
        const struct item *item = map->children[i];
        buffer_printf(path, "%s%s", length ? "." : "", item->key);
        if (has_used_part(t, item) || strcasecmp(item->key, "vars") == 0) {
            if (!is_used(t, item))
                give_notices(t, item, path);
        } else {
            report(t->notices, "%s:%d: %s has no meaning here: %s", t->file, item->line,
                   buffer_text(path), explain(buffer_text(path), item->key));
        }
        buffer_truncate(path, length);
    }
}

static int translate(struct translation *t, const struct item *all, struct item *document)
{
    const struct scope top = {all, t->vars, NULL};
    if (read_text(t, &top, "network.addr", &t->network) < 0 ||
        carry(t, &top, "network.addr", document, "network", "") < 0 ||
        read_text(t, &top, "lustre.mgs_node", &t->mgs) < 0 ||
        !(t->nodes = item_add(document, "nodes", ITEM_MAP, all->line, t->err)) ||
        add_group(t, all, NULL) < 0)
        return -1;
    if (t->nodes->count == 0)
        return refuse(t, all, "this inventory has no hosts in the groups clients, mds or oss");
    if (!t->has_mgt)
        return refuse(t, look_up(t, &top, "lustre.mgs_node") ?: all,
                      "no host can be the MGS; give one in the group mds a mgt_target");
    return add_own_keys(t, document) < 0 || add_test(t, &top, document) < 0
               ? -1
               : buffer_check(&t->used, t->err);
}

struct item *tassi_translate(const char *file, const struct item *inventory,
                             const struct reporter *notices, struct error *err)
{
    const struct item *all = item_at(inventory, "all");
    __attribute__((cleanup(translation_free))) struct translation t = {
        file, notices, err, item_at(all, "vars"), .network = "10.77.0"};
    AUTO(item) document = item_add(NULL, NULL, ITEM_MAP, all->line, err);
    AUTO_BUFFER path = {0};
    if (!document || translate(&t, all, document) < 0)
        return NULL;
    give_notices(&t, inventory, &path);
    return TAKE(document);
}
