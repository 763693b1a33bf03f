/* What one policy remembers: its findings about files, and when its triggers were last looked at.
 * Each policy has a database of its own, so adding one changes no schema. Whoever has it open to
 * write holds the policy's lock, which also keeps two runs apart. */
#pragma once

#include "catalog/catalog.h"

enum { MARK_OUTPUT_BYTES = 255 };

/* Zeroed, it is that of a file never seen. Times are nanoseconds since 1970. */
struct mark {
    char status[16];
    char output[MARK_OUTPUT_BYTES + 1];
    int64_t checked;
    int64_t succeeded; /* or, for an alerter, last raised an alert */
};

struct marks;

/* Changes nothing. If the policy has never run, it is empty. */
struct marks *marks_open_to_read(const char *dir, const char *policy, struct error *err);
/* Fails with EWOULDBLOCK if the policy is running, unless it `waits`. */
struct marks *marks_open(const char *dir, const char *policy, bool waits, struct error *err);
/* Drops what was not committed. */
void marks_close(struct marks *marks);
DEFINE_AUTO(marks, marks_close)

int marks_get(struct marks *marks, struct fs_id id, struct mark *mark, struct error *err);
int marks_put(struct marks *marks, struct fs_id id, const struct mark *mark, struct error *err);
int marks_commit(struct marks *marks, struct error *err);
/* Forgets a few thousand files' marks, in turn, if the catalog no longer has them. */
int marks_prune(struct marks *marks, struct catalog *catalog, struct error *err);

/* Numbers by name. One that was never set is 0. Setting one commits. */
int marks_get_number(struct marks *marks, const char *name, int64_t *number, struct error *err);
int marks_set_number(struct marks *marks, const char *name, int64_t number, struct error *err);
