#include "lore/scoring.h"

#include <math.h>
#include <string.h>

/* In a log, a word that more documents have than this is not worth reading the list of. */
enum { COMMON_SHARE = 20, COMMON_COUNT = 2000 };

static const double PAIR_WEIGHT = 0.6, TITLE_WEIGHT = 0.4, UNKNOWN_WEIGHT = 0.3;
static const double LEAST_SHARE = 0.3, OTHER_CLAUSES_WEIGHT = 0.15;

struct account {
    float has, title; /* of the present clause */
    float best, sum;
    guint clause;
};

struct scorer {
    struct lore *lore;
    int64_t documents, common;
    struct account *accounts; /* by document */
    GArray *touched;          /* by the present clause */
    GArray *scored;
    GHashTable *postings; /* arrays of documents, by expression */
};

static int add_posting(void *postings, struct db_row *row, struct error *err)
{
    guint document = (guint)db_row_int(row, 0);
    g_array_append_val(postings, document);
    return 0;
}

/* Words have no quotes in them, so they cannot break out of these. */
static GArray *postings_of(struct scorer *scorer, const char *column, const char *word,
                           const char *next, struct error *err)
{
    AUTO_GFREE char *expression =
        g_strconcat(column, "\"", word, *next ? " " : "", next, "\"", NULL);
    GArray *postings = g_hash_table_lookup(scorer->postings, expression);
    if (postings)
        return postings;
    postings = g_array_new(false, false, sizeof(guint));
    g_hash_table_insert(scorer->postings, g_strdup(expression), postings);
    return db_run(scorer->lore->db, "postings",
                  DB_ARGS(db_text(expression), db_int(scorer->common)), add_posting, postings,
                  err) < 0
               ? NULL
               : postings;
}

static bool is_common(const struct scorer *scorer, const GArray *postings)
{
    return postings->len >= scorer->common;
}

static double rarity(const struct scorer *scorer, const GArray *postings)
{
    return log(1 + (double)scorer->documents / MAX(postings->len, 1));
}

/* Credits the documents, and returns the feature's part in the clause's whole weight. */
static double credit(struct scorer *scorer, const GArray *postings, double weight, bool is_title)
{
    if (is_common(scorer, postings))
        return 0;
    for (guint i = 0; i < postings->len; i++) {
        guint document = g_array_index(postings, guint, i);
        /* A writer may have added it since the count was read. */
        if (document > scorer->documents)
            continue;
        struct account *account = &scorer->accounts[document];
        if (account->has == 0 && account->title == 0)
            g_array_append_val(scorer->touched, document);
        *(is_title ? &account->title : &account->has) += (float)weight;
    }
    return postings->len > 0 ? weight : weight * UNKNOWN_WEIGHT;
}

static void settle(struct scorer *scorer, guint number, double weight, double whole)
{
    for (guint i = 0; i < scorer->touched->len; i++) {
        guint document = g_array_index(scorer->touched, guint, i);
        struct account *account = &scorer->accounts[document];
        double share = account->has / whole;
        float score = (float)(weight * (account->has + account->title) * share * share);
        account->has = account->title = 0;
        if (share < LEAST_SHARE)
            continue;
        if (account->sum == 0)
            g_array_append_val(scorer->scored, document);
        account->sum += score;
        account->clause = score > account->best ? number : account->clause;
        account->best = MAX(account->best, score);
    }
    g_array_set_size(scorer->touched, 0);
}

static bool is_repeat(const struct clause *clause, guint place)
{
    for (guint i = 0; i < place; i++)
        if (strcmp(clause->words[i], clause->words[place]) == 0)
            return true;
    return false;
}

static int score_clause(struct scorer *scorer, const struct clause *clause, guint number,
                        struct error *err)
{
    double whole = 0;
    const GArray *last = NULL;
    for (guint i = 0; i < clause->count; i++) {
        const char *word = clause->words[i];
        const GArray *own = postings_of(scorer, "", word, "", err);
        if (!own)
            return -1;
        if (!is_repeat(clause, i)) {
            whole += credit(scorer, own, rarity(scorer, own), false);
            const GArray *titles = own->len && !is_common(scorer, own)
                                       ? postings_of(scorer, "title:", word, "", err)
                                       : own;
            if (!titles)
                return -1;
            credit(scorer, titles, TITLE_WEIGHT * rarity(scorer, own), true);
        }
        if (last && last->len && own->len && !(is_common(scorer, last) && is_common(scorer, own))) {
            const GArray *pairs = postings_of(scorer, "", clause->words[i - 1], word, err);
            if (!pairs)
                return -1;
            /* A pair says no more than its rarer word, or two common words would outweigh it. */
            double weight =
                MIN(rarity(scorer, pairs), MAX(rarity(scorer, last), rarity(scorer, own)));
            whole += credit(scorer, pairs, PAIR_WEIGHT * weight, false);
        }
        last = own;
    }
    settle(scorer, number, clause->weight, whole);
    return 0;
}

static int compare_matches(const void *first, const void *second)
{
    const struct match *a = first, *b = second;
    if (a->score != b->score)
        return a->score < b->score ? 1 : -1;
    return a->document < b->document ? 1 : -1;
}

static GArray *collect(const struct scorer *scorer)
{
    GArray *matches = g_array_sized_new(false, false, sizeof(struct match), scorer->scored->len);
    for (guint i = 0; i < scorer->scored->len; i++) {
        guint document = g_array_index(scorer->scored, guint, i);
        const struct account *account = &scorer->accounts[document];
        struct match match = {document,
                              account->best + OTHER_CLAUSES_WEIGHT * (account->sum - account->best),
                              account->clause};
        g_array_append_val(matches, match);
    }
    g_array_sort(matches, compare_matches);
    return matches;
}

static void free_postings(void *postings)
{
    g_array_unref(postings);
}

GArray *scoring_run(struct lore *lore, const GArray *clauses, struct error *err)
{
    struct scorer scorer = {.lore = lore};
    if (lore_setting(lore, "documents", &scorer.documents, err) < 0)
        return NULL;
    g_autoptr(GHashTable) postings =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_postings);
    g_autoptr(GArray) touched = g_array_new(false, false, sizeof(guint));
    g_autoptr(GArray) scored = g_array_new(false, false, sizeof(guint));
    AUTO_GFREE struct account *accounts = g_new0(struct account, (size_t)scorer.documents + 1);
    scorer = (struct scorer){
        lore,     scorer.documents, MAX(scorer.documents / COMMON_SHARE, COMMON_COUNT),
        accounts, touched,          scored,
        postings};
    for (guint i = 0; i < clauses->len; i++)
        if (score_clause(&scorer, &g_array_index(clauses, struct clause, i), i, err) < 0)
            return NULL;
    if (scored->len > 0)
        return collect(&scorer);
    /* Perhaps it has nothing but common words. */
    scorer.common = INT32_MAX;
    g_hash_table_remove_all(postings);
    return score_clause(&scorer, (void *)clauses->data, 0, err) < 0 ? NULL : collect(&scorer);
}
