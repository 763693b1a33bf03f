#include "queue/ticket.h"

#include "base/path.h"

const char *const ticket_verbs[] = {"archive", "restore", "remove", NULL};
const char *const ticket_urgencies[] = {"blocked", "job", "restore", "archive", NULL};
static const char *const reaches[] = {"own", "readable", "all", NULL};
static const char *const states[] = {"new",  "walking",   "working", "closing",
                                     "done", "cancelled", NULL};

const struct field ticket_fields[] = {
    FIELD(ticket, id, INT),
    FIELD_NAMED(ticket, verb, ticket_verbs),
    FIELD_NAMED(ticket, urgency, ticket_urgencies),
    FIELD_NAMED(ticket, reach, reaches),
    FIELD_NAMED(ticket, state, states),
    FIELD(ticket, uid, INT),
    FIELD(ticket, gid, INT),
    FIELD(ticket, archive_id, INT),
    FIELD(ticket, name, TEXT),
    FIELD(ticket, label, TEXT),
    FIELD(ticket, planned_start, INT),
    FIELD(ticket, awaits_movers, BOOL),
    FIELD(ticket, skips_catalog, BOOL),
    FIELD(ticket, scope, TEXT),
    FIELD(ticket, submitted_at, INT),
    FIELD(ticket, ended_at, INT),
    FIELD(ticket, rewalks, INT),
    FIELD(ticket, problem, TEXT),
    FIELD(ticket, queued, INT),
    FIELD(ticket, bytes_queued, INT),
    FIELD(ticket, merged, INT),
    FIELD(ticket, moved, INT),
    FIELD(ticket, bytes_moved, INT),
    FIELD(ticket, updated, INT),
    FIELD(ticket, unchanged, INT),
    FIELD(ticket, deleted, INT),
    FIELD(ticket, failed, INT),
    FIELD(ticket, cancelled, INT),
    FIELD(ticket, running, INT),
    FIELD(ticket, bytes_running, INT),
    FIELD(ticket, estimate_ms, INT),
    {0},
};

const struct field ticket_wish_fields[] = {
    FIELD_NAMED(ticket, verb, ticket_verbs),
    FIELD_NAMED(ticket, urgency, ticket_urgencies),
    FIELD(ticket, archive_id, INT),
    FIELD(ticket, name, TEXT),
    FIELD(ticket, label, TEXT),
    FIELD(ticket, planned_start, INT),
    FIELD(ticket, awaits_movers, BOOL),
    FIELD(ticket, skips_catalog, BOOL),
    FIELD(ticket, paths, STRINGS),
    {0},
};

void ticket_free(struct ticket *ticket)
{
    fields_free(ticket_fields, ticket);
    strings_free(&ticket->paths);
}

bool ticket_is_settled(const struct ticket *ticket)
{
    return ticket->state >= TICKET_CLOSING;
}

bool ticket_overlaps(const struct ticket *a, const struct ticket *b)
{
    return path_below(a->scope, b->scope) || path_below(b->scope, a->scope);
}

int ticket_copy(const struct ticket *from, struct ticket *to, struct error *err)
{
    json_auto_t *object = fields_to_json(ticket_fields, from);
    return object ? fields_from_json(ticket_fields, object, to, err) : error_memory(err);
}
