/* What the double knows of each file. */
#include <search.h>
#include <sys/mman.h>

#include "double.h"

static void *nodes;
static uint64_t last_version;

static int compare(const void *one, const void *other)
{
    uint64_t a = *(const uint64_t *)one, b = *(const uint64_t *)other;
    return (a > b) - (a < b);
}

struct node *node_find(uint64_t ino)
{
    struct node **found = tfind(&ino, &nodes, compare);
    return found ? *found : NULL;
}

/* The descriptor that it keeps makes sure that no other file gets its number. */
struct node *node_at(int dir, const char *name)
{
    struct stat about;
    if (fstatat(dir, name, &about, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    struct node *node = node_find(about.st_ino);
    if (node)
        return node;
    node = malloc(sizeof(*node));
    *node = (struct node){about.st_ino, openat(dir, name, O_PATH | O_NOFOLLOW),
                          S_ISREG(about.st_mode) ? memfd_create("data", 0) : -1, .next_mdt = -1,
                          .version = ++last_version};
    tsearch(node, &nodes, compare);
    return node;
}

void node_link(struct node *node, struct node *parent, const char *name)
{
    struct link **end = &node->links;
    while (*end)
        end = &(*end)->next;
    *end = calloc(1, sizeof(**end) + strlen(name) + 1);
    (*end)->parent = parent;
    memcpy((*end)->name, name, strlen(name));
}

void node_unlink(struct node *node, const struct node *parent, const char *name)
{
    struct link **at = &node->links;
    while (*at && ((*at)->parent != parent || strcmp((*at)->name, name) != 0))
        at = &(*at)->next;
    AUTO_FREE struct link *gone = *at;
    if (gone)
        *at = gone->next;
}

/* Lustre keeps whole seconds. */
void node_stat(const struct node *node, struct stat *about)
{
    struct stat data;
    fstat(node->fd, about);
    about->st_atim.tv_nsec = about->st_mtim.tv_nsec = about->st_ctim.tv_nsec = 0;
    if (fstat(pcc_data(node), &data) < 0)
        return;
    about->st_size = data.st_size;
    about->st_blocks = node->flags & LUSTRE_RELEASED ? data.st_size > 0 : data.st_blocks;
}

void node_changed(struct node *node)
{
    pcc_invalidate(node);
    node->version = ++last_version;
}

void node_swap_data(struct node *one, struct node *other)
{
    struct node was = *one;
    one->data = other->data;
    one->version = other->version;
    one->striping = other->striping;
    other->data = was.data;
    other->version = was.version;
    other->striping = was.striping;
}

uint64_t node_version(const struct node *node)
{
    return node->flags & LUSTRE_RELEASED ? 0 : node->version;
}

static int get_version(const struct caller *caller, struct call *call)
{
    call->number[0] = node_version(caller->node);
    return 0;
}

static char *write_path(const struct link *link, char *text)
{
    if (link->parent->links)
        text = stpcpy(write_path(link->parent->links, text), "/");
    return stpcpy(text, link->name);
}

/* INO LINK: the path, and the number of the next link, or of this if it is the last. */
static int get_path(const struct caller *caller, struct call *call)
{
    const struct node *node = node_find(call->number[0]);
    const struct link *link = node ? node->links : NULL;
    uint64_t at = 0;
    if (caller->who->uid != 0)
        return EPERM;
    if (!link) {
        *call->text = '\0';
        return node == node_of(FUSE_ROOT_ID) ? 0 : ENOENT;
    }
    for (; at < call->number[1] && link->next; at++)
        link = link->next;
    write_path(link, call->text);
    call->number[1] += link->next != NULL;
    return 0;
}

/* INO */
static int get_mdt(const struct caller *caller, struct call *call)
{
    const struct node *node = node_find(call->number[0]);
    call->number[0] = node ? (uint64_t)node->mdt : 0;
    return node ? 0 : ENOENT;
}

/* INDEX: for the next directory that is made in this one. */
static int choose_mdt(const struct caller *caller, struct call *call)
{
    caller->node->next_mdt = (int)call->number[0];
    return call->number[0] < MDTS ? 0 : EINVAL;
}

const struct handler node_handlers[] = {
    {"version", get_version}, {"path", get_path}, {"mdt", get_mdt}, {"choose_mdt", choose_mdt}, {0},
};
