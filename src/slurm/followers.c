#include "slurm/followers.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "slurm/query.h"

enum { ID, ARRAY_NAME, STATE, UID, NAME };
static const char *const columns[] = {"JobID", "JobArrayID", "State", "UserID", "Name", NULL};

static int add_unsettled(const struct config *config, const char *filter, const char *name,
                         struct buffer *ids, struct error *err)
{
    AUTO_TABLE table = {0};
    if (query_jobs(config, filter, columns, &table, err) < 0)
        return -1;
    for (size_t i = 0; i < table.rows; i++) {
        char *const *row = table_row(&table, i);
        if ((strcmp(row[STATE], "COMPLETING") == 0 || strcmp(row[STATE], "STAGE_OUT") == 0) &&
            (!name || strcmp(row[NAME], name) == 0))
            buffer_printf(ids, ":%s", query_exact_id(row));
    }
    return buffer_check(ids, err);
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

int followers_defer(const struct config *config, const char *id, const char *dependency,
                    struct error *err)
{
    AUTO_TABLE table = {0};
    AUTO_BUFFER named = {0};
    AUTO_BUFFER unsettled = {0};
    char *const *own = query_job(config, id, columns, &table, err);
    AUTO_FREE char *user = own ? text_format(err, "--user=%s", own[UID]) : NULL;
    bool is_singleton = strcasestr(dependency, "singleton");
    list_named_jobs(dependency, &named);
    if (!user || buffer_check(&named, err) < 0 ||
        (named.length > 0 && add_unsettled(config, named.data, NULL, &unsettled, err) < 0) ||
        (is_singleton && add_unsettled(config, user, own[NAME], &unsettled, err) < 0))
        return -1;
    if (unsettled.length == 0)
        return 0;
    /* The old dependency has been met, or this hook would not be running. */
    bool stays_singleton = is_singleton && !strchr(dependency, '?');
    AUTO_FREE char *setting = text_format(err, "Dependency=afterburstbuffer%s%s", unsettled.data,
                                          stays_singleton ? ",singleton" : "");
    return setting ? query_update_job(config, query_exact_id(own), setting, err) : -1;
}
