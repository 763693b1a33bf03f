/* Sorts messages into threads. The result does not depend on the order in which they came.
 *
 * 1. Messages that refer to each other, or to the same missing message, are one thread.
 * 2. The first message of such a thread then joins an earlier one of the same list and subject:
 *    within 30 days of the last message with that subject if it reads like a reply, and else of the
 *    first. So a weekly notice does not make one endless thread. */
#pragma once

#include "lore/index.h"

/* Does nothing if nothing has changed. A thread that gains or loses a message loses its label. */
int threading_update(struct lore *lore, bool by_subject, struct error *err);
