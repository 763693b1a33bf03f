/* Beside the flock(), processes say two things by shared locks on single bytes of the file. Those
 * can be tested without being taken, and go with a process that is killed. */
#include "catalog/lock.h"

#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum sign { TAKES_A_TURN = 1, IS_WAITING = 2 };
enum { POLL_MS = 5, LOOKS = 3 };

static struct flock byte_of(enum sign sign, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = sign, .l_len = 1};
}

/* Where this fails, others are refused when they could have waited. */
static void show(int fd, enum sign sign, bool is_on)
{
    struct flock byte = byte_of(sign, is_on ? F_RDLCK : F_UNLCK);
    fcntl(fd, F_OFD_SETLK, &byte);
}

static bool another_shows(int fd, enum sign sign)
{
    struct flock byte = byte_of(sign, F_WRLCK);
    return fcntl(fd, F_OFD_GETLK, &byte) == 0 && byte.l_type == F_RDLCK;
}

/* Returns 1, or 0 if another has it. */
static int try_once(int fd, enum catalog_access access)
{
    if (access != CATALOG_WRITE)
        show(fd, TAKES_A_TURN, true);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return 1;
    if (errno != EWOULDBLOCK)
        return -1;
    show(fd, TAKES_A_TURN, false);
    return 0;
}

/* A turn may end between a try and the look at its sign, so one look does not decide. */
static int try_patiently(int fd, enum catalog_access access)
{
    int64_t deadline = clock_steady_ms() + LIMIT_CATALOG_WAIT_SECONDS * INT64_C(1000);
    show(fd, IS_WAITING, true);
    for (int looks = 0; looks < LOOKS && clock_steady_ms() < deadline; clock_sleep_ms(POLL_MS)) {
        int taken = try_once(fd, access);
        if (taken != 0)
            return taken;
        looks = another_shows(fd, TAKES_A_TURN) ? 0 : looks + 1;
    }
    return 0;
}

static int refuse(int fd, struct error *err)
{
    AUTO_BUFFER holder = {0};
    int64_t pid;
    if (file_read_fd(fd, 64, &holder, err) < 0 ||
        !text_to_number(buffer_text(&holder), INT32_MAX, &pid))
        return error_set(err, EBUSY, "another process is writing it; try again when it is done");
    return error_set(err, EBUSY, "process %d is writing it; try again when that is done", (int)pid);
}

int lock_take(int dir, const char *name, enum catalog_access access, struct error *err)
{
    AUTO_FD int fd = openat(dir, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "cannot lock %s", name);
    bool waits = access != CATALOG_WRITE_IF_FREE;
    int taken = !waits && another_shows(fd, IS_WAITING) ? 0 : try_once(fd, access);
    if (taken == 0 && waits)
        taken = try_patiently(fd, access);
    if (taken <= 0)
        return taken < 0 ? error_sys(err, "cannot lock %s", name) : refuse(fd, err);
    if (ftruncate(fd, 0) < 0 || dprintf(fd, "%d", getpid()) < 0)
        return error_sys(err, "cannot write %s", name);
    return take_fd(&fd);
}
