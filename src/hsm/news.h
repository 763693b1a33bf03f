/* A file that only grows, by which the manager tells releases that are under way of new jobs. Each
 * line is a list of claims, and old lines become a hole.
 *
 * Whoever acts on what they have read locks the byte at the file's end. So an announcer can wait
 * for just those who began before its line was there. */
#pragma once

#include "base/json.h"
#include "net/client.h"

int news_open(int dir, struct error *err);
/* 0 for a `news` of -1. */
off_t news_end(int news);
/* The claims in that part, as one list. Fails if they are too old, or not yet whole. */
json_t *news_read(int news, off_t from, off_t end, struct error *err);

/* Returns a descriptor to close when the action is over, or -1 if there are no locks. */
int news_begin_acting(int news);
/* Waits for those, unless one seems to hang. */
int news_announce(int news, const json_t *list, const struct patience *patience, struct error *err);
