#include "slurm/muster.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/pool.h"
#include "slurm/dispatch.h"

/* How long a node daemon that refuses connections may be restarting. */
enum { RESTART_MS = 3000 };

struct round {
    const struct muster *muster;
    const struct post *lead;
};

static void remember(const struct muster *muster, const struct post *post)
{
    if (muster->ledger)
        ledger_update_post(muster->ledger, run_record_key(muster->run), post);
}

static bool is_worth_waiting(const struct muster *muster, int64_t until)
{
    return clock_steady_ms() < MIN(until, muster->deadline) &&
           muster->patience->holds(muster->patience->context);
}

static void send_order(void *context, size_t i)
{
    const struct round *round = context;
    const struct muster *muster = round->muster;
    struct post *post = &muster->run->posts[i];
    struct error err;
    if (!post->is_open || post->report || post->problem)
        return;
    json_auto_t *order = holdings_claim(muster->holdings, post, muster->run->order);
    /* The deadline is the job's, not each node's. */
    json_object_set_new(order, "waited_ms", json_integer(clock_steady_ms() - muster->began_at));
    bool was_reached = false;
    int64_t give_up = clock_steady_ms() + RESTART_MS;
    for (int64_t pause = 50;
         dispatch_order(muster->config, post, order, round->lead, muster->patience, &err) < 0;
         clock_back_off(&pause, 500)) {
        was_reached = was_reached || (client_may_retry(&err) && err.code != ECONNREFUSED);
        if (!client_may_retry(&err) || !is_worth_waiting(muster, give_up)) {
            post->is_open = was_reached;
            log_line("job %s on %s: %s", json_text_at(order, "id"), post->name, post->problem);
            holdings_settle(muster->holdings, post, muster->run->order);
            break;
        }
    }
    remember(muster, post);
}

/* Staging goes on while the node's daemon restarts, so it is worth waiting for. */
static void await_goal(const struct muster *muster, struct post *post, const char *goal)
{
    struct error err;
    int64_t give_up = INT64_MAX;
    bool is_listing = strcmp(goal, "listed") == 0;
    for (int64_t pause = 50; post->is_open && dispatch_state_is(post, JOB_STAGING) &&
                             is_worth_waiting(muster, give_up);) {
        if (dispatch_ask(muster->config, post, run_record_key(muster->run), goal, &err) == 0) {
            give_up = INT64_MAX;
            if (is_listing && json_is_true(json_object_get(post->report, "listed")))
                break;
        } else {
            give_up = MIN(give_up, clock_steady_ms() + muster->config->slurm.node_wait);
            clock_back_off(&pause, 1000);
        }
    }
    remember(muster, post);
}

static void await_staged(void *context, size_t i)
{
    const struct muster *muster = ((const struct round *)context)->muster;
    await_goal(muster, &muster->run->posts[i], "staged");
    holdings_settle(muster->holdings, &muster->run->posts[i], muster->run->order);
}

static void choose_lead(struct round *round)
{
    enum { MOST_TRIED = 2 };
    const struct run_record *run = round->muster->run;
    for (size_t i = 0, tried = 0; i + 1 < run->post_count && tried < MOST_TRIED && !round->lead;
         i++) {
        struct post *post = &run->posts[i];
        if (!post->is_open || post->is_relayed)
            continue;
        tried++;
        send_order(round, i);
        await_goal(round->muster, post, "listed");
        if (post->is_open && !post->problem)
            round->lead = post;
    }
}

void muster_stage(const struct muster *muster)
{
    struct round round = {muster, NULL};
    choose_lead(&round);
    pool_for(muster->run->post_count, DISPATCH_THREADS, send_order, &round);
    pool_for(muster->run->post_count, DISPATCH_THREADS, await_staged, &round);
}
