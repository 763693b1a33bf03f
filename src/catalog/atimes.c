#include "catalog/atimes.h"

#include "catalog/rows.h"

int atimes_are_indexed(struct catalog *catalog, struct error *err)
{
    uint64_t unused;
    HOLD(&catalog->lock);
    return rows_numbers(catalog, "find_atime_index", NULL, &unused, 1, err);
}

static int look_for_index(const struct catalog_config *config, struct error *err)
{
    AUTO(catalog) catalog = catalog_open(config, CATALOG_READ, err);
    return catalog ? atimes_are_indexed(catalog, err) : -1;
}

int atimes_index(const struct catalog_config *config, struct error *err)
{
    int found = look_for_index(config, err);
    if (found != 0)
        return found < 0 ? -1 : 0;
    AUTO(catalog) catalog = catalog_open(config, CATALOG_WRITE_TURN, err);
    return !catalog || rows_run(catalog, "add_atime_index", NULL, NULL, NULL, err) < 0 ? -1 : 1;
}

int atimes_narrow(struct catalog *catalog, enum catalog_state state, int64_t start, int64_t count,
                  int64_t *end, struct error *err)
{
    uint64_t atime;
    HOLD(&catalog->lock);
    int found = rows_numbers(catalog, "nth_atime",
                             DB_ARGS(db_int(state), db_int(start), db_int(*end), db_int(count)),
                             &atime, 1, err);
    if (found > 0)
        *end = (int64_t)atime;
    return found < 0 ? -1 : 0;
}
