#include "lore/search.h"

#include <math.h>
#include <string.h>

#include "lore/describe.h"
#include "lore/scoring.h"
#include "lore/words.h"

enum {
    CANDIDATES = 100, /* hits that are weighed, if fewer are asked for */
    FOLLOWED = 5,     /* threads whose tickets are followed */
    TICKET_COMMITS = 3,
    LONGEST_LINE = 200,
};

static const double GOOD_SHARE = 0.5, LEAST_SHARE = 0.1, TICKET_SHARE = 0.9;

struct hit {
    struct match match;
    int64_t thread, change; /* one of them is 0 */
    int64_t named_in;       /* a thread that names the commit's ticket */
    bool is_answer, is_good;
    guint place;
};

struct ranking {
    struct lore *lore;
    const struct search *search;
    GArray *hits;
    struct hit next;
    char *tickets; /* of `next` */
    int followed;
};

static void offer(GArray *hits, struct hit hit)
{
    for (guint i = 0; i < hits->len; i++) {
        struct hit *known = &g_array_index(hits, struct hit, i);
        if (known->thread == hit.thread && known->change == hit.change) {
            known->match.score = MAX(known->match.score, hit.match.score);
            return;
        }
    }
    hit.place = hits->len;
    g_array_append_val(hits, hit);
}

static int take_document(void *context, struct db_row *row, struct error *err)
{
    struct ranking *ranking = context;
    ranking->next.thread = db_row_int(row, 0);
    ranking->next.change = db_row_int(row, 1);
    ranking->next.is_answer = db_row_int(row, 2);
    g_free(ranking->tickets);
    ranking->tickets = lore_text(row, 3);
    return 0;
}

static int take_named_commit(void *context, struct db_row *row, struct error *err)
{
    const struct ranking *ranking = context;
    struct hit hit = {.match = ranking->next.match,
                      .change = db_row_int(row, 1),
                      .named_in = ranking->next.thread,
                      .is_answer = true};
    hit.match.document = db_row_int(row, 0);
    hit.match.score *= TICKET_SHARE;
    offer(ranking->hits, hit);
    return 0;
}

static int weigh(struct ranking *ranking, const struct match *match, struct error *err)
{
    const struct search *search = ranking->search;
    struct db *db = ranking->lore->db;
    ranking->next = (struct hit){.match = *match};
    int found = db_run(db, "document",
                       DB_ARGS(db_int(match->document), db_text(search->list ? search->list : "")),
                       take_document, ranking, err);
    if (found <= 0)
        return found;
    bool is_thread = ranking->next.thread != 0;
    if (is_thread ? search->wants_threads : search->wants_commits)
        offer(ranking->hits, ranking->next);
    if (!is_thread || !search->wants_commits || ranking->followed++ >= FOLLOWED)
        return 0;
    g_auto(GStrv) tickets = g_strsplit(ranking->tickets, " ", -1);
    for (char **ticket = tickets; *ticket; ticket++)
        if (db_run(db, "of_ticket", DB_ARGS(db_text(*ticket), db_int(TICKET_COMMITS)),
                   take_named_commit, ranking, err) < 0)
            return -1;
    return 0;
}

static int compare_hits(const void *first, const void *second)
{
    const struct hit *a = first, *b = second;
    if (a->is_good != b->is_good)
        return b->is_good - a->is_good;
    if (a->is_answer != b->is_answer)
        return b->is_answer - a->is_answer;
    if (a->match.score != b->match.score)
        return a->match.score < b->match.score ? 1 : -1;
    return a->place < b->place ? -1 : 1;
}

/* Whether nothing with this score or less can still be among those asked for. */
static bool is_settled(const struct ranking *ranking, double score)
{
    int64_t ahead = 0;
    for (guint i = 0; i < ranking->hits->len; i++) {
        const struct hit *hit = &g_array_index(ranking->hits, struct hit, i);
        ahead += hit->is_answer && hit->match.score >= score;
    }
    return ahead >= ranking->search->limit;
}

