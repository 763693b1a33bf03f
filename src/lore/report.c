#include "lore/report.h"

#include <math.h>

#include "lore/containers.h"

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

static json_t *share_of(int64_t part, int64_t whole)
{
    return whole > 0 ? json_real(round(1e4 * (double)part / (double)whole) / 1e4) : json_null();
}

static void add_share(json_t *row)
{
    json_object_set_new(row, "answered_share",
                        share_of(json_int_at(row, "answered"), json_int_at(row, "questions")));
}

static int add_seconds(void *waits, struct db_row *row, struct error *err)
{
    int64_t seconds = db_row_int(row, 0);
    g_array_append_val(waits, seconds);
    return 0;
}

static json_t *percentile(const GArray *sorted, size_t percent)
{
    size_t rank = (sorted->len * percent + 99) / 100;
    return rank > 0 ? json_integer(g_array_index(sorted, int64_t, rank - 1)) : json_null();
}

static int add_waits(json_t *figures, const char *key, struct lore *lore, bool to_answer,
                     struct error *err)
{
    static const struct {
        const char *name;
        int64_t seconds;
    } spans[] = {{"under 1 hour", HOUR},
                 {"1 to 6 hours", 6 * HOUR},
                 {"6 to 24 hours", DAY},
                 {"1 to 7 days", 7 * DAY},
                 {"over 7 days", INT64_MAX}};
    g_autoptr(GArray) waits = g_array_new(false, false, sizeof(int64_t));
    if (db_run(lore->db, "waits", DB_ARGS(db_int(to_answer)), add_seconds, waits, err) < 0)
        return -1;
    json_t *rows = json_array();
    for (guint i = 0, next = 0; i < G_N_ELEMENTS(spans); i++) {
        guint first = next;
        while (next < waits->len && g_array_index(waits, int64_t, next) < spans[i].seconds)
            next++;
        json_array_append_new(rows, json_pack("{ss,sI}", "span", spans[i].name, "questions",
                                              (json_int_t)(next - first)));
    }
    json_object_set_new(figures, key,
                        json_pack("{so,so,so}", "median_seconds", percentile(waits, 50),
                                  "p90_seconds", percentile(waits, 90), "spans", rows));
    return 0;
}

static int add_year_categories(void *years, struct db_row *row, struct error *err)
{
    size_t i;
    json_t *year;
    AUTO_GFREE char *category = lore_text(row, 1);
    json_array_foreach (years, i, year) {
        if (json_int_at(year, "year") != db_row_int(row, 0))
            continue;
        if (!json_object_get(year, "categories"))
            json_object_set_new(year, "categories", json_object());
        json_object_set_new(json_object_get(year, "categories"), category,
                            json_integer(db_row_int(row, 2)));
    }
    return 0;
}

/* Without them, a question that nobody else answered counts as unanswered. */
static json_t *top_responder(const json_t *figures)
{
    const json_t *top = json_array_get(json_object_get(figures, "responders"), 0);
    json_t *copy = top ? json_deep_copy(top) : json_null();
    int64_t answered = json_int_at(figures, "answered"),
            questions = json_int_at(figures, "questions");
    json_object_set_new(copy, "answered_share_with", share_of(answered, questions));
    json_object_set_new(copy, "answered_share_without",
                        share_of(answered - json_int_at(top, "alone"), questions));
    return copy;
}

static int add_tables(json_t *figures, struct lore *lore, int64_t top, struct error *err)
{
    static const struct {
        const char *name, *columns;
        bool has_limit, has_shares;
    } tables[] = {
        {"categories", "category threads questions answered", false, true},
        {"outcomes", "outcome questions", false, false},
        {"years", "year threads questions answered", false, true},
        {"unanswered_topics", "topic unanswered questions", true, false},
        {"responders", "name answered alone", true, false},
        {"methods", "method threads", false, false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        json_t *rows =
            lore_rows(lore, tables[i].name, tables[i].has_limit ? DB_ARGS(db_int(top)) : NULL,
                      tables[i].columns, err);
        if (json_object_set_new(figures, tables[i].name, rows) < 0)
            return -1;
        for (size_t j = 0; tables[i].has_shares && j < json_array_size(rows); j++)
            add_share(json_array_get(rows, j));
    }
    return db_run(lore->db, "categories_by_year", NULL, add_year_categories,
                  json_object_get(figures, "years"), err);
}

static json_t *figures_of(struct lore *lore, char *const *lists, size_t count, int64_t top,
                          struct error *err)
{
    if (db_script(lore->db, "choose_lists", err) < 0)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (db_run(lore->db, "choose_list", DB_ARGS(db_text(lists[i])), NULL, NULL, err) < 0)
            return NULL;
    json_auto_t *figures =
        lore_row(lore, "totals", NULL, "messages threads questions answered first last", err);
    add_share(figures);
    if (!figures || add_tables(figures, lore, top, err) < 0 ||
        add_waits(figures, "time_to_reply", lore, false, err) < 0 ||
        add_waits(figures, "time_to_answer", lore, true, err) < 0)
        return NULL;
    json_object_set_new(figures, "top_responder", top_responder(figures));
    return json_incref(figures);
}

int report_check_list(struct lore *lore, const char *list, struct error *err)
{
    AUTO_STRINGS all = {0};
    if (list && db_run(lore->db, "lists", NULL, db_take_strings, &all, err) < 0)
        return -1;
    if (!list || strings_contain(&all, list))
        return 0;
    AUTO_GFREE char *names = all.count ? g_strjoinv(", ", all.items) : g_strdup("none");
    return error_set(err, ENOENT, "there is no list '%s'; the index has %s", list, names);
}

json_t *report_make(struct lore *lore, const struct strings *lists, int64_t top, struct error *err)
{
    AUTO_STRINGS all = {0};
    if (db_script(lore->db, "begin", err) < 0 ||
        db_run(lore->db, "lists", NULL, db_take_strings, &all, err) < 0)
        return NULL;
    for (size_t i = 0; i < lists->count; i++)
        if (report_check_list(lore, lists->items[i], err) < 0)
            return NULL;
    lists = lists->count > 0 ? lists : &all;
    json_auto_t *whole = figures_of(lore, lists->items, lists->count, top, err);
    json_auto_t *rest =
        whole ? lore_row(lore, "index_totals", NULL, "commits broken unlabelled", err) : NULL;
    json_auto_t *each = json_array();
    for (size_t i = 0; rest && i < lists->count; i++) {
        json_auto_t *figures = lists->count == 1 ? json_deep_copy(whole)
                                                 : figures_of(lore, lists->items + i, 1, top, err);
        if (!figures)
            return NULL;
        json_t *named = json_pack("{so}", "list", json_bytes(lists->items[i]));
        json_object_update(named, figures);
        json_array_append_new(each, named);
    }
    if (!rest || db_script(lore->db, "commit", err) < 0)
        return NULL;
    json_object_update(whole, rest);
    json_object_set(whole, "lists", each);
    return json_incref(whole);
}

char *report_wait(const json_t *seconds)
{
    double value = json_number_value(seconds);
    if (!json_is_number(seconds))
        return g_strdup("-");
    if (value < 2 * HOUR)
        return g_strdup_printf("%.0f min", value / MINUTE);
    return value < 2 * DAY ? g_strdup_printf("%.1f hours", value / HOUR)
                           : g_strdup_printf("%.1f days", value / DAY);
}

char *report_percent(const json_t *share)
{
    return json_is_number(share) ? g_strdup_printf("%.0f%%", 100 * json_number_value(share))
                                 : g_strdup("-");
}
