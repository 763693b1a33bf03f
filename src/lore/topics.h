/* The rules' topic of a thread: the word of its subject that most subjects of its list share. So
 * topics come from the list itself, and can shift as it grows. */
#pragma once

#include "lore/phrases.h"

/* Renews the topic of each thread that the rules have labelled. */
int topics_update(struct lore *lore, const struct phrases *phrases, struct error *err);
