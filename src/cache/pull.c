#include "cache/pull.h"

#include "base/log.h"
#include "cache/primer.h"

/* One node's turn. */
struct turn {
    const struct pull *pull;
    pull_receiver *receive;
    void *context;
    struct line *line;
    struct listing *allowed;
    struct listing *rest;
    bool has_failed;
    struct error failure;
};

static void turn_free(struct turn *turn)
{
    cleanup_listing(&turn->allowed);
    cleanup_listing(&turn->rest);
}

bool pull_is_possible(const struct pull *pull)
{
    return pull->gateway || pull->peers->count > 0;
}

static int screen(void *context, const struct entry *entry, struct error *err)
{
    const struct turn *turn = context;
    if (mover_check_cancelled(turn->pull->mover, err) < 0)
        return -1;
    bool may_read = source_may_read(turn->pull->source, entry, err) > 0;
    return listing_add(may_read ? turn->allowed : turn->rest, entry, err);
}

static int screen_all(struct turn *turn, struct listing *wanted, struct error *err)
{
    const struct pull *pull = turn->pull;
    int fd = listing_flush(wanted, err);
    if (fd < 0 || !(turn->allowed = listing_create(-1, err)))
        return -1;
    return primer_read(pull->source, fd, mover_threads(pull->mover, pull->source->root, fd), screen,
                       turn, err);
}

static int take(void *context, const struct entry *entry, struct error *err)
{
    struct turn *turn = context;
    int got = turn->has_failed ? -1 : stream_has_next(turn->line, &turn->failure);
    if (got > 0)
        got = turn->receive(turn->context, turn->line, entry, &turn->failure);
    turn->has_failed = got < 0;
    if (mover_check_cancelled(turn->pull->mover, err) < 0)
        return -1;
    return got > 0 ? 0 : listing_add(turn->rest, entry, err);
}

/* Fails only for this node's own trouble; the other's is left in the turn. */
static int take_turn(struct turn *turn, struct listing **wanted, struct error *err)
{
    json_auto_t *terms = line_send(turn->line, turn->pull->request, &turn->failure) < 0
                             ? NULL
                             : line_receive(turn->line, &turn->failure);
    turn->has_failed = !terms;
    if (!terms)
        return 0;
    if (!(turn->rest = listing_create(-1, err)) ||
        (!json_is_true(json_object_get(terms, "granted")) && screen_all(turn, *wanted, err) < 0))
        return -1;
    struct listing *asked = turn->allowed ? turn->allowed : *wanted;
    turn->has_failed = stream_send_listing(turn->line, asked, &turn->failure) < 0;
    if (listing_replay(asked, take, turn, err) < 0)
        return -1;
    listing_close(*wanted);
    *wanted = TAKE(turn->rest);
    return 0;
}

static int pull_from_peer(struct turn *turn, const struct peer *peer, struct listing **wanted,
                          struct error *err)
{
    const struct pull *pull = turn->pull;
    struct endpoint endpoint = peer_endpoint(pull->config, peer->address, &peer->audience);
    struct line_options options = {.cancelled = &pull->mover->cancelled};
    AUTO(line) line = turn->line = dial(&endpoint, PEER_LINE_ROUTE, &options, &turn->failure);
    if (line && take_turn(turn, wanted, err) < 0)
        return -1;
    if ((!line || turn->has_failed) && turn->failure.code != ENOENT && !pull->mover->cancelled)
        log_line("cannot take %s from %s: %s", json_text_at(pull->request, "root"),
                 peer->audience.name, turn->failure.text);
    return mover_check_cancelled(pull->mover, err);
}

int pull_files(const struct pull *pull, struct listing **wanted, pull_receiver *receive,
               void *context, struct error *err)
{
    size_t count = pull->gateway ? 1 : pull->peers->count;
    for (size_t i = 0; i < count && listing_totals(*wanted).entries > 0; i++) {
        __attribute__((cleanup(turn_free))) struct turn turn = {
            .pull = pull, .receive = receive, .context = context, .line = pull->gateway};
        struct peer peer;
        if (pull->gateway ? take_turn(&turn, wanted, err) < 0
                          : peer_parse(pull->peers->items[i], &peer) &&
                                pull_from_peer(&turn, &peer, wanted, err) < 0)
            return -1;
        if (pull->gateway && turn.has_failed)
            return error_set(err, turn.failure.code, "%s", turn.failure.text);
    }
    if (pull->gateway && listing_totals(*wanted).entries > 0)
        return error_set(err, EIO, "the gateway's copy has lost files");
    return 0;
}
