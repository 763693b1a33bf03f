/* feed_load DIR SECONDS LIFE: creates, renames and deletes files as fast as it can, and prints how
 * many of those it did in a second. A file is deleted once LIFE more have been made, and moved to
 * another directory half-way. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { DIRECTORIES = 100 };

struct name {
    char text[64];
};

static struct name name_of(long file, int is_moved)
{
    struct name name;
    snprintf(name.text, sizeof(name.text), "%ld/%s-%ld", (file + is_moved) % DIRECTORIES,
             is_moved ? "moved" : "new", file);
    return name;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: feed_load DIR SECONDS LIFE");
    if (mkdir(argv[1], 0755) < 0 || chdir(argv[1]) < 0)
        err(1, "%s", argv[1]);
    for (int i = 0; i < DIRECTORIES; i++) {
        struct name name;
        snprintf(name.text, sizeof(name.text), "%d", i);
        if (mkdir(name.text, 0755) < 0)
            err(1, "mkdir");
    }
    double start = now();
    double seconds = strtod(argv[2], NULL);
    long life = strtol(argv[3], NULL, 10);
    long done = 0;
    for (long i = 0; now() < start + seconds; i++) {
        long half = i - life / 2;
        int fd = open(name_of(i, 0).text, O_WRONLY | O_CREAT | O_EXCL, 0644);
        if (fd < 0 || close(fd) < 0 ||
            (half >= 0 && rename(name_of(half, 0).text, name_of(half, 1).text) < 0) ||
            (i >= life && unlink(name_of(i - life, 1).text) < 0))
            err(1, "file %ld", i);
        done += 1 + (half >= 0) + (i >= life);
    }
    return printf("%.0f\n", (double)done / (now() - start)) < 0;
}
