#include "lore/threading.h"

#include <string.h>
#include <xxhash.h>

#include "lore/containers.h"

enum { WINDOW_SECONDS = 30 * 86400 };
/* The setting "threading", which an intake sets to 0. */
enum { BY_REFERENCES = 1, BY_SUBJECT_TOO };

struct node {
    int64_t id, thread, date;
    uint64_t subject; /* with its list; 0 if it may not join by that */
    guint leader;     /* a node of the same thread that came no later */
    guint first;      /* of a leader: the earliest in its thread by references */
    bool is_reply, is_first;
};

/* A node's own key, or one that it refers to. */
struct mention {
    int64_t key;
    guint node;
} __attribute__((packed));

struct forest {
    GArray *nodes, *mentions;
};

static int add_node(void *context, struct db_row *row, struct error *err)
{
    struct forest *forest = context;
    size_t list_length, length;
    const char *list = db_row_bytes(row, 6, &list_length);
    uint64_t subject = (uint64_t)db_row_int(row, 4);
    struct node node = {
        .id = db_row_int(row, 0),
        .thread = db_row_int(row, 2),
        .date = db_row_int(row, 3),
        .leader = forest->nodes->len,
        .first = forest->nodes->len,
        .is_reply = db_row_int(row, 5),
    };
    node.subject = subject && node.date ? XXH3_64bits_withSeed(list, list_length, subject) : 0;
    g_array_append_val(forest->nodes, node);
    struct mention mention = {db_row_int(row, 1), node.leader};
    g_array_append_val(forest->mentions, mention);
    const char *references = db_row_bytes(row, 7, &length);
    for (size_t at = 0; at + sizeof(int64_t) <= length; at += sizeof(int64_t)) {
        int64_t key;
        memcpy(&key, references + at, sizeof(key));
        mention.key = GINT64_FROM_LE(key);
        g_array_append_val(forest->mentions, mention);
    }
    return 0;
}

static guint leader_of(struct node *nodes, guint at)
{
    while (nodes[at].leader != at)
        at = nodes[at].leader = nodes[nodes[at].leader].leader;
    return at;
}

static void join(struct node *nodes, guint one, guint other)
{
    guint a = leader_of(nodes, one), b = leader_of(nodes, other);
    nodes[MAX(a, b)].leader = MIN(a, b);
}

static int compare_mentions(const void *first, const void *second)
{
    const struct mention *a = first, *b = second;
    return (a->key > b->key) - (a->key < b->key);
}

static void join_by_references(struct node *nodes, GArray *mentions)
{
    g_array_sort(mentions, compare_mentions);
    const struct mention *all = (void *)mentions->data;
    for (guint i = 1; i < mentions->len; i++)
        if (all[i].key == all[i - 1].key)
            join(nodes, all[i].node, all[i - 1].node);
}

static int compare_times(const struct node *a, const struct node *b)
{
    if (a->date != b->date)
        return a->date < b->date ? -1 : 1;
    return a->is_reply - b->is_reply;
}

static int compare_subjects(const void *first, const void *second, void *nodes)
{
    const struct node *a = (struct node *)nodes + *(const guint *)first;
    const struct node *b = (struct node *)nodes + *(const guint *)second;
    if (a->subject != b->subject)
        return a->subject < b->subject ? -1 : 1;
    return compare_times(a, b);
}

static void mark_firsts(struct node *nodes, guint count)
{
    for (guint i = 0; i < count; i++) {
        struct node *leader = &nodes[leader_of(nodes, i)];
        if (compare_times(&nodes[i], &nodes[leader->first]) < 0)
            leader->first = i;
    }
    for (guint i = 0; i < count; i++)
        nodes[i].is_first = compare_times(&nodes[i], &nodes[nodes[leader_of(nodes, i)].first]) == 0;
}

static void join_by_subject(struct node *nodes, guint count)
{
    AUTO_GFREE guint *order = g_new(guint, count + 1);
    for (guint i = 0; i < count; i++)
        order[i] = i;
    mark_firsts(nodes, count);
    qsort_r(order, count, sizeof(*order), compare_subjects, nodes);
    int64_t start = 0;
    for (guint i = 0; i < count; i++) {
        const struct node *node = &nodes[order[i]], *last = &nodes[order[i ? i - 1 : 0]];
        bool is_alike = i > 0 && node->subject != 0 && node->subject == last->subject;
        if (is_alike && !node->is_first)
            continue;
        if (is_alike && node->date - (node->is_reply ? last->date : start) <= WINDOW_SECONDS)
            join(nodes, order[i], order[i - 1]);
        else
            start = node->date;
    }
}

static int save(struct db *db, struct node *nodes, guint count, struct error *err)
{
    for (guint i = 0; i < count; i++) {
        int64_t old = nodes[i].thread, thread = nodes[leader_of(nodes, i)].id;
        if (thread != old &&
            (db_run(db, "move_message", DB_ARGS(db_int(nodes[i].id), db_int(thread)), NULL, NULL,
                    err) < 0 ||
             db_run(db, "drop_thread", DB_ARGS(db_int(thread)), NULL, NULL, err) < 0 ||
             (old && db_run(db, "drop_thread", DB_ARGS(db_int(old)), NULL, NULL, err) < 0)))
            return -1;
    }
    return 0;
}

int threading_update(struct lore *lore, bool by_subject, struct error *err)
{
    int64_t done, wanted = by_subject ? BY_SUBJECT_TOO : BY_REFERENCES;
    if (lore_setting(lore, "threading", &done, err) < 0)
        return -1;
    if (done == wanted)
        return 0;
    g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct node));
    g_autoptr(GArray) mentions = g_array_new(false, false, sizeof(struct mention));
    if (db_run(lore->db, "links", NULL, add_node, &(struct forest){list, mentions}, err) < 0)
        return -1;
    struct node *nodes = (void *)list->data;
    join_by_references(nodes, mentions);
    if (by_subject)
        join_by_subject(nodes, list->len);
    if (db_script(lore->db, "begin", err) < 0 || save(lore->db, nodes, list->len, err) < 0 ||
        lore_set(lore, "threading", wanted, err) < 0 || lore_set(lore, "topics", 0, err) < 0)
        return -1;
    return db_script(lore->db, "commit", err);
}
