/* check_storage(). */
#include <string.h>
#include <sys/statvfs.h>

#include "base/units.h"
#include "catalog/catalog.h"
#include "doctor/checks.h"
#include "fs/guard.h"
#include "fs/lustre/files.h"
#include "hsm/archive.h"

static void check_gate(struct doctor *doctor, const struct fs *fs)
{
    struct error err;
    AUTO_GUARD guard = GUARD_INIT;
    if (lustre_is(fs_root(fs)))
        return;
    if (geteuid() != 0)
        doctor_say(doctor, "gate", GRADE_SKIPPED, "only root can ask it");
    else if (guard_open(&guard, fs_root(fs), &err) == 0)
        doctor_say(doctor, "gate", GRADE_OK, "it guards %s", fs_path(fs));
    else if (guard_was_used(fs_root(fs)))
        doctor_fix(
            doctor_say(
                doctor, "gate", GRADE_PROBLEM,
                "files in %s have been released and no gate answers, so they hang or read as zeros",
                fs_path(fs)),
            "start its millrace-gate@ service, or unmount it and run millrace-gate mount DEVICE "
            "DIR");
    else
        doctor_say(doctor, "gate", GRADE_SKIPPED, "%s has none, and no file there needs one",
                   fs_path(fs));
}

static void check_catalog(struct doctor *doctor)
{
    struct error err;
    AUTO(catalog) catalog = catalog_open(&doctor->config->catalog, CATALOG_READ, &err);
    if (catalog)
        doctor_say(doctor, "catalog", GRADE_OK, "it can be read");
    else if (err.code == ENOENT || err.code == EACCES)
        doctor_say(doctor, "catalog", GRADE_SKIPPED,
                   "there is none that you can read on this host");
    else
        doctor_fix(doctor_cause(doctor_say(doctor, "catalog", GRADE_PROBLEM, "it cannot be read"),
                                err.text),
                   doctor->config->catalog.postgres
                       ? "start PostgreSQL, or correct catalog { postgres }"
                       : "move it aside, and run millrace scan");
}

/* A probe that wrote could not be taken back on tape, or in a bucket that keeps versions. */
static void check_directory(struct doctor *doctor, const struct archive_config *archive)
{
    struct statvfs disk;
    bool is_writable = access(archive->url, W_OK) == 0;
    if (!is_writable && errno == EACCES && geteuid() != 0)
        doctor_say(doctor, "archive", GRADE_SKIPPED, "you may read archive %lld, but not write it",
                   (long long)archive->id);
    else if (!is_writable)
        doctor_fix(doctor_say(doctor, "archive", GRADE_PROBLEM, "%s cannot be written: %s",
                              archive->url, strerror(errno)),
                   "mount it writable, and without root squash");
    else if (statvfs(archive->url, &disk) == 0 &&
             (int64_t)(disk.f_bavail * disk.f_frsize) < archive->pack_size)
        doctor_fix(doctor_say(doctor, "archive", GRADE_PROBLEM,
                              "%s has %s free, which is less than a pack", archive->url,
                              units_size((int64_t)(disk.f_bavail * disk.f_frsize)).text),
                   "add room, or run millrace expire");
}

static void check_archive(struct doctor *doctor, const struct archive_config *archive)
{
    struct error err;
    struct archive_config hasty = *archive;
    hasty.retries = 0;
    if (archive_probe(&hasty, &err) == 0) {
        if (*archive->url == '/')
            check_directory(doctor, archive);
    } else if (err.code == EACCES && geteuid() != 0) {
        doctor_say(doctor, "archive", GRADE_SKIPPED, "you may not read archive %lld",
                   (long long)archive->id);
    } else {
        doctor_fix(
            doctor_cause(doctor_say(doctor, "archive", GRADE_PROBLEM, "archive %lld cannot be read",
                                    (long long)archive->id),
                         err.text),
            *archive->url == '/' ? "mount it, or correct archive { url }"
            : *archive->url == 's'
                ? "check archive { url; endpoint; region }, the credentials, and this host's clock"
                : "run its get_command by hand, as this user");
    }
}

void check_storage(struct doctor *doctor)
{
    struct error err;
    const struct config *config = doctor->config;
    if (!config->filesystem.path)
        return;
    AUTO(fs) fs = fs_open(config->filesystem.path, &err);
    if (fs) {
        doctor_say(doctor, "file system", GRADE_OK, "%s is there", fs_path(fs));
        check_gate(doctor, fs);
    } else {
        doctor_fix(doctor_say(doctor, "file system", GRADE_PROBLEM, "%s", err.text),
                   "mount it, or correct filesystem { path }");
    }
    check_catalog(doctor);
    for (const struct archive_config *archive = config->archives; archive; archive = archive->next)
        check_archive(doctor, archive);
    if (config->archives)
        doctor_approve(doctor, "archive", "each can be read");
}
