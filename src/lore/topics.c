#include "lore/topics.h"

#include <string.h>

#include "lore/containers.h"
#include "lore/words.h"

/* A word in more than an eighth of subjects, and in more than 20, names the project. */
enum { EVERYWHERE_SHARE = 8, EVERYWHERE_COUNT = 20 };
enum { SHORTEST_PLURAL = 4 };

struct census {
    const struct phrases *phrases;
    GHashTable *counts; /* of subjects, by word */
    guint subjects;
    GArray *ids;       /* of threads whose topic changes */
    GPtrArray *topics; /* for each of those */
};

static GStrv subject_words(struct db_row *row)
{
    size_t length;
    const char *subject = db_row_bytes(row, 1, &length);
    AUTO_BUFFER words = {0};
    words_add(&words, subject, length);
    return g_strsplit(buffer_text(&words), " ", -1);
}

/* Also whether it is no word at all, or is there for a second time. */
static bool is_vague(const struct census *census, char **words, size_t place)
{
    for (size_t i = 0; i < place; i++)
        if (strcmp(words[i], words[place]) == 0)
            return true;
    const char *word = words[place];
    struct tally tally = {0};
    phrases_tally(census->phrases, word, 1, &tally);
    bool is_version = g_ascii_isdigit(word[*word == 'v']);
    return !*word || is_version || tally.points[CUE_VAGUE] > 0;
}

static guint count_of(const struct census *census, const char *word)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(census->counts, word));
}

/* How many subjects have the word or its plural. A plural becomes its singular, if that is in use.
 */
static guint count_both_forms(const struct census *census, char *word)
{
    guint own = count_of(census, word);
    size_t length = strlen(word);
    bool is_plural = length >= SHORTEST_PLURAL && word[length - 1] == 's';
    AUTO_GFREE char *other = is_plural ? g_strndup(word, length - 1) : g_strconcat(word, "s", NULL);
    guint more = own > 0 ? count_of(census, other) : 0;
    if (is_plural && more > 0)
        word[length - 1] = '\0';
    return own + more;
}

static int count_words(void *context, struct db_row *row, struct error *err)
{
    struct census *census = context;
    g_auto(GStrv) words = subject_words(row);
    for (size_t i = 0; words[i]; i++)
        if (!is_vague(census, words, i))
            g_hash_table_insert(census->counts, g_strdup(words[i]),
                                GSIZE_TO_POINTER(count_of(census, words[i]) + 1));
    census->subjects++;
    return 0;
}

static int choose_topic(void *context, struct db_row *row, struct error *err)
{
    struct census *census = context;
    if (!db_row_int(row, 3))
        return 0;
    g_auto(GStrv) words = subject_words(row);
    const char *topic = "";
    guint best = 0, most = MAX(census->subjects / EVERYWHERE_SHARE, EVERYWHERE_COUNT);
    for (size_t i = 0; words[i]; i++) {
        guint count = count_both_forms(census, words[i]);
        count = count > most ? 1 : 2 * count;
        topic = count > best ? words[i] : topic;
        best = MAX(best, count);
    }
    AUTO_GFREE char *old = lore_text(row, 2);
    int64_t id = db_row_int(row, 0);
    if (strcmp(old, topic) != 0) {
        g_array_append_val(census->ids, id);
        g_ptr_array_add(census->topics, g_strdup(topic));
    }
    return 0;
}

static int update_list(struct db *db, const struct phrases *phrases, const char *list,
                       struct error *err)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(int64_t));
    g_autoptr(GPtrArray) topics = g_ptr_array_new_with_free_func(g_free);
    struct census census = {phrases, counts, 0, ids, topics};
    if (db_run(db, "subjects", DB_ARGS(db_text(list)), count_words, &census, err) < 0 ||
        db_run(db, "subjects", DB_ARGS(db_text(list)), choose_topic, &census, err) < 0)
        return -1;
    for (guint i = 0; i < ids->len; i++)
        if (db_run(db, "put_topic",
                   DB_ARGS(db_int(g_array_index(ids, int64_t, i)), db_text(topics->pdata[i])), NULL,
                   NULL, err) < 0)
            return -1;
    return 0;
}

int topics_update(struct lore *lore, const struct phrases *phrases, struct error *err)
{
    int64_t are_current;
    AUTO_STRINGS lists = {0};
    if (lore_setting(lore, "topics", &are_current, err) < 0)
        return -1;
    if (are_current)
        return 0;
    if (db_script(lore->db, "begin", err) < 0 ||
        db_run(lore->db, "lists", NULL, db_take_strings, &lists, err) < 0)
        return -1;
    for (size_t i = 0; i < lists.count; i++)
        if (update_list(lore->db, phrases, lists.items[i], err) < 0)
            return -1;
    return lore_set(lore, "topics", 1, err) < 0 ? -1 : db_script(lore->db, "commit", err);
}
