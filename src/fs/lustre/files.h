/* Files on Lustre, by FID. A FID is kept in a struct fs_id: the sequence is its high half, and the
 * version and object number its low one. Safe to share between threads. */
#pragma once

#include "fs/fs.h"

/* As statfs() has it. */
enum { LUSTRE_MAGIC = 0x0bd00bd0 };

bool lustre_is(int fd);

/* As `lfs path2fid` prints it, without the brackets. */
struct fid_text {
    char text[44];
};

struct fid_text lustre_fid_show(struct fs_id fid);
/* With or without the brackets. */
bool lustre_fid_parse(const char *text, struct fs_id *fid);
/* From the text of fs_id_show(). */
bool lustre_fid_of_record(const char *text, struct fs_id *fid);
/* Whether `path` is .lustre/fid/ and a FID, as Lustre names any file below its root. */
#define LUSTRE_BY_FID ".lustre/fid/"
bool lustre_fid_in_path(const char *path, struct fs_id *fid);
/* Where an archive in lhsmtool_posix's layout, or PCC, has its copy: below the root, in `format` 2
 * or else in 1. */
struct fid_path {
    char text[6 * sizeof("0000") + sizeof(struct fid_text)];
};

struct fid_path lustre_fid_path(struct fs_id fid, int format);

/* Of `name` in `dir`, or of `dir` itself, which may be an O_PATH descriptor, if `name` is "". It
 * needs no library. Returns -1 and sets errno. */
int lustre_fid_at(int dir, const char *name, struct fs_id *fid);

/* A number that changes whenever the open file's data does, and when it is restored. It is 0 for a
 * file that has no objects, as a released one has none. */
int lustre_data_version(int fd, uint64_t *version, struct error *err);

/* One mount of a file system. */
struct lustre;

/* The one that the absolute `path` is on. Fails with ENOTSUP if that is not Lustre. */
struct lustre *lustre_open(const char *path, struct error *err);
void lustre_close(struct lustre *lustre);
DEFINE_AUTO(lustre, lustre_close)

/* The mount of a managed tree, or NULL if it is not on Lustre or the library is not installed. `fs`
 * may be NULL. */
const struct lustre *fs_lustre(const struct fs *fs);

const char *lustre_mount_point(const struct lustre *lustre);
/* The file system's name, which those of its targets start with. */
const char *lustre_name(const struct lustre *lustre);

/* It needs root. Returns -1 and sets errno, to ENOENT if the file is gone. Without O_PATH or
 * O_NONBLOCK, opening a released file may wait for its restore. */
int lustre_open_fid(const struct lustre *lustre, struct fs_id fid, int flags);
/* The path of the file's link with this number, from 0, below the mount point; "" for that itself.
 * The caller frees it. Fails with ENOENT if the file is gone, or has no such link. */
char *lustre_path_of(const struct lustre *lustre, struct fs_id fid, int link, struct error *err);
