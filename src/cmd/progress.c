#include "cmd/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"

enum { BAR_WIDTH = 20, REDRAW_MS = 100, POLL_MS = 10 };

static void draw(const struct mover *mover, int64_t elapsed_ms)
{
    static const char full[] = "####################";
    int64_t moved = mover->bytes_moved;
    int64_t found = MAX(mover->bytes_found, moved);
    int filled = found > 0 ? (int)((double)moved / (double)found * BAR_WIDTH) : 0;
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    char line[160];
    snprintf(line, sizeof(line), "[%-*.*s] %s of %s, %lld of %lld files, %s/s", BAR_WIDTH, filled,
             full, units_size(moved).text, units_size(found).text, (long long)mover->files_moved,
             (long long)mover->files_found, units_size(moved / elapsed_ms * 1000).text);
    fprintf(stderr, "\r%.*s\033[K", window.ws_col > 0 ? window.ws_col - 1 : 79, line);
}

static void *animate(void *context)
{
    struct progress *progress = context;
    int64_t start = clock_steady_ms();
    for (int64_t drawn = start; progress->is_running; clock_sleep_ms(POLL_MS)) {
        if (clock_steady_ms() - drawn >= REDRAW_MS) {
            drawn = clock_steady_ms();
            draw(progress->mover, drawn - start);
        }
    }
    fputs("\r\033[K", stderr);
    return NULL;
}

void progress_start(struct progress *progress, const struct mover *mover)
{
    progress->mover = mover;
    progress->is_running = isatty(STDERR_FILENO);
    if (progress->is_running && pthread_create(&progress->thread, NULL, animate, progress) != 0)
        progress->is_running = false;
}

void progress_stop(struct progress *progress)
{
    if (atomic_exchange(&progress->is_running, false))
        pthread_join(progress->thread, NULL);
}
