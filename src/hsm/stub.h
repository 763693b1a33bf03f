/* Puts a stub in a file's place, and the file back. Both keep whatever has taken the name or has
 * changed meanwhile. The archive's record of the file has the stub's id, so it follows a rename. */
#pragma once

#include "hsm/released.h"
#include "hsm/unpack.h"

/* Makes the stub under a draft's name, and records it. `entry` is the live file, and `node` the
 * archive's. The record must be committed before stub_swap_in(). */
int stub_prepare(struct hsm *hsm, const struct entry *entry, int64_t node,
                 const struct fs_marker *marker, struct error *err);
int stub_swap_in(struct hsm *hsm, const struct entry *entry, struct error *err);
/* Removes what an interrupted run left of the file that the stub stands for. */
void stub_tidy(struct hsm *hsm, const struct walk_item *stub, struct fs_id id,
               const struct fs_marker *marker);

/* Each mover that is given a request has a turn, whose draft has a name of its own. It first
 * removes the drafts of the turns before, so a mover that was lost has nothing left to put in
 * place. With no series, the caller keeps others on this machine away. */
struct stub_turn {
    int64_t series;
    int64_t number;
};

/* `stub` has its path and target. */
int stub_restore(struct hsm *hsm, const struct entry *stub, const struct fetched *fetched,
                 struct stub_turn turn, struct error *err);
