#include "cache/donors.h"

#include <string.h>

#include "base/text.h"

void donors_release(struct donors *donors)
{
    while (donors->count > 0) {
        struct donor *donor = &donors->items[--donors->count];
        cleanup_db(&donor->index);
        close_fd(&donor->data);
        if (donors->pin)
            tree_unpin(donor->tree, donors->pin);
        tree_free(donor->tree);
    }
    free(TAKE(donors->pin));
}

/* A private tree has been in a job's hands, so it serves only that user, and only once idle. */
static bool may_serve(const struct tree *tree, const struct tree *heir)
{
    if (tree->state == TREE_BUILDING || heir->kind == TREE_UPPER)
        return false;
    /* A dataset's name is only a hash, and a user can choose a path that has another's. */
    if (!tree->root || strcmp(tree->root, heir->root) != 0)
        return false;
    return tree->kind == TREE_SEALED ||
           (tree->kind == heir->kind && tree->uid == heir->uid && tree->pins.count == 0);
}

/* Takes those of the heir's own kind first: their files are linked, where others must be copied. */
static int pin_best(struct donors *donors, struct trees *trees, const struct tree *heir,
                    struct error *err)
{
    for (int round = 0; round < 2; round++) {
        for (size_t i = trees->count; i-- > 0 && donors->count < MOST_DONORS;) {
            struct tree *tree = trees->items[i];
            if (!tree || !may_serve(tree, heir) || (round == 0 && tree->kind != heir->kind))
                continue;
            if (tree_pin(tree, donors->pin, err) < 0)
                return -1;
            donors->items[donors->count++] = (struct donor){
                .tree = TAKE(trees->items[i]),
                .data = -1,
                .granted = strings_contain(&tree->grants, heir->grants.items[0]),
            };
        }
    }
    return 0;
}

int donors_gather(struct donors *donors, const struct cache *cache, const char *dataset,
                  const struct tree *heir, const char *job, struct error *err)
{
    AUTO_TREES trees = {0};
    if (!(donors->pin = text_format(err, "%s+donor", job)))
        return -1;
    AUTO_FD int lock = cache_lock(cache, err);
    if (lock < 0 || cache_list(cache, dataset, &trees, err) < 0 ||
        pin_best(donors, &trees, heir, err) < 0)
        return -1;
    close_fd(&lock);

    /* One that cannot be opened just has nothing to give. */
    for (size_t i = 0; i < donors->count; i++)
        donor_open(&donors->items[i], err);
    return 0;
}

int donor_open(struct donor *donor, struct error *err)
{
    if ((donor->data = tree_open_part(donor->tree, "data", err)) < 0)
        return -1;
    return (donor->index = index_open_tree(donor->tree, err)) ? 0 : -1;
}

static bool is_intact(const struct donor *donor, const struct index_row *row)
{
    struct entry local;
    if (entry_stat_below(donor->data, row->source.path, ENTRY_CACHED, &local) < 0)
        return false;
    if (donor->tree->kind != TREE_SEALED)
        return entry_same_version(&local, &row->local);
    return S_ISREG(local.mode) && local.size == row->source.size;
}

const struct donor *donors_find(const struct donors *donors, const struct entry *entry)
{
    AUTO_INDEX_ROW row = INDEX_ROW_INIT;
    struct error ignored;
    for (size_t i = 0; S_ISREG(entry->mode) && i < donors->count; i++) {
        const struct donor *donor = &donors->items[i];
        if (donor->index && index_get(donor->index, entry->path, &row, &ignored) > 0 &&
            !(row.source.flags & ENTRY_DENIED) && entry_same_version(&row.source, entry) &&
            is_intact(donor, &row))
            return donor;
    }
    return NULL;
}
