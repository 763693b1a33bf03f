/* An entry that a policy looks at, and its attributes. Finding them out never opens a regular file
 * that is released, but on Lustre, where that restores nothing. It moves no access time. */
#pragma once

#include "fs/lustre/layout_traits.h"
#include "policy/engine.h"

struct subject {
    struct engine *engine;
    struct catalog_item item;
    int64_t now;             /* all times here are nanoseconds since 1970 */
    struct catalog *catalog; /* set while `item` is only what the catalog says */
    int dir;                 /* holds the live file; else -1 */
    int64_t removed_at;      /* 0 unless it is a deleted file, of which only the archive knows */
    bool knows_state;        /* `item.hsm` is more than a hint */
    bool is_foreign;         /* and is that of a copy which millrace did not make */
    char *live_traits;       /* what `item.traits` points to, once the file has been asked */
};

/* Lets go of its directory. */
void subject_close(struct subject *subject);
void subject_free(struct subject *subject);
#define AUTO_SUBJECT __attribute__((cleanup(subject_free))) struct subject

/* Looks at what is at `item.entry.path` now, following no symlink, and fills in `dir`, `now`, and
 * the item's entry and id. Returns 1, or 0 if nothing that belongs to the tree is there. */
int subject_look(struct subject *subject, struct error *err);
/* Returns 1 if that is still the file that it was, neither changed nor read since. */
int subject_is_unchanged(const struct subject *subject, struct error *err);
/* Its absolute path, for the caller to free. */
char *subject_path(const struct subject *subject, struct error *err);
/* Returns 1 if it is a symlink that stands for a released file. */
int subject_is_stub(const struct subject *subject, struct error *err);
/* Returns 1 if it is a regular file that is released in place. */
int subject_is_released(const struct subject *subject, struct error *err);
/* Returns 1, or 0 if it has none. They point into the subject. */
int subject_traits(struct subject *subject, struct traits *traits, struct error *err);
/* Returns 1, and names the job in `err`, if one has named it. */
int subject_is_claimed(const struct subject *subject, struct error *err);

struct fact {
    int64_t number; /* a time is 0 for "never" */
    struct buffer text;
    bool may_be_later; /* it is a time, and only the live file can give the true one */
};

/* Finds the attribute that `test` compares, unless that is the path or the name. Returns 1, or 0 if
 * it cannot be known from what the subject has. The caller frees the text. */
int subject_fact(struct subject *subject, const struct test *test, struct fact *fact,
                 struct error *err);
/* The status that robinhood's HSM modules give this state. */
const char *subject_status_name(enum catalog_state state);
/* The mode that modeguard wants it to have. */
uint64_t subject_guarded_mode(const struct subject *subject);
