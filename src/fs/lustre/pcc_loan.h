/* A file whose data is lent to one node's writable PCC. It needs root.
 *
 * Lustre knows one archive id for a file, and asks that archive for a restore. For the time of a
 * loan that must be the cache's id, so the file's own is kept in the attribute
 * trusted.millrace.pcc, as "1 HOME_ID RWID HOST". That is all that is needed when the node is lost.
 *
 *     clean, home id -> dirty, rwid -> released, rwid -> clean, rwid -> dirty, home id
 *                                   attach      |     restore
 *                                               +-> released, home id      the writes are given up
 *
 * Lustre refuses to release a dirty file, and to make a released one dirty. So a file that has been
 * made dirty does not depend on the cache, and cannot come to. */
#pragma once

#include <limits.h>

#include "fs/lustre/hsm.h"

struct pcc_loan {
    uint32_t home_id;
    uint32_t rwid;
    char host[HOST_NAME_MAX + 1];
};

/* Returns 1, or 0 if the file has no such attribute. */
int pcc_loan_read(int fd, struct pcc_loan *loan, struct error *err);

/* Attaches a clean file that pcc_lease() has leased. After a failure it is clean again, if it can
 * be; pcc_loan_end() sees to the rest. */
int pcc_loan_begin(int fd, const struct pcc_loan *loan, struct error *err);
/* Gives the file its home id, durably. Fails with EINVAL if it is released. */
int pcc_loan_end(int fd, uint32_t home_id, struct error *err);
/* The same for one that is released: it goes back to its version in that archive. */
int pcc_loan_void(int fd, uint32_t home_id, struct error *err);
/* Removes the attribute. */
int pcc_loan_forget(int fd, struct error *err);
