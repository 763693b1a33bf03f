#include "slurm/followers.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "slurm/query.h"

enum { ID, STATE, UID, NAME };
static const char *const columns[] = {"JobID", "State", "UserID", "Name", NULL};

enum { LONGEST_PAUSE_MS = 15000, SLURM_WAIT_MS = 10 * 60 * 1000 };

/* A slurmctld that does not answer is probably restarting. */
static int ask(const struct config *config, const char *filter, struct table *table,
               struct error *err)
{
    int64_t give_up = clock_steady_ms() + SLURM_WAIT_MS;
    for (int64_t pause = 500; query_jobs(config, filter, columns, table, err) < 0;
         clock_back_off(&pause, LONGEST_PAUSE_MS)) {
        table_free(table);
        if (err->code != EIO || clock_steady_ms() > give_up)
            return -1;
    }
    return 0;
}

/* Appends the ids of the jobs that have ended but may still have output on a node. */
static int add_unsettled(const struct config *config, const char *filter, const char *name,
                         struct buffer *ids, struct error *err)
{
    AUTO_TABLE table = {0};
    if (ask(config, filter, &table, err) < 0)
        return -1;
    for (size_t i = 0; i < table.rows; i++) {
        char *const *row = table_row(&table, i);
        if ((strcmp(row[STATE], "COMPLETING") == 0 || strcmp(row[STATE], "STAGE_OUT") == 0) &&
            (!name || strcmp(row[NAME], name) == 0))
            buffer_printf(ids, "%s%s", ids->length ? "," : "--jobs=", row[ID]);
    }
    return buffer_check(ids, err);
}

static int add_namesakes(const struct config *config, const char *id, struct buffer *ids,
                         struct error *err)
{
    AUTO_TABLE own = {0};
    AUTO_FREE char *filter = text_format(err, "--jobs=%s", id);
    if (!filter || ask(config, filter, &own, err) < 0)
        return -1;
    if (own.rows == 0)
        return 0;
    AUTO_FREE char *user = text_format(err, "--user=%s", table_row(&own, 0)[UID]);
    return user ? add_unsettled(config, user, table_row(&own, 0)[NAME], ids, err) : -1;
}

/* In "afterok:12_3:14+5", the numbers after '_' and '+' are an array index and minutes. */
static void list_named_jobs(const char *dependency, struct buffer *filter)
{
    for (const char *at = dependency; *at; at++) {
        if (isdigit((unsigned char)*at) && (at == dependency || strchr(":,?", at[-1])))
            buffer_printf(filter, "%s%.*s",
                          filter->length ? "," : "--jobs=", (int)strspn(at, "0123456789"), at);
    }
}

int followers_wait(const struct config *config, const char *id, const char *dependency,
                   struct error *err)
{
    AUTO_BUFFER named = {0};
    AUTO_BUFFER waited = {0};
    list_named_jobs(dependency, &named);
    if (buffer_check(&named, err) < 0 ||
        (named.length > 0 && add_unsettled(config, named.data, NULL, &waited, err) < 0) ||
        (strcasestr(dependency, "singleton") && add_namesakes(config, id, &waited, err) < 0))
        return -1;
    for (int64_t pause = 200; waited.length > 0;) {
        AUTO_FREE char *filter = buffer_take(&waited, err);
        clock_back_off(&pause, LONGEST_PAUSE_MS);
        if (!filter || add_unsettled(config, filter, NULL, &waited, err) < 0)
            return -1;
    }
    return 0;
}
