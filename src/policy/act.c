#include "policy/act.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/file.h"
#include "base/io.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "hsm/reading.h"
#include "policy/foreign.h"
#include "policy/reshape.h"

enum { COMPLAINT_BYTES = 400 };

static int await_command(const struct deed *deed, pid_t pid, struct error *err)
{
    int64_t timeout_ms = deed->policy->timeout_ms;
    int64_t start = clock_steady_ms();
    for (int64_t pause_ns = NS_PER_MS / 4;; pause_ns = MIN(pause_ns * 5 / 4, 100 * NS_PER_MS)) {
        siginfo_t ended = {0};
        if (waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 || ended.si_pid)
            return 0;
        if (engine_is_stopping(deed->subject.engine))
            return error_set(err, ECANCELED, "it was stopped");
        if (timeout_ms > 0 && clock_steady_ms() - start > timeout_ms)
            return error_set(err, ETIMEDOUT, "it did not end in %s, its action_timeout",
                             units_duration(timeout_ms).text);
        clock_sleep_ns(pause_ns);
    }
}

static void read_first_line(int fd, char *text, size_t room)
{
    ssize_t length = io_read_at(fd, text, room - 1, 0);
    text[MAX(length, 0)] = '\0';
    text[strcspn(text, "\n")] = '\0';
}

static int fill_words(const struct deed *deed, const char *const *words, struct strings *filled,
                      struct error *err)
{
    for (; *words; words++) {
        AUTO_BUFFER word = {0};
        if (deed_fill(deed, *words, &word, err) < 0 ||
            strings_add(filled, buffer_text(&word), err) < 0)
            return -1;
        /* A user chooses a file's name, and must not choose the command's options with it. */
        if (*buffer_text(&word) == '-' &&
            (strncasecmp(*words, "{name}", 6) == 0 || strncasecmp(*words, "{relpath}", 9) == 0))
            return error_set(err, EINVAL, "its name would be taken for an option; use {path}");
    }
    return 0;
}

int act_run(struct deed *deed, const char *const *words, struct error *err)
{
    AUTO_FD int output = file_scratch(err);
    AUTO_FD int complaints = output < 0 ? -1 : file_scratch(err);
    if (complaints < 0)
        return -1;
    pid_t pid = process_start(words, (int[]){-1, output, complaints}, false, err);
    if (pid < 0)
        return -1;
    int result = await_command(deed, pid, err);
    if (result < 0)
        kill(pid, SIGKILL);
    int status = process_wait(pid);
    if (result < 0)
        return error_wrap(err, "%s", *words);
    if (status == 0) {
        read_first_line(output, deed->mark.output, sizeof(deed->mark.output));
        return 0;
    }
    char complaint[COMPLAINT_BYTES];
    read_first_line(complaints, complaint, sizeof(complaint));
    error_set(err, EREMOTEIO, "%s ended with status %d%s%s", *words, status, *complaint ? ": " : "",
              complaint);
    return status;
}

int act_command(struct deed *deed, const char *const *words, struct error *err)
{
    AUTO_STRINGS filled = {0};
    if (fill_words(deed, words, &filled, err) < 0)
        return -1;
    if (!filled.items)
        return error_set(err, EINVAL, "its command is empty");
    return act_run(deed, (const char *const *)filled.items, err) == 0 ? 0 : -1;
}

static int remove_name(struct deed *deed, struct error *err)
{
    int flags = deed->kind == ACTION_RMDIR ? AT_REMOVEDIR : 0;
    if (io_unlink(deed->subject.dir, path_name(deed->path.data), flags) == 0)
        return 0;
    deed->was_skipped = errno == ENOENT;
    return deed->was_skipped ? 0 : error_sys(err, "cannot delete it");
}

static int enforce_mode(struct deed *deed, struct error *err)
{
    const struct subject *subject = &deed->subject;
    uint64_t mode = subject_guarded_mode(subject);
    struct fs_file file;
    AUTO_FD int fd = dir_open_below(subject->dir, path_name(deed->path.data), O_PATH);
    if (fd < 0 || fs_examine(subject->engine->fs, fd, "", &file) < 0)
        return error_sys(err, "cannot open it");
    deed->was_skipped = !fs_id_equal(file.id, subject->item.id) ||
                        file.status.stx_mode != subject->item.entry.mode ||
                        mode == file.status.stx_mode;
    if (!deed->was_skipped && chmod(path_of_fd(fd).text, (mode_t)mode & 07777) < 0)
        return error_sys(err, "cannot change its mode");
    buffer_printf(&deed->detail, "%04o to %04o", file.status.stx_mode & 07777U,
                  (unsigned)mode & 07777);
    return 0;
}

/* The output is the file's version and its checksum. Only the two together can tell decay from a
 * write. After a mismatch the old output stays, so that the file goes on failing. */
static int check_sum(struct deed *deed, struct error *err)
{
    AUTO_READING reading = READING_INIT;
    struct hex128 sum;
    if (reading_open(&reading, &deed->subject.engine->plain, deed->subject.dir,
                     path_name(deed->path.data), &deed->subject.item.entry, err) < 0 ||
        reading_checksum(&reading, NULL, &sum, err) < 0 ||
        reading_confirm(&reading, sum, err) < 0) {
        deed->was_skipped = err->code == EAGAIN || err->code == ENOENT;
        return deed->was_skipped ? 0 : -1;
    }
    /* A store through a mapping need not move its times. */
    if ((deed->was_skipped = reading.has_writer))
        return 0;
    char version[80];
    snprintf(version, sizeof(version), "%" PRIu64 ":%" PRId64 ":%" PRId64 ":", reading.entry.size,
             entry_time_ns(reading.entry.mtime), entry_time_ns(reading.entry.ctime));
    char *output = deed->mark.output;
    if (text_starts_with(output, version) && strcmp(output + strlen(version), sum.text) != 0)
        return error_set(err, EBADMSG, "its data has changed, though nothing has written to it");
    snprintf(output, sizeof(deed->mark.output), "%s%s", version, sum.text);
    buffer_add_text(&deed->detail, sum.text);
    return 0;
}

static int announce(struct deed *deed, struct error *err)
{
    const struct engine_setup *setup = &deed->subject.engine->setup;
    AUTO_FREE char *path = subject_path(&deed->subject, err);
    if (!path || deed_parameter(deed, "title", &deed->detail, err) < 0)
        return -1;
    const char *title = deed->detail.length > 0 ? deed->detail.data : deed->verdict.rule->name;
    if (deed->kind == ACTION_ALERT)
        report(&setup->warnings, "alert: %s: %s", title, path);
    else
        report(&setup->notices, "%s: %s: %s", deed->policy->name, title, path);
    return 0;
}

int act_perform(struct deed *deed, struct error *err)
{
    switch (deed->kind) {
    case ACTION_LOG:
    case ACTION_ALERT:
        return announce(deed, err);
    case ACTION_UNLINK:
    case ACTION_RMDIR:
        return remove_name(deed, err);
    case ACTION_MOVE:
        return act_move(deed, err);
    case ACTION_COPY:
        return act_copy(deed, err);
    case ACTION_ENFORCE_MODE:
        return enforce_mode(deed, err);
    case ACTION_CHECKSUM:
        return check_sum(deed, err);
    case ACTION_RESTRIPE:
    case ACTION_MIRROR:
    case ACTION_DRAIN:
        return reshape_perform(deed, err);
    case ACTION_COMMAND:
        return act_command(deed, policy_action(deed->policy, deed->verdict.rule)->words, err);
    default:
        return deed->goes_to_lustre ? foreign_perform(deed, err) : 0;
    }
}
