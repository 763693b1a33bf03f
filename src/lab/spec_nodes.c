#include <arpa/inet.h>
#include <string.h>

#include "base/text.h"
#include "lab/reading.h"

static int check_name(struct reading *r, const struct item *item, const char *name)
{
    if (strcasecmp(name, "all") == 0 || strcasecmp(name, "host") == 0)
        return reading_refuse(r, item, "'%s' has a meaning in tests; choose another name", name);
    return 0;
}

static int read_address(struct reading *r, const struct item *item, const char *network,
                        struct node *node)
{
    struct in_addr parsed;
    if (!(node->address = read_value(r, item, VALUE_WORD)))
        return -1;
    if (inet_pton(AF_INET, node->address, &parsed) != 1 ||
        !text_starts_with(node->address, network) || node->address[strlen(network)] != '.' ||
        (ntohl(parsed.s_addr) & 255) % 255 == 0)
        return reading_refuse(r, item, "%s is not an address from %s.1 to %s.254; see 'network'",
                              node->address, network, network);
    for (const struct node *other = r->spec->nodes; other < node; other++)
        if (other->address && strcmp(other->address, node->address) == 0)
            return reading_refuse(r, item, "%s already has %s", other->name, node->address);
    return 0;
}

static int add_node(struct reading *r, const struct item *item, const struct group *group,
                    int index, const char *network)
{
    struct spec *spec = r->spec;
    const struct item *names = item_at(item, "names");
    const struct item *addresses = item_at(item, "addresses");
    if (spec->node_count == LIMIT_LAB_NODES)
        return reading_refuse(r, item, "a cluster may have %d nodes", LIMIT_LAB_NODES);
    struct node *node = &spec->nodes[spec->node_count++];
    *node = (struct node){.name = group->name, .group = group, .index = index};
    if (names)
        node->name = read_value(r, item_member(names, (size_t)index - 1), VALUE_NAME);
    else if (item_at(item, "count"))
        node->name = reading_keep(r, text_format(r->err, "%s%d", group->name, index));
    if (!node->name || check_name(r, item, node->name) < 0)
        return -1;
    for (const struct node *other = spec->nodes; other < node; other++)
        if (strcasecmp(other->name, node->name) == 0)
            return reading_refuse(r, item, "line %d already has a node %s", other->group->line,
                                  node->name);
    return addresses ? read_address(r, item_member(addresses, (size_t)index - 1), network, node)
                     : 0;
}

static int read_disks(struct reading *r, const struct item *disks, struct group *group)
{
    group->disk_count = item_member_count(disks);
    if (group->disk_count > LIMIT_LAB_DISKS)
        return reading_refuse(r, disks, "a node may have %d disks", LIMIT_LAB_DISKS);
    if (!(group->disks = reading_array(r, group->disk_count, sizeof(*group->disks))))
        return -1;
    for (size_t i = 0; i < group->disk_count; i++)
        if (read_size(r, item_member(disks, i), 1 << 20, &group->disks[i]) < 0)
            return -1;
    return 0;
}

static int read_group(struct reading *r, const struct item *item, struct group *group,
                      const char *network)
{
    *group = (struct group){.line = item->line, .cpus = 1, .memory = 512 << 20};
    const struct item name = {.kind = ITEM_TEXT, .line = item->line, .text = item->key};
    const struct item *lists[] = {item_at(item, "names"), item_at(item, "addresses")};
    int count = (int)(item_member_count(lists[0]) ?: item_member_count(lists[1]) ?: 1);
    if (!(group->name = read_value(r, &name, VALUE_NAME)) || check_name(r, item, group->name) < 0 ||
        read_keys(r, item, "a group",
                  WORDS("count", "names", "addresses", "cpus", "memory", "disks", "roles", "setup",
                        "boot")) < 0 ||
        read_count(r, item, "count", LIMIT_LAB_NODES, &count) < 0 ||
        read_count(r, item, "cpus", 255, &group->cpus) < 0 ||
        read_size(r, item_at(item, "memory"), 128 << 20, &group->memory) < 0 ||
        read_disks(r, item_at(item, "disks"), group) < 0 ||
        read_roles(r, item_at(item, "roles"), group) < 0 ||
        read_script(r, item_at(item, "setup"), &group->setup) < 0 ||
        read_script(r, item_at(item, "boot"), &group->boot) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i] && item_member_count(lists[i]) != (size_t)count)
            return reading_refuse(r, lists[i], "%s must list one for each node, and there are %d",
                                  lists[i]->key, count);
    for (int index = 1; index <= count; index++)
        if (add_node(r, item, group, index, network) < 0)
            return -1;
    return 0;
}

static bool is_taken(const struct spec *spec, const char *address)
{
    for (size_t i = 0; i < spec->node_count; i++)
        if (spec->nodes[i].address && strcmp(spec->nodes[i].address, address) == 0)
            return true;
    return false;
}

static int settle(struct reading *r, struct node *node, const char *network)
{
    const struct spec *spec = r->spec;
    for (const struct group *group = spec->groups; group < spec->groups + spec->group_count;
         group++)
        if (group != node->group && strcasecmp(group->name, node->name) == 0)
            return reading_refuse(r, group, "a node of the group %s is called %s too",
                                  node->group->name, node->name);
    for (int last = 1; !node->address; last++) {
        AUTO_FREE char *address = text_format(r->err, "%s.%d", network, last);
        if (!address)
            return -1;
        if (!is_taken(spec, address) && !(node->address = reading_keep(r, TAKE(address))))
            return -1;
    }
    return 0;
}

int read_nodes(struct reading *r, const struct item *document)
{
    struct spec *spec = r->spec;
    const struct item *groups = item_at(document, "nodes");
    const char *network = "10.77.0";
    struct in_addr parsed;
    if (read_at(r, document, "network", VALUE_WORD, &network) < 0)
        return -1;
    AUTO_FREE char *first = text_format(r->err, "%s.1", network);
    if (!first)
        return -1;
    if (inet_pton(AF_INET, first, &parsed) != 1)
        return reading_refuse(r, item_at(document, "network"),
                              "'%s' is not three numbers such as 10.77.0", network);
    if (!groups || groups->kind != ITEM_MAP || groups->count == 0)
        return reading_refuse(r, groups ? groups : document,
                              "'nodes' must name groups, as in 'nodes: {client: {count: 2}}'");
    if (!(spec->groups = reading_array(r, groups->count, sizeof(*spec->groups))) ||
        !(spec->nodes = reading_array(r, LIMIT_LAB_NODES, sizeof(*spec->nodes))))
        return -1;
    for (size_t i = 0; i < groups->count; i++)
        if (read_group(r, groups->children[i], &spec->groups[spec->group_count++], network) < 0)
            return -1;
    for (size_t i = 0; i < spec->node_count; i++)
        if (settle(r, &spec->nodes[i], network) < 0)
            return -1;
    return 0;
}
