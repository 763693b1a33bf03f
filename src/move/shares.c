#include "move/shares.h"

#include <stdio.h>

#include "base/dir.h"
#include "base/io.h"
#include "move/draft.h"

enum {
    SHARES_EACH = 16,
    FILE_WEIGHT = 256 << 10, /* making a file takes about as long as moving this many bytes */
};

enum part { SHARE, RECEIPT };

static struct draft_name name_of(const struct shares *shares, int64_t number, enum part part)
{
    char text[64];
    snprintf(text, sizeof(text), "%s %lld %d", shares->name.text, (long long)number, part);
    return draft_name_from(text);
}

static int seal(struct listing *listing, struct error *err)
{
    int fd = listing_flush(listing, err);
    return fd >= 0 && io_sync(fd) < 0 ? error_sys(err, "cannot write a list of files") : fd;
}

struct dealing {
    struct shares *shares;
    int dir;
    int64_t fair_weight;
    bool takes_heavy;
    struct listing *share;
    int64_t weight;
};

static int close_share(struct dealing *dealing, struct error *err)
{
    AUTO(listing) share = TAKE(dealing->share);
    dealing->weight = 0;
    return share && seal(share, err) < 0 ? -1 : 0;
}

static int deal(void *context, const struct entry *entry, struct error *err)
{
    struct dealing *dealing = context;
    struct shares *shares = dealing->shares;
    int64_t weight = entry_data_bytes(entry) + FILE_WEIGHT;
    if ((weight >= dealing->fair_weight) != dealing->takes_heavy)
        return 0;
    if (!dealing->share) {
        AUTO_FD int fd =
            io_create(dealing->dir, name_of(shares, shares->count++, SHARE).text, 0600);
        if (fd < 0)
            return error_sys(err, "cannot write a list of files");
        if (!(dealing->share = listing_create(fd, err)))
            return -1;
    }
    if (listing_add(dealing->share, entry, err) < 0)
        return -1;
    dealing->weight += weight;
    return dealing->weight >= dealing->fair_weight ? close_share(dealing, err) : 0;
}

/* Heavy files go first, or one of them could keep its taker busy long after the others. */
int shares_deal(struct shares *shares, struct listing *files, int dir, struct error *err)
{
    struct listing_totals totals = listing_totals(files);
    int64_t weight = totals.bytes + totals.entries * FILE_WEIGHT;
    struct dealing dealing = {shares, dir, weight / (shares->takers * SHARES_EACH),
                              .takes_heavy = true};
    shares->name = token_random();
    shares->count = 0;
    int result = listing_replay(files, deal, &dealing, err);
    dealing.takes_heavy = false;
    if (result == 0 && listing_replay(files, deal, &dealing, err) == 0)
        return close_share(&dealing, err);
    cleanup_listing(&dealing.share);
    return -1;
}

struct taking {
    const struct listing_fan *fan;
    struct listing *receipt;
};

static int visit_taken(void *context, const struct entry *entry, struct error *err)
{
    const struct taking *taking = context;
    int result = taking->fan->visit(taking->fan->context, entry, err);
    return result > 0 ? listing_add(taking->receipt, entry, err) : result;
}

/* Returns 0 if another has it. */
static int take(const struct shares *shares, int64_t number, int dir, const struct listing_fan *fan,
                struct error *err)
{
    AUTO_FD int share = dir_open_below(dir, name_of(shares, number, SHARE).text, O_RDONLY);
    if (share < 0)
        return error_sys(err, "cannot read its list of files");
    AUTO_FD int fd = io_create(dir, name_of(shares, number, RECEIPT).text, 0600);
    if (fd < 0)
        return errno == EEXIST ? 0 : error_sys(err, "cannot take a list of files");
    AUTO(listing) receipt = listing_create(fd, err);
    struct taking taking = {fan, receipt};
    return !receipt || listing_read_parallel(share, fan->threads, visit_taken, &taking, err) < 0 ||
                   seal(receipt, err) < 0
               ? -1
               : 1;
}

int shares_take(const struct shares *shares, int64_t rank, int dir, const struct listing_fan *fan,
                struct error *err)
{
    int finished = 0;
    for (int64_t turn = 0; turn < 2 * shares->count; turn++) {
        /* Others' shares are taken from the end, and each taker keeps its first. */
        bool is_helping = turn >= shares->count;
        int64_t number = is_helping ? 2 * shares->count - 1 - turn : turn;
        bool is_own = number % shares->takers == rank;
        if (is_helping ? is_own || number < shares->takers : !is_own)
            continue;
        int taken = take(shares, number, dir, fan, err);
        if (taken < 0)
            return -1;
        finished += taken;
    }
    return finished;
}

int shares_collect(const struct shares *shares, int dir, const struct listing_fan *fan,
                   struct error *err)
{
    for (int64_t i = 0; i < shares->count; i++) {
        AUTO_FD int fd = dir_open_below(dir, name_of(shares, i, RECEIPT).text, O_RDONLY);
        if (fd < 0)
            return error_sys(err, "cannot learn what the nodes have copied");
        if (listing_fan_out(fd, fan, err) < 0)
            return -1;
    }
    return 0;
}

void shares_remove(const struct shares *shares, int dir)
{
    for (int64_t i = 0; i < shares->count; i++) {
        io_unlink(dir, name_of(shares, i, SHARE).text, 0);
        io_unlink(dir, name_of(shares, i, RECEIPT).text, 0);
    }
}
