#include "catalog/places.h"

#include "catalog/rows.h"

struct fact_name {
    char text[sizeof(struct fs_place)];
};

static struct fact_name name_of(const char *what, const struct fs_place *place)
{
    struct fact_name name;
    snprintf(name.text, sizeof(name.text), "%.8s %s %s", what, place->log, place->user);
    return name;
}

static int get(struct catalog *catalog, struct fact_name name, int64_t *value, struct error *err)
{
    return rows_numbers(catalog, "fact", DB_ARGS(db_text(name.text)), (uint64_t *)value, 1, err);
}

static int set(struct catalog *catalog, struct fact_name name, int64_t value, struct error *err)
{
    return rows_write(catalog, "set_fact", DB_ARGS(db_text(name.text), db_int(value)), err);
}

int places_recall(struct catalog *catalog, struct fs_place *place, struct error *err)
{
    HOLD(&catalog->lock);
    return get(catalog, name_of("stamp", place), &place->stamp, err) < 0
               ? -1
               : get(catalog, name_of("position", place), &place->position, err);
}

int places_store(struct catalog *catalog, const struct fs_feed *feed, struct error *err)
{
    const struct fs_place *place;
    for (size_t i = 0; (place = fs_feed_place(feed, i)); i++)
        if (set(catalog, name_of("stamp", place), place->stamp, err) < 0 ||
            set(catalog, name_of("position", place), place->position, err) < 0)
            return -1;
    return 0;
}
