/* Lustre's persistent client cache: local copies of files, which this client reads and writes in
 * their place. Safe to share between threads. */
#pragma once

#include "base/json.h"
#include "fs/lustre/files.h"

/* The values are Lustre's. */
enum pcc_kind { PCC_NONE, PCC_READ_WRITE, PCC_READ_ONLY };

/* A directory that `lctl pcc add` has given to one mount. */
struct pcc_backend {
    char *mount_point;
    char *directory;
    int64_t roid;   /* 0: it takes no read-only copies, as none does before 2.16 */
    int64_t rwid;   /* 0: it takes no writable ones. Else the archive id that their files get */
    int64_t format; /* of its paths, as for lhsmtool_posix: 1 or 2 */
};

extern const struct field pcc_backend_fields[];
void pcc_backend_free(struct pcc_backend *backend);
#define AUTO_PCC_BACKEND __attribute__((cleanup(pcc_backend_free))) struct pcc_backend

/* Finds the mount's backend for `kind` that has this `id` and `directory`, of which 0 and NULL
 * match any. Fails with ENOENT if there is none. It needs root. */
int pcc_find_backend(const struct lustre *lustre, enum pcc_kind kind, int64_t id,
                     const char *directory, struct pcc_backend *backend, struct error *err);
/* Where the file's copy is or would be, for the caller to free. */
char *pcc_copy_path(const struct pcc_backend *backend, struct fs_id fid, struct error *err);

/* Returns how the open file is attached on this client. */
int pcc_state(int fd, struct error *err);
/* Makes a read-only copy of the file that `fd` is of, with the caller's rights. Fails with EPERM
 * unless the mount's pcc_mode allows that, which by default is only to the owner. */
int pcc_attach(int fd, int64_t roid, struct error *err);
/* The copy stays, and Lustre attaches it again by itself as long as it is current. */
int pcc_detach(const struct lustre *lustre, struct fs_id fid, struct error *err);
/* Detaches the open file's read-only copy and removes it. Does nothing if it has none attached. */
int pcc_uncache(int fd, struct error *err);

/* Makes `fd`, which is open for writing, the file's only writer. Fails with EBUSY if there is
 * another, or if this client still holds a copy. */
int pcc_lease(int fd, struct error *err);
/* Moves the leased file's data to a writable copy, and ends the lease. Fails with EBUSY if it was
 * opened meanwhile.
 *
 * The file is then released, and keeps any archive id that it has: unless that is `rwid`, a restore
 * asks that archive for old data, and what was written to the copy is lost. */
int pcc_attach_leased(int fd, int64_t rwid, struct error *err);
