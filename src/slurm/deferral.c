#include "slurm/deferral.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define NOTE "[millrace: "
#define WAITS NOTE "waits for recall"

enum { ID, SHOWN_ID, BEGINS, COMMENT };
enum { COMMENT_BYTES = 1024 /* Slurm's limit */, SKEW_MS = 60000 };

static const char *find_note(char *const *row)
{
    const char *note = strstr(row[COMMENT], NOTE);
    return note && strchr(note, ']') ? note : NULL;
}

bool deferral_is_noted(char *const *row)
{
    const char *note = find_note(row);
    return note && text_starts_with(note, WAITS);
}

static int64_t begins_in_ms(char *const *row)
{
    int64_t begins = query_moment(row[BEGINS]);
    return begins ? begins - clock_wall_ms() : 0;
}

bool deferral_is_due(char *const *row)
{
    return begins_in_ms(row) < DEFERRAL_LEASE_MS / 2;
}

/* The user may have written on either side of the last note. */
static void make_comment(char *const *row, const struct deferral *deferral, struct buffer *out)
{
    const char *comment = query_cell(row[COMMENT]);
    const char *note = find_note(row);
    if (note)
        buffer_add(out, comment, (size_t)(note - comment) - (note > comment && note[-1] == ' '));
    buffer_add_text(out, note ? strchr(note, ']') + 1 : comment);
    size_t own = out->length;
    if (deferral->note)
        buffer_printf(out, "%s%s: %s]", own ? " " : "", deferral->lease_ms ? WAITS : NOTE "recall",
                      deferral->note);
    if (out->length > COMMENT_BYTES)
        buffer_truncate(out, own);
}

int deferral_apply(const struct config *config, char *const *row, const struct deferral *deferral,
                   struct error *err)
{
    AUTO_BUFFER comment = {0};
    AUTO_STRINGS settings = {0};
    int64_t left = begins_in_ms(row);
    bool defers = left < deferral->lease_ms / 2 && deferral->lease_ms > 0;
    bool frees = deferral->lease_ms == 0 && deferral->was_deferred && left > 0 &&
                 left <= DEFERRAL_LEASE_MS + SKEW_MS;
    make_comment(row, deferral, &comment);
    bool differs = strcmp(buffer_text(&comment), query_cell(row[COMMENT])) != 0;
    if (buffer_check(&comment, err) < 0 ||
        (defers && strings_addf(&settings, err, "StartTime=now+%lld",
                                (long long)deferral->lease_ms / 1000) < 0) ||
        (frees && strings_add(&settings, "StartTime=now", err) < 0) ||
        (differs && strings_addf(&settings, err, "Comment=%s", buffer_text(&comment)) < 0))
        return -1;
    /* A component of a heterogeneous job has an id of its own, but the first's stands for all. */
    const char *id = strchr(row[SHOWN_ID], '+') ? row[SHOWN_ID] : query_exact_id(row);
    if (settings.count == 0 ||
        query_update_both(config, id, settings.items[0], settings.items[1], err) == 0)
        return 0;
    /* A site's own rules may refuse the comment. */
    return settings.count == 2 ? query_update_job(config, id, settings.items[0], err) : -1;
}
