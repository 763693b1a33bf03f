/* Prints the mean time, in microseconds, of one use of the files that stdin names.
 *
 *     time_reads read     open, read to the end, close
 *     time_reads cold     the same for only 16 KiB, after dropping the file's pages
 *     time_reads sync     create, write 16 KiB, fsync, close */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static double use(char mode, const char *path)
{
    static char bytes[16 << 10];
    if (mode == 'c') {
        int cached = open(path, O_RDONLY);
        posix_fadvise(cached, 0, 0, POSIX_FADV_DONTNEED);
        close(cached);
    }
    double start = now();
    int fd = open(path, mode == 's' ? O_WRONLY | O_CREAT : O_RDONLY, 0600);
    ssize_t moved;
    do
        moved = mode == 's' ? write(fd, bytes, sizeof(bytes)) : read(fd, bytes, sizeof(bytes));
    while (mode == 'r' && moved > 0);
    if (moved < 0 || (mode == 's' && fsync(fd) < 0) || close(fd) < 0)
        err(1, "%s", path);
    return now() - start;
}

int main(int argc, char **argv)
{
    char path[4096];
    double total = 0;
    int count = 0;
    for (; argc == 2 && scanf(" %4095[^\n]", path) == 1; count++)
        total += use(*argv[1], path);
    return count == 0 || printf("%.3f\n", total / count) < 0;
}
