/* The tokens of the dashboard: a link's, which is good once and briefly, and the session's that it
 * is traded for. They are only in memory. Safe between threads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "base/error.h"

enum pass_kind { PASS_LINK, PASS_SESSION };

struct pass {
    char token[65];
    enum pass_kind kind;
    uid_t uid;
    int64_t expires_at;
};

struct passes;

struct passes *passes_create(struct error *err);
void passes_destroy(struct passes *passes);
DEFINE_AUTO(passes, passes_destroy)

/* A user who has too many loses the one that would expire first. */
int passes_issue(struct passes *passes, enum pass_kind kind, uid_t uid, int64_t now,
                 struct pass *pass, struct error *err);
/* Fails with EKEYREJECTED. With `spends`, it is good no more. */
int passes_check(struct passes *passes, enum pass_kind kind, const char *token, bool spends,
                 int64_t now, struct pass *pass, struct error *err);
