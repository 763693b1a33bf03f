#include "lore/intake.h"

#include <string.h>
#include <xxhash.h>

#include "lore/containers.h"
#include "lore/letter.h"
#include "lore/tickets.h"
#include "lore/words.h"

enum { BATCH_BYTES = 24 << 20, DOCUMENT_OVERHEAD = 1000, LONGEST_SUBJECT = 500 };

/* Returns how many rows it changed. */
static int change(struct intake *intake, const char *statement, const struct db_value *args,
                  struct error *err)
{
    if (db_run(intake->lore->db, statement, args, NULL, NULL, err) >= 0)
        return db_changes(intake->lore->db);
    intake->is_stuck = true;
    return -1;
}

int intake_begin(struct intake *intake, struct error *err)
{
    if (lore_setting(intake->lore, "documents", &intake->documents, err) < 0)
        return -1;
    intake->batch_bytes = 0;
    return db_script(intake->lore->db, "begin", err);
}

int intake_finish(struct intake *intake, struct error *err)
{
    bool has_changed = intake->messages > 0 || intake->removed > 0;
    intake->is_stuck = lore_set(intake->lore, "documents", intake->documents, err) < 0 ||
                       (has_changed && lore_set(intake->lore, "threading", 0, err) < 0) ||
                       db_script(intake->lore->db, "commit", err) < 0;
    return intake->is_stuck ? -1 : 0;
}

/* Stores the text of the document that has just been given the next number. */
static int add_document(struct intake *intake, const char *title, const char *body,
                        const char *more, struct error *err)
{
    AUTO_BUFFER title_words = {0};
    AUTO_BUFFER body_words = {0};
    words_add(&title_words, title, strlen(title));
    words_add(&body_words, body, strlen(body));
    words_add(&body_words, more, strlen(more));
    struct db_value id = db_int(++intake->documents);
    if (title_words.failed || body_words.failed) {
        intake->is_stuck = true;
        return error_memory(err);
    }
    if (change(intake, "put_body", DB_ARGS(id, db_text(body)), err) < 0 ||
        change(intake, "put_words",
               DB_ARGS(id, db_text(buffer_text(&title_words)), db_text(buffer_text(&body_words))),
               err) < 0)
        return -1;
    if (intake->progress)
        intake->progress(intake);
    intake->batch_bytes += (int64_t)strlen(body) + DOCUMENT_OVERHEAD;
    if (intake->batch_bytes < BATCH_BYTES)
        return 0;
    return intake_finish(intake, err) < 0 ? -1 : intake_begin(intake, err);
}

static int add_letter(struct intake *intake, const struct letter *letter, struct error *err)
{
    const struct sender *sender = &letter->sender;
    int added = change(intake, "put_message",
                       DB_ARGS(db_int(intake->documents + 1), db_int(letter->key),
                               db_text(intake->list), db_int(letter->date), db_int(letter->parent),
                               db_bytes(letter->references.data, letter->references.length),
                               db_int(letter->is_reply), db_int(subject_key(letter->subject)),
                               db_text(letter->subject), db_text(letter->id), db_text(sender->name),
                               db_text(sender->address), db_text(sender->person)),
                       err);
    intake->duplicates += added == 0;
    if (added <= 0)
        return added;
    intake->messages++;
    /* A quote is worth finding only if the message that it is from cannot be found. */
    int has_parent =
        db_run(intake->lore->db, "has_message", DB_ARGS(db_int(letter->parent)), NULL, NULL, err);
    intake->is_stuck = has_parent < 0;
    if (intake->is_stuck)
        return -1;
    return add_document(intake, letter->subject, buffer_text(&letter->said),
                        has_parent ? "" : buffer_text(&letter->quoted), err);
}

