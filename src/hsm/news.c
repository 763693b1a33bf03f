#include "hsm/news.h"

#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/path.h"

enum { KEPT_BYTES = 1 << 20, LONGEST_WAIT_MS = 60000 };

int news_open(int dir, struct error *err)
{
    int fd = openat(dir, "jobs", O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 ? error_sys(err, "cannot open the news of jobs") : fd;
}

off_t news_end(int news)
{
    struct stat file;
    return news >= 0 && fstat(news, &file) == 0 ? file.st_size : 0;
}

json_t *news_read(int news, off_t from, off_t end, struct error *err)
{
    AUTO_BUFFER text = {0};
    json_auto_t *all = json_array();
    size_t length = (size_t)(end - from);
    char *at = length <= KEPT_BYTES ? buffer_extend(&text, length) : NULL;
    bool is_whole = at && io_read_at(news, at, length, from) == (ssize_t)length;
    while (is_whole && at && at < text.data + length) {
        char *stop = strchr(at, '\n');
        json_auto_t *list = stop ? json_loadb(at, (size_t)(stop - at), 0, NULL) : NULL;
        is_whole = json_array_extend(all, list) == 0;
        at = stop ? stop + 1 : NULL;
    }
    if (!is_whole)
        error_set(err, EBADMSG, "the news of jobs cannot be read");
    return is_whole ? TAKE(all) : NULL;
}

int news_begin_acting(int news)
{
    AUTO_FD int own = open(path_of_fd(news).text, O_RDONLY | O_CLOEXEC);
    struct flock byte = {.l_type = F_RDLCK, .l_start = news_end(own), .l_len = 1};
    return own >= 0 && fcntl(own, F_OFD_SETLK, &byte) == 0 ? take_fd(&own) : -1;
}

int news_announce(int news, const json_t *list, const struct patience *patience, struct error *err)
{
    AUTO_BUFFER line = {0};
    json_append(&line, list);
    buffer_add_text(&line, "\n");
    if (buffer_check(&line, err) < 0)
        return -1;
    if (io_write(news, line.data, line.length) < 0)
        return error_sys(err, "cannot add to the news of jobs");
    off_t end = lseek(news, 0, SEEK_CUR);
    if (end > KEPT_BYTES)
        io_punch(news, end - KEPT_BYTES);
    int64_t deadline = clock_steady_ms() + LONGEST_WAIT_MS;
    for (int64_t pause = 5; clock_steady_ms() < deadline; clock_back_off(&pause, 100)) {
        struct flock earlier = {.l_type = F_WRLCK, .l_len = end};
        if (fcntl(news, F_OFD_GETLK, &earlier) < 0 || earlier.l_type == F_UNLCK)
            break;
        if (!patience->holds(patience->context))
            return error_set(err, ESHUTDOWN, "the manager is stopping");
    }
    return 0;
}
