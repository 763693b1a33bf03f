#include "cmd/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"

enum { BAR_WIDTH = 20, REDRAW_MS = 100, POLL_MS = 10 };

static void draw_bar(const void *figures, int64_t elapsed_ms)
{
    const struct mover *mover = figures;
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

static void draw_count(const void *figures, int64_t elapsed_ms)
{
    long long names = *(const _Atomic int64_t *)figures;
    fprintf(stderr, "\r%lld names, %lld a second\033[K", names, names * 1000 / elapsed_ms);
}

static void *animate(void *context)
{
    struct progress *progress = context;
    int64_t start = clock_steady_ms();
    for (int64_t drawn = start; progress->is_running; clock_sleep_ms(POLL_MS)) {
        if (clock_steady_ms() - drawn >= REDRAW_MS) {
            drawn = clock_steady_ms();
            progress->draw(progress->figures, drawn - start);
        }
    }
    fputs("\r\033[K", stderr);
    return NULL;
}

static void begin(struct progress *progress)
{
    progress->is_running = isatty(STDERR_FILENO);
    if (progress->is_running && pthread_create(&progress->thread, NULL, animate, progress) != 0)
        progress->is_running = false;
}

void progress_start(struct progress *progress, const struct mover *mover)
{
    *progress = (struct progress){draw_bar, .figures = mover};
    begin(progress);
}

void progress_start_count(struct progress *progress, const _Atomic int64_t *names)
{
    *progress = (struct progress){draw_count, .figures = names};
    begin(progress);
}

void progress_stop(struct progress *progress)
{
    if (atomic_exchange(&progress->is_running, false))
        pthread_join(progress->thread, NULL);
}
