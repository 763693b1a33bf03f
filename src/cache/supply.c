#include "cache/supply.h"

#include <string.h>

#include "base/dir.h"
#include "cache/donors.h"
#include "move/stream.h"

bool supply_is_ready(const struct cache *cache, const char *dataset, const char *digest)
{
    AUTO_TREES trees = {0};
    struct error ignored;
    cache_list(cache, dataset, &trees, &ignored);
    for (size_t i = 0; i < trees.count; i++)
        if (tree_has_digest(trees.items[i], digest))
            return true;
    return false;
}

struct supply {
    struct donors donors;
    struct line *line;
};

static int send_entry(void *context, const struct entry *wanted, struct error *err)
{
    const struct supply *supply = context;
    int data = supply->donors.items[0].data;
    struct entry local = *wanted;
    AUTO_FD int fd = -1;
    if (S_ISDIR(wanted->mode))
        fd = dir_open(data, wanted->path);
    else if (donors_find(&supply->donors, wanted))
        fd = mover_open(data, wanted->path, &local, err);
    return stream_send(supply->line, fd, &local, err) < 0 ? -1 : 0;
}

int supply_tree(struct tree *tree, bool is_granted, struct line *line, struct error *err)
{
    struct supply supply = {{.items = {{.tree = tree, .data = -1}}, .count = 1}, line};
    json_auto_t *terms = json_pack("{sb}", "granted", is_granted);
    AUTO_FD int wanted = donor_open(&supply.donors.items[0], err) < 0 ? -1 : file_scratch(err);
    int result = wanted < 0 || line_send(line, terms, err) < 0 ||
                         stream_receive_listing(line, wanted, err) < 0
                     ? -1
                     : listing_read(wanted, send_entry, &supply, err);
    donors_release(&supply.donors);
    return result;
}

int supply_dataset(const struct cache *cache, const json_t *request, struct line *line,
                   struct error *err)
{
    AUTO_TREES trees = {0};
    const char *credentials = json_text_at(request, "credentials");
    AUTO_FREE char *root = json_to_bytes(json_object_get(request, "root"), err);
    if (!root || cache_list(cache, json_text_at(request, "dataset"), &trees, err) < 0)
        return -1;
    struct tree **best = NULL;
    int best_score = 0;
    for (size_t i = 0; i < trees.count; i++) {
        const struct tree *tree = trees.items[i];
        int score = 4 * tree_has_digest(tree, json_text_at(request, "digest")) +
                    2 * (tree->state == TREE_READY) + strings_contain(&tree->grants, credentials);
        if (tree->kind == TREE_SEALED && tree->state != TREE_BUILDING && tree->root &&
            strcmp(tree->root, root) == 0 && score >= best_score) {
            best = &trees.items[i];
            best_score = score;
        }
    }
    if (!best)
        return error_set(err, ENOENT, "it is not in this node's cache");
    bool is_granted = strings_contain(&(*best)->grants, credentials);
    return supply_tree(TAKE(*best), is_granted, line, err);
}
