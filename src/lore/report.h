/* What the threads of an index add up to, as JSON. millrace-lore(1) lists the members. */
#pragma once

#include "lore/index.h"

/* The figures of the lists together, and in "lists" those of each. With no `lists`, of all. */
json_t *report_make(struct lore *lore, const struct strings *lists, int64_t top, struct error *err);

/* Fails, and names the lists that there are, unless `list` is one or is NULL. */
int report_check_list(struct lore *lore, const char *list, struct error *err);

/* "3 hours" for a number of seconds, "67%" for a share, and "-" for null. For g_free(). */
char *report_wait(const json_t *seconds);
char *report_percent(const json_t *share);
