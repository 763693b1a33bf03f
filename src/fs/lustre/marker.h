/* The marker that says which version a file on Lustre has in millrace's archive. Lustre's own flags
 * say whether that still holds, and whether the file is released. docs/lustre.md specifies it. Only
 * root sees markers. */
#pragma once

#include "fs/lustre/hsm.h"
#include "fs/release.h"

/* `fd` may be an O_PATH descriptor. Returns 1 if it has a marker that was made for this FID. */
int lustre_marker_read(int fd, struct fs_id fid, struct fs_marker *marker, struct error *err);
/* With no `marker`, it writes one that names nothing. Either way the file's ctime moves. */
int lustre_marker_write(int fd, struct fs_id fid, const struct fs_marker *marker,
                        struct error *err);
int lustre_marker_remove(int fd, struct error *err);

/* fs_find_released() on Lustre. */
int lustre_find_released(int dir, const char *name, struct fs_marker *marker, struct error *err);
