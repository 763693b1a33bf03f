#include "cmd/queued.h"

#include <signal.h>

#include "base/clock.h"
#include "cmd/hired.h"
#include "queue/ask.h"
#include "queue/contact.h"

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};

static sigset_t held_signals(void)
{
    sigset_t set;
    struct sigaction now;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(interruptions); i++)
        if (sigaction(interruptions[i], NULL, &now) == 0 && now.sa_handler != SIG_IGN)
            sigaddset(&set, interruptions[i]);
    return set;
}

static bool is_interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT_OF(interruptions); i++)
        if (sigismember(&pending, interruptions[i]))
            return true;
    return false;
}

struct waiting {
    struct verb *verb;
    struct hired *hired; /* may be NULL */
    bool are_movers_gone;
    bool is_stranded;
    struct error why;
};

static bool gives_up(const void *context)
{
    return is_interrupted() || ((const struct waiting *)context)->is_stranded;
}

static void show_progress(void *context, const struct ticket *ticket)
{
    struct waiting *waiting = context;
    struct mover *mover = &waiting->verb->hsm.mover;
    /* Only an answer that was asked for after they left shows that they left too soon. */
    waiting->is_stranded = waiting->are_movers_gone && !ticket_is_settled(ticket);
    waiting->are_movers_gone = waiting->hired && hired_check(waiting->hired, &waiting->why) < 0;
    mover->files_moved = ticket->moved;
    mover->files_found = ticket->moved + ticket->queued;
    mover->bytes_moved = ticket->bytes_moved + ticket->bytes_running;
    mover->bytes_found = ticket->bytes_moved + ticket->bytes_queued;
}

static void show_failure(void *context, const char *path, const struct error *why)
{
    hsm_fail(&((struct waiting *)context)->verb->hsm, path, why);
}

static int finish(struct verb *verb, const struct ticket *ticket)
{
    struct error err;
    int result = 0;
    if (ticket->failed > verb->hsm.failed)
        report(&verb->hsm.problems, "%lld more have failed",
               (long long)(ticket->failed - verb->hsm.failed));
    verb->hsm.failed = ticket->failed;
    if (ticket->problem)
        result = error_set(&err, EIO, "%s", ticket->problem);
    else if (ticket->state == TICKET_CANCELLED || ticket->cancelled > 0)
        result = error_set(&err, ECANCELED, "%s cancelled; %lld file%s done",
                           ticket->state == TICKET_CANCELLED ? "it was" : "a part of it was",
                           (long long)ticket->moved, ticket->moved == 1 ? " is" : "s are");
    struct save_totals totals = {ticket->moved, ticket->updated, ticket->unchanged,
                                 ticket->deleted};
    if (ticket->verb == TICKET_ARCHIVE)
        return verb_finish_saving(verb, result, &err, "archived", &totals);
    if (ticket->verb == TICKET_RESTORE)
        return verb_finish_restoring(verb, result, &err, ticket->moved, ticket->bytes_moved);
    return verb_finish(verb, result, &err, (struct figure[]){{"removed", ticket->moved}, {0}});
}

static int await(struct verb *verb, struct crew *crew, int64_t id)
{
    struct error err;
    AUTO_TICKET ticket = {0};
    AUTO(hired) hired = crew->nodes ? hired_start(crew, verb->cli, verb->config, id, &err) : NULL;
    if (crew->nodes && !hired) {
        ask_cancel(verb->config, id, NULL, &(struct error){0});
        return cli_fail(&err, EXIT_FAILURE);
    }
    struct waiting waiting = {verb, .hired = hired};
    struct watch watch = {show_progress, show_failure, gives_up, &waiting, cli_warnings};
    verb->hsm.shown_root = verb->config->filesystem.path;
    verb->hsm.problems.report = cli_error_line;
    if (!verb->is_quiet)
        progress_start(&verb->progress, &verb->hsm.mover);
    if (ask_await(verb->config, id, &watch, &ticket, &err) == 0)
        return finish(verb, &ticket);
    progress_stop(&verb->progress);
    if (waiting.is_stranded)
        cli_error_line(NULL, waiting.why.text);
    return err.code == ECANCELED ? EXIT_FAILURE : cli_fail(&err, EXIT_FAILURE);
}

static int announce(const struct verb *verb, int64_t id)
{
    json_auto_t *result = json_pack("{sI}", "ticket", (json_int_t)id);
    if (verb->as_json)
        cli_print_json(result);
    else if (!verb->is_quiet)
        fprintf(stderr, "millrace: it is queued as ticket %lld; see millrace queue\n",
                (long long)id);
    return EXIT_SUCCESS;
}

/* A user with the site's configuration could do nothing alone, and is better told why. */
static int without_queue(const struct verb *verb, const struct error *why)
{
    if (why->code == ENOENT || (why->code == ECONNREFUSED && !verb_is_guest(verb))) {
        if (why->code == ECONNREFUSED && verb->config->manager.host)
            report(&cli_warnings, "%s; going on without it", why->text);
        return VERB_GOES_ON;
    }
    return cli_fail(why, EXIT_FAILURE);
}

static int refuse_crew(const struct verb *verb)
{
    if (verb->is_direct || verb->goes_on_alone)
        return cli_usage(verb->cli,
                         "--slurm works through the manager's queue, and waits for it, so it "
                         "goes with neither --no-wait nor an option that implies --direct");
    if (verb->hsm.mover.bandwidth || verb->hsm.mover.threads)
        return cli_usage(verb->cli, "with --slurm, set the bandwidth and the threads in the "
                                    "configuration's block 'mover'");
    if (geteuid() == 0)
        return 0;
    cli_error_line(NULL, "--slurm needs root, as the movers use the archive and others' files; "
                         "without that option, the site's own movers do the work");
    return EXIT_FAILURE;
}

static int without_manager(struct error *why)
{
    error_prefix(why, "--slurm needs a manager that serves this tree");
    return cli_fail(why, EXIT_FAILURE);
}

int queued_try(struct verb *verb, struct crew *crew, enum ticket_verb which, enum urgency urgency)
{
    struct error err;
    crew_check_options(crew, verb->cli);
    int status = crew->nodes ? refuse_crew(verb) : 0;
    if (status != 0)
        return status;
    if (verb->paths.count == 0 && strings_add(&verb->paths, "", &err) < 0)
        return cli_fail(&err, EXIT_FAILURE);
    if (verb->is_direct || verb->hsm.mover.bandwidth || verb->hsm.mover.threads ||
        (!crew->nodes && !contact_is_possible(verb->config)))
        return VERB_GOES_ON;
    struct ticket wish = {which, urgency, .archive_id = verb->archive_id,
                          .awaits_movers = crew->nodes > 0, .paths = verb->paths};
    verb->start_ms = clock_steady_ms();
    /* An interrupt cancels the ticket first, and then has its usual effect. */
    sigset_t held = held_signals(), before;
    sigprocmask(SIG_BLOCK, &held, &before);
    int64_t id = ask_submit(verb->config, &wish, &err);
    if (id < 0)
        status = crew->nodes ? without_manager(&err) : without_queue(verb, &err);
    else
        status = verb->goes_on_alone ? announce(verb, id) : await(verb, crew, id);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}
