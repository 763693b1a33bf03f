#include "cache/traffic.h"

#include <sys/file.h>

#define TRAFFIC_FILE "traffic"

static struct traffic read_sums(int fd)
{
    struct traffic traffic;
    return pread(fd, &traffic, sizeof(traffic), 0) == sizeof(traffic) ? traffic
                                                                      : (struct traffic){0};
}

void traffic_count(const struct cache *cache, const struct job *job, enum traffic_way way)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < job->path_count; i++)
        bytes += way == TRAFFIC_STAGED ? job->paths[i].copied_bytes : job->paths[i].written_bytes;
    /* A twin's bytes are counted by its job's own node. */
    if (bytes == 0 || !job->is_slurm || job->purpose == JOB_RELAYS)
        return;
    AUTO_FD int fd = openat(cache->root, TRAFFIC_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) < 0)
        return;
    struct traffic traffic = read_sums(fd);
    traffic.bytes[way] += bytes;
    if (pwrite(fd, &traffic, sizeof(traffic), 0) != sizeof(traffic))
        unlinkat(cache->root, TRAFFIC_FILE, 0);
}

struct traffic traffic_so_far(const struct cache *cache)
{
    AUTO_FD int fd = openat(cache->root, TRAFFIC_FILE, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH) == 0 ? read_sums(fd) : (struct traffic){0};
}
