#include "store/site.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"

enum { COMPLAINT_BYTES = 400 };

static bool fill_in(const char **at, const char *placeholder, const char *value,
                    struct buffer *word)
{
    if (!value || !text_starts_with(*at, placeholder))
        return false;
    buffer_add_text(word, value);
    *at += strlen(placeholder);
    return true;
}

static int read_word(const struct site_call *call, const char **at, struct buffer *word,
                     struct error *err)
{
    char quote = '\0';
    while (**at && (quote || !strchr(" \t", **at))) {
        if (fill_in(at, "{key}", call->key, word) || fill_in(at, "{file}", call->file, word))
            continue;
        if (**at == quote)
            quote = '\0';
        else if (!quote && strchr("\"'", **at))
            quote = **at;
        else
            buffer_add(word, *at, 1);
        (*at)++;
    }
    return quote ? error_set(err, EINVAL, "the quote %c is not closed", quote)
                 : buffer_check(word, err);
}

static int split(const struct site_call *call, struct strings *words, struct error *err)
{
    for (const char *at = call->command; *(at += strspn(at, " \t"));) {
        AUTO_BUFFER word = {0};
        if (read_word(call, &at, &word, err) < 0 || strings_add(words, buffer_text(&word), err) < 0)
            return -1;
    }
    return words->count > 0 ? 0 : error_set(err, EINVAL, "it is empty");
}

static int await_end(pid_t pid, int64_t timeout_ms, struct error *err)
{
    int64_t deadline = clock_steady_ms() + timeout_ms;
    for (int64_t pause = 2; timeout_ms > 0; clock_back_off(&pause, 200)) {
        siginfo_t ended = {0};
        if (waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 || ended.si_pid)
            break;
        if (clock_steady_ms() > deadline) {
            kill(pid, SIGKILL);
            process_wait(pid);
            return error_set(err, ETIMEDOUT, "it did not end in %s",
                             units_duration(timeout_ms).text);
        }
    }
    int status = process_wait(pid);
    return status < 0 ? error_sys(err, "cannot wait for it") : status;
}

static int complain(int status, int complaints, struct error *err)
{
    char text[COMPLAINT_BYTES + 1];
    off_t from = MAX(lseek(complaints, 0, SEEK_END) - COMPLAINT_BYTES, 0);
    ssize_t length = io_read_at(complaints, text, COMPLAINT_BYTES, from);
    while (length > 0 && strchr("\r\n", text[length - 1]))
        length--;
    text[MAX(length, 0)] = '\0';
    bool is_full = strstr(text, strerror(ENOSPC)) || strstr(text, strerror(EDQUOT));
    return error_set(err, is_full ? ENOSPC : EREMOTEIO, "it exited with %d%s%s", status,
                     *text ? ": " : "", text);
}

/* ENOENT would say that an object is missing. */
static int cannot_run(struct error *err)
{
    err->code = ENOEXEC;
    return -1;
}

static int run(const struct site_call *call, struct error *err)
{
    AUTO_STRINGS words = {0};
    AUTO_FD int complaints = file_scratch(err);
    AUTO_FD int output = call->output ? file_scratch(err) : -1;
    if (complaints < 0 || (call->output && output < 0))
        return cannot_run(err);
    if (split(call, &words, err) < 0)
        return -1;
    const int fds[] = {call->input ? *call->input : -1, output, complaints};
    pid_t pid = process_start((const char *const *)words.items, fds, false, err);
    if (pid < 0)
        return cannot_run(err);
    int status = await_end(pid, call->timeout_ms, err);
    if (status != 0)
        return status < 0 ? -1 : complain(status, complaints, err);
    if (call->output && lseek(output, 0, SEEK_SET) < 0)
        return error_sys(err, "cannot read its output");
    if (call->output)
        *call->output = take_fd(&output);
    return 0;
}

int site_run(const struct site_call *call, struct error *err)
{
    return run(call, err) < 0 ? error_wrap(err, "%s", call->setting) : 0;
}
