#include "base/chores.h"

#include <sys/param.h>

#include "base/clock.h"

enum { NAP_MS = 200, JOIN_MS = 10 };

static void *repeat(void *context)
{
    const struct chore *chore = context;
    while (!*chore->is_stopping)
        for (int64_t left = chore->run(chore->context); left > 0 && !*chore->is_stopping;
             left -= NAP_MS)
            clock_sleep_ms(MIN(left, NAP_MS));
    return NULL;
}

int chores_add(struct chores *chores, chore_work *run, void *context, struct error *err)
{
    if (chores->count == MOST_CHORES)
        return error_set(err, ENOSPC, "there are too many chores");
    struct chore *chore = &chores->all[chores->count];
    *chore = (struct chore){.run = run, .context = context, .is_stopping = &chores->is_stopping};
    if ((errno = pthread_create(&chore->thread, NULL, repeat, chore)) != 0)
        return error_sys(err, "cannot start a thread");
    chores->count++;
    return 0;
}

bool chores_stop(struct chores *chores, int64_t patience_ms)
{
    chores->is_stopping = true;
    for (int64_t began = clock_steady_ms(); chores->count > 0;) {
        if (pthread_tryjoin_np(chores->all[chores->count - 1].thread, NULL) == 0)
            chores->count--;
        else if (clock_steady_ms() - began < patience_ms)
            clock_sleep_ms(JOIN_MS);
        else
            return false;
    }
    return true;
}
