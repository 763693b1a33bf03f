/* Drafts: files that are written under a temporary name and get their real one only when they are
 * whole and durable. */
#pragma once

#include "move/entry.h"

struct draft_name {
    char text[48];
};

/* A name that no other process will use. */
struct draft_name draft_name_unique(void);
/* The same name each time for this version of this file, so that a later run finds it. */
struct draft_name draft_name_for(const struct entry *entry);
/* The same name each time for this text. */
struct draft_name draft_name_from(const char *text);
/* Whether millrace made this name. It holds a check value, so no user's file matches by chance. */
bool draft_name_is_ours(const char *name);

/* Collects drafts on a local file system and publishes many after one syncfs, which is far cheaper
 * than an fsync for each. Safe to share between threads. */
struct drafts;

/* Paths are below `root`. `failed` hears of each draft that could not be published. */
struct drafts *drafts_create(int root,
                             void (*failed)(void *context, const char *path, const struct error *),
                             void *context, struct error *err);
/* Publishes what is left. */
void drafts_finish(struct drafts *drafts);

/* `draft` is in the same directory as `path`. */
int drafts_add(struct drafts *drafts, const char *path, const char *draft, struct error *err);

/* Gives a durable draft its name, in place of a file or an empty directory. Removes it on failure.
 */
int draft_publish(int dir, const char *draft, const char *name, struct error *err);
