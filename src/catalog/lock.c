#include "catalog/lock.h"

#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum { POLL_MS = 5, LOOKS = 3 };

/* Returns 1, or 0 if another has it. */
static int try_once(const struct lock_kind *kind, void *lock, enum catalog_access access,
                    struct error *err)
{
    if (access != CATALOG_WRITE)
        kind->show(lock, TAKES_A_TURN, true);
    int taken = kind->try(lock, err);
    if (taken == 0 && access != CATALOG_WRITE)
        kind->show(lock, TAKES_A_TURN, false);
    return taken;
}

/* A turn may end between a try and the look at its sign, so one look does not decide. */
static int try_patiently(const struct lock_kind *kind, void *lock, enum catalog_access access,
                         struct error *err)
{
    int64_t deadline = clock_steady_ms() + LIMIT_CATALOG_WAIT_SECONDS * INT64_C(1000);
    kind->show(lock, IS_WAITING, true);
    for (int looks = 0; looks < LOOKS && clock_steady_ms() < deadline; clock_sleep_ms(POLL_MS)) {
        int taken = try_once(kind, lock, access, err);
        if (taken != 0)
            return taken;
        looks = kind->another_shows(lock, TAKES_A_TURN) ? 0 : looks + 1;
    }
    return 0;
}

int lock_take(const struct lock_kind *kind, void *lock, enum catalog_access access,
              struct error *err)
{
    AUTO_BUFFER holder = {0};
    bool waits = access != CATALOG_WRITE_IF_FREE;
    int taken =
        !waits && kind->another_shows(lock, IS_WAITING) ? 0 : try_once(kind, lock, access, err);
    if (taken == 0 && waits)
        taken = try_patiently(kind, lock, access, err);
    if (taken != 0)
        return taken < 0 ? -1 : 0;
    kind->name_holder(lock, &holder);
    if (holder.length == 0)
        return error_set(err, EBUSY, "another process is writing it; try again when it is done");
    return error_set(err, EBUSY, "%s is writing it; try again when that is done", holder.data);
}

/* In a file, a sign is a shared lock on one byte. */
static struct flock byte_of(enum lock_sign sign, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = sign, .l_len = 1};
}

static void show(void *fd, enum lock_sign sign, bool is_on)
{
    struct flock byte = byte_of(sign, is_on ? F_RDLCK : F_UNLCK);
    fcntl(*(int *)fd, F_OFD_SETLK, &byte);
}

static bool another_shows(void *fd, enum lock_sign sign)
{
    struct flock byte = byte_of(sign, F_WRLCK);
    return fcntl(*(int *)fd, F_OFD_GETLK, &byte) == 0 && byte.l_type == F_RDLCK;
}

static int try_file(void *fd, struct error *err)
{
    if (flock(*(int *)fd, LOCK_EX | LOCK_NB) == 0)
        return 1;
    return errno == EWOULDBLOCK ? 0 : error_sys(err, "cannot lock it");
}

static void name_holder(void *fd, struct buffer *name)
{
    AUTO_BUFFER text = {0};
    struct error ignored;
    int64_t pid;
    if (file_read_fd(*(int *)fd, 64, &text, &ignored) >= 0 &&
        text_to_number(buffer_text(&text), INT32_MAX, &pid))
        buffer_printf(name, "process %d", (int)pid);
}

int lock_take_file(int dir, const char *name, enum catalog_access access, struct error *err)
{
    static const struct lock_kind kind = {try_file, show, another_shows, name_holder};
    AUTO_FD int fd = openat(dir, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "cannot lock %s", name);
    if (lock_take(&kind, &fd, access, err) < 0)
        return -1;
    if (ftruncate(fd, 0) < 0 || dprintf(fd, "%d", getpid()) < 0)
        return error_sys(err, "cannot write %s", name);
    return take_fd(&fd);
}
