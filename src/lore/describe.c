#include "lore/describe.h"

#include <string.h>

#include "base/text.h"
#include "lore/containers.h"
#include "lore/git.h"
#include "lore/thread.h"

#define THREAD_COLUMNS                                                                     \
    "id list date subject message_id asker messages category topic outcome reply_seconds " \
    "answer_seconds answered_by tickets method reason summary"

enum { LONGEST_ANSWER = 300, SHORTEST_HASH = 7 };

static struct db_value any_or(const char *text)
{
    return db_text(text ? text : "");
}

static void split_tickets(json_t *thread)
{
    g_auto(GStrv) names = g_strsplit(json_text_at(thread, "tickets"), " ", -1);
    json_object_set_new(thread, "tickets",
                        json_strings(&(struct strings){names, g_strv_length(names)}));
}

json_t *describe_threads(struct lore *lore, const struct selection *selection, struct error *err)
{
    json_t *threads = lore_rows(lore, "threads",
                                DB_ARGS(any_or(selection->list), any_or(selection->category),
                                        any_or(selection->topic), any_or(selection->outcome),
                                        db_int(selection->limit)),
                                THREAD_COLUMNS, err);
    for (size_t i = 0; i < json_array_size(threads); i++)
        split_tickets(json_array_get(threads, i));
    return threads;
}

/* Its first words on one line, without a greeting. */
static json_t *gist_of(const char *text)
{
    size_t first = strcspn(text, "\n");
    if (first > 0 && first < 30 && text[first] && text[first - 1] == ',')
        text += first;
    GString *gist = g_string_new("");
    for (; *text && (gist->len < LONGEST_ANSWER || (*text & 0xc0) == 0x80); text++)
        if (!g_ascii_isspace(*text))
            g_string_append_c(gist, *text);
        else if (gist->len > 0 && gist->str[gist->len - 1] != ' ')
            g_string_append_c(gist, ' ');
    AUTO_GFREE char *line = g_strchomp(g_string_free(gist, false));
    return json_bytes(line);
}

json_t *describe_thread(struct lore *lore, int64_t id, struct error *err)
{
    json_t *thread = lore_row(lore, "thread", DB_ARGS(db_int(id)), THREAD_COLUMNS " answer", err);
    if (thread) {
        split_tickets(thread);
        json_object_set_new(thread, "answer", gist_of(json_text_at(thread, "answer")));
    }
    return thread;
}

static json_t *describe_commit(struct lore *lore, int64_t id, struct error *err)
{
    json_auto_t *commit = lore_row(lore, "commit_by_id", DB_ARGS(db_int(id)),
                                   "commit date author subject ticket release repository", err);
    json_t *twins =
        commit ? lore_rows(lore, "twins", DB_ARGS(db_int(id)), "commit release", err) : NULL;
    return json_object_set_new(commit, "also", twins) < 0 ? NULL : json_incref(commit);
}

json_t *describe_change(struct lore *lore, int64_t change, struct error *err)
{
    int64_t id = 0;
    if (db_run(lore->db, "first_released", DB_ARGS(db_int(change)), db_take_int, &id, err) < 0)
        return NULL;
    return describe_commit(lore, id, err);
}

static json_t *thread_in_full(struct lore *lore, int64_t id, struct error *err)
{
    AUTO_THREAD thread = {0};
    if (thread_load(&thread, lore, id, LIMIT_MAIL_TEXT_BYTES, err) < 0)
        return NULL;
    json_t *about = describe_thread(lore, id, err), *posts = json_array();
    for (const struct post *post = thread.posts; post < thread.posts + thread.count; post++)
        json_array_append_new(posts,
                              json_pack("{so,so,so,so}", "message_id", json_bytes(post->message_id),
                                        "from", json_bytes(post->name), "date",
                                        post->date ? json_integer(post->date) : json_null(), "text",
                                        json_bytes(post->text)));
    json_object_set_new(about, "posts", posts);
    return about;
}

json_t *describe_in_full(struct lore *lore, const char *name, struct error *err)
{
    int64_t id = 0;
    AUTO_BUFFER text = {0};
    AUTO_GFREE char *hash = g_ascii_strdown(name, -1);
    int count =
        strlen(hash) < SHORTEST_HASH
            ? 0
            : db_run(lore->db, "commits_like", DB_ARGS(db_text(hash)), db_take_int, &id, err);
    if (count == 0 && text_to_number(name, INT32_MAX, &id) && id > 0)
        return thread_in_full(lore, id, err);
    if (count == 0)
        error_set(
            err, ENOENT,
            "'%s' is no thread's number, nor the first %d or more digits of a commit in the index",
            name, SHORTEST_HASH);
    if (count > 1)
        error_set(err, EINVAL, "several commits start with %s; give more of the hash", name);
    if (count != 1 || db_run(lore->db, "body", DB_ARGS(db_int(id)), db_take_bytes, &text, err) < 0)
        return NULL;
    json_t *commit = describe_commit(lore, id, err);
    json_object_set_new(commit, "text", json_bytes(buffer_text(&text)));
    return commit;
}

int describe_as_patch(const json_t *commit, struct buffer *patch, struct error *err)
{
    const char *hash = json_text_at(commit, "commit");
    if (!*hash || hash[strspn(hash, "0123456789abcdef")])
        return error_set(err, EINVAL, "only a commit can be written as a patch");
    AUTO_FREE char *repository = json_to_bytes(json_object_get(commit, "repository"), err);
    /* Unlike format-patch, diff-tree is deaf to settings such as diff.noprefix. */
    if (!repository ||
        git_run(repository,
                GIT_ARGS("diff-tree", "--root", "--patch", "--binary", "--stat", "--no-ext-diff",
                         "--no-textconv", "--pretty=email", hash, "--"),
                patch, err) < 0)
        return -1;
    return patch->length > 0 ? 0 : error_set(err, ENODATA, "commit %s changes nothing", hash);
}
