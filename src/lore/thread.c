#include "lore/thread.h"

#include <string.h>

#include "lore/containers.h"
#include "lore/tickets.h"

enum { MOST_TICKETS = 8 };

const char *const category_names[] = {"patch",         "announcement", "installation",
                                      "bug",           "performance",  "feature request",
                                      "configuration", "other",        NULL};
const char *const outcome_names[] = {"no reply", "replied", "answered", "confirmed", NULL};

int thread_find_name(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (g_ascii_strcasecmp(names[i], name) == 0)
            return i;
    return -1;
}

static int add_post(void *context, struct db_row *row, struct error *err)
{
    struct thread *thread = context;
    thread->posts = g_renew(struct post, thread->posts, thread->count + 1);
    thread->posts[thread->count++] = (struct post){
        .id = db_row_int(row, 0),
        .date = db_row_int(row, 1),
        .name = lore_text(row, 2),
        .address = lore_text(row, 3),
        .person = lore_text(row, 4),
        .subject = lore_text(row, 5),
        .message_id = lore_text(row, 6),
        .list = lore_text(row, 7),
        .has_parent = db_row_int(row, 8),
        .text = lore_text(row, 9),
    };
    return 0;
}

int thread_load(struct thread *thread, struct lore *lore, int64_t id, int64_t most_text,
                struct error *err)
{
    thread->id = id;
    if (db_run(lore->db, "posts",
               DB_ARGS(db_int(id), db_int(LIMIT_THREAD_MESSAGES), db_int(most_text)), add_post,
               thread, err) < 0)
        return -1;
    if (thread->count == 0)
        return error_set(err, ENOENT, "the index has no thread %lld", (long long)id);
    /* A wrong clock can date a reply before its question. */
    struct post *posts = thread->posts;
    size_t first = 0;
    while (first + 1 < thread->count && posts[first].has_parent)
        first++;
    first = posts[first].has_parent ? 0 : first;
    struct post question = posts[first];
    memmove(posts + 1, posts, first * sizeof(*posts));
    posts[0] = question;
    for (size_t i = 0; i < thread->count; i++)
        posts[i].is_askers = strcmp(posts[i].person, question.person) == 0 ||
                             (*question.address && strcmp(posts[i].address, question.address) == 0);
    return 0;
}

void thread_free(struct thread *thread)
{
    for (size_t i = 0; i < thread->count; i++) {
        struct post *post = &thread->posts[i];
        char *texts[] = {post->name,       post->address, post->person, post->subject,
                         post->message_id, post->list,    post->text};
        for (size_t j = 0; j < G_N_ELEMENTS(texts); j++)
            g_free(texts[j]);
    }
    g_free(thread->posts);
    *thread = (struct thread){0};
}

void label_free(struct label *label)
{
    buffer_free(&label->topic);
    buffer_free(&label->reason);
    buffer_free(&label->summary);
}

/* Seconds from the question to the first reply, or answer, of somebody else; or -1. */
static int64_t wait_for(const struct thread *thread, bool answer)
{
    const struct post *posts = thread->posts;
    for (size_t i = 1; i < thread->count; i++)
        if (!posts[i].is_askers && (!answer || posts[i].is_answer))
            return posts[0].date && posts[i].date >= posts[0].date ? posts[i].date - posts[0].date
                                                                   : -1;
    return -1;
}

static char *tickets_in_replies(const struct thread *thread, struct error *err)
{
    AUTO_STRINGS tickets = {0};
    for (size_t i = 1; i < thread->count; i++)
        if (tickets_find(thread->posts[i].subject, MOST_TICKETS, &tickets, err) < 0 ||
            tickets_find(thread->posts[i].text, MOST_TICKETS, &tickets, err) < 0)
            return NULL;
    return tickets.count ? g_strjoinv(" ", tickets.items) : g_strdup("");
}

int thread_save(const struct thread *thread, const struct label *label, struct lore *lore,
                struct error *err)
{
    const struct post *question = thread->posts, *answer = thread->posts + label->answer;
    bool is_answered = label->outcome >= OUTCOME_ANSWERED,
         has_answer = is_answered && label->answer;
    struct db_value id = db_int(thread->id);
    AUTO_GFREE char *tickets = tickets_in_replies(thread, err);
    if (!tickets || db_run(lore->db, "drop_thread", DB_ARGS(id), NULL, NULL, err) < 0 ||
        db_run(lore->db, "put_thread",
               DB_ARGS(id, db_text(question->list), db_int(question->date),
                       db_text(question->subject), db_text(question->message_id),
                       db_text(question->name), db_text(category_names[label->category]),
                       db_text(buffer_text(&label->topic)), db_text(outcome_names[label->outcome]),
                       db_int(wait_for(thread, false)),
                       db_int(is_answered ? wait_for(thread, true) : -1),
                       db_int(has_answer ? answer->id : 0), db_text(has_answer ? answer->name : ""),
                       db_text(tickets), db_text(label->method),
                       db_text(buffer_text(&label->reason)), db_text(buffer_text(&label->summary))),
               NULL, NULL, err) < 0)
        return -1;
    for (const struct post *post = question; is_answered && post < question + thread->count; post++)
        if (post->is_answer && !post->is_askers &&
            db_run(lore->db, "put_answerer",
                   DB_ARGS(id, db_text(post->person), db_text(post->name)), NULL, NULL, err) < 0)
            return -1;
    return 0;
}
