#include "queue/reach.h"

struct reach {
    const struct ticket *ticket;
};

struct reach *reach_open(const struct config *config, const struct ticket *ticket,
                         struct error *err)
{
    struct reach *reach = malloc(sizeof(*reach));
    if (reach)
        *reach = (struct reach){ticket};
    else
        error_memory(err);
    return reach;
}

void reach_close(struct reach *reach)
{
    free(reach);
}

int reach_starts(struct reach *reach, int root, const char *path, struct error *err)
{
    return 1;
}

int reach_enters(struct reach *reach, const struct walk_item *item, struct error *err)
{
    return 1;
}

int reach_covers(struct reach *reach, const struct walk_item *item, struct error *err)
{
    return reach->ticket->reach == REACH_ALL || (int64_t)item->entry.uid == reach->ticket->uid;
}