int intake_message(void *context, const struct frame *frame, struct error *err)
{
    struct intake *intake = context;
    struct db_value digest = db_int((int64_t)XXH3_64bits(frame->bytes, frame->length));
    AUTO_LETTER letter = {0};
    int is_new = change(intake, "meet", DB_ARGS(digest), err);
    intake->duplicates += is_new == 0;
    if (is_new <= 0)
        return is_new;
    if (letter_parse(&letter, frame, err) == 0)
        return add_letter(intake, &letter, err);
    intake->is_stuck = err->code != EBADMSG;
    if (intake->is_stuck)
        return -1;
    intake->broken++;
    error_prefix(err, "%s:%lld: a message is skipped", intake->place,
                 (long long)MAX(frame->line, 1));
    report(&intake->warnings, "%s", err->text);
    AUTO_GFREE char *reason = g_utf8_make_valid(err->text, -1);
    return change(intake, "put_broken", DB_ARGS(digest, db_text(intake->list), db_text(reason)),
                  err) < 0
               ? -1
               : 0;
}

int intake_removal(void *context, const struct frame *frame, struct error *err)
{
    struct intake *intake = context;
    AUTO_LETTER letter = {0};
    if (letter_parse(&letter, frame, err) < 0)
        return err->code == EBADMSG ? 0 : -1;
    const struct db_value *key = DB_ARGS(db_int(letter.key));
    if (change(intake, "drop_thread_of", key, err) < 0 || change(intake, "drop_body", key, err) < 0)
        return -1;
    int dropped = change(intake, "drop_message", key, err);
    intake->removed += dropped > 0;
    return dropped < 0 ? -1 : 0;
}

int intake_commit(struct intake *intake, const struct commit *commit, struct error *err)
{
    size_t line = strcspn(commit->message, "\n");
    AUTO_GFREE char *subject =
        g_utf8_make_valid(commit->message, (gssize)MIN(line, LONGEST_SUBJECT));
    const char *rest = commit->message + (line > LONGEST_SUBJECT ? 0 : line);
    rest += strspn(rest, "\n");
    AUTO_GFREE char *body = g_utf8_make_valid(rest, (gssize)strnlen(rest, LIMIT_MAIL_TEXT_BYTES));
    AUTO_GFREE char *author = g_utf8_make_valid(commit->author, -1);
    AUTO_STRINGS tickets = {0};
    if (tickets_find(subject, 1, &tickets, err) < 0 || tickets_find(body, 1, &tickets, err) < 0)
        return -1;
    /* A cherry-pick keeps the subject and the author's date. */
    XXH64_hash_t twins = XXH3_64bits_withSeed(subject, strlen(subject), (uint64_t)commit->date);
    struct db_value hash = db_text(commit->hash), repository = db_text(commit->repository);
    struct db_value release = db_text(commit->release), released = db_int(commit->release_date);
    int added = change(intake, "put_commit",
                       DB_ARGS(db_int(intake->documents + 1), hash, db_int((int64_t)(twins | 1)),
                               repository, db_int(commit->date), db_text(author), db_text(subject),
                               db_text(tickets.count ? tickets.items[0] : ""), release, released),
                       err);
    if (added == 0)
        return change(intake, "renew_commit", DB_ARGS(hash, repository, release, released), err) < 0
                   ? -1
                   : 0;
    intake->commits += added > 0;
    return added < 0 ? -1 : add_document(intake, subject, body, "", err);
}

static struct db_value place_key(const char *place)
{
    return db_int((int64_t)XXH3_64bits(place, strlen(place)));
}

int intake_stamp(struct intake *intake, const char *place, struct buffer *stamp, struct error *err)
{
    return db_run(intake->lore->db, "stamp", DB_ARGS(place_key(place)), db_take_bytes, stamp, err);
}

int intake_put_stamp(struct intake *intake, const char *place, const char *stamp, struct error *err)
{
    return change(intake, "put_stamp", DB_ARGS(place_key(place), db_text(stamp)), err) < 0 ? -1 : 0;
}

int intake_survive(struct intake *intake, const struct error *err)
{
    if (intake->is_stuck)
        return -1;
    intake->failed++;
    report(&intake->failures, "%s", err->text);
    return 0;
}