static int rank(struct ranking *ranking, const GArray *matches, struct error *err)
{
    GArray *hits = ranking->hits;
    double best = 0;
    for (guint i = 0; i < matches->len && hits->len < MAX(ranking->search->limit, CANDIDATES);
         i++) {
        const struct match *match = &g_array_index(matches, struct match, i);
        if (match->score < best * LEAST_SHARE || is_settled(ranking, match->score))
            break;
        if (weigh(ranking, match, err) < 0)
            return -1;
        best = hits->len > 0 ? MAX(best, match->score) : 0;
    }
    for (guint i = 0; i < hits->len; i++) {
        struct hit *hit = &g_array_index(hits, struct hit, i);
        hit->is_good = hit->match.score >= best * GOOD_SHARE;
    }
    g_array_sort(hits, compare_hits);
    return 0;
}

/* The line of `text` that has the most letters of the clause's words, or "". */
static json_t *best_line(const char *text, const struct clause *clause)
{
    const char *best = "";
    size_t most = 0;
    AUTO_BUFFER words = {0};
    for (const char *line = text, *end; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        buffer_truncate(&words, 0);
        buffer_add_text(&words, " ");
        words_add(&words, line, (size_t)(end - line));
        size_t letters = 0;
        for (guint i = 0; i < clause->count; i++) {
            const char *found = strstr(buffer_text(&words), clause->words[i]);
            letters += found && found[-1] == ' ' ? strlen(clause->words[i]) : 0;
        }
        best = letters > most ? line : best;
        most = MAX(most, letters);
    }
    best += strspn(best, " \t");
    AUTO_GFREE char *line = g_strndup(best, strcspn(best, "\n"));
    if (g_utf8_strlen(line, -1) > LONGEST_LINE)
        *g_utf8_offset_to_pointer(line, LONGEST_LINE) = '\0';
    return json_bytes(line);
}

static json_t *describe_hit(struct lore *lore, const struct hit *hit, const GArray *clauses,
                            struct error *err)
{
    AUTO_BUFFER text = {0};
    json_auto_t *about = hit->thread ? describe_thread(lore, hit->thread, err)
                                     : describe_change(lore, hit->change, err);
    if (!about || db_run(lore->db, "body", DB_ARGS(db_int(hit->match.document)), db_take_bytes,
                         &text, err) < 0)
        return NULL;
    const struct clause *clause = &g_array_index(clauses, struct clause, hit->match.clause);
    json_t *result = json_pack("{ss,sI,so}", "kind", hit->thread ? "thread" : "commit", "score",
                               (json_int_t)lround(hit->match.score * 10), "match",
                               best_line(buffer_text(&text), clause));
    if (hit->named_in)
        json_object_set_new(result, "named_in", json_integer(hit->named_in));
    if (json_object_update(result, about) < 0)
        error_memory(err);
    return result;
}

json_t *search_run(struct lore *lore, const struct search *search, struct error *err)
{
    g_autoptr(GArray) clauses = query_parse(search->text, search->length, err);
    if (!clauses || db_script(lore->db, "begin_search", err) < 0)
        return NULL;
    g_autoptr(GArray) matches = scoring_run(lore, clauses, err);
    g_autoptr(GArray) hits = g_array_new(false, false, sizeof(struct hit));
    struct ranking ranking = {.lore = lore, .search = search, .hits = hits};
    int result = matches ? rank(&ranking, matches, err) : -1;
    g_free(ranking.tickets);
    json_auto_t *results = json_array();
    for (guint i = 0; result == 0 && i < hits->len && i < search->limit; i++)
        result = json_array_append_new(
            results, describe_hit(lore, &g_array_index(hits, struct hit, i), clauses, err));
    return result < 0 || db_script(lore->db, "commit", err) < 0 ? NULL : json_incref(results);
}
