/* What the verbs need to know about released files and stubs, without opening them. */
#pragma once

#include "fs/release.h"
#include "hsm/hsm.h"
#include "hsm/names.h"
#include "move/walk.h"

/* Returns 1, and fills in the marker, if `name` in `dir` is released or looks like a stub. */
int released_find(const struct fs *fs, int dir, const char *name, const struct entry *entry,
                  struct fs_marker *marker, struct error *err);
/* Finds the file that a stub stands for. Fails with ENOKEY unless the archive has it under this
 * stub's id or name, with this version and owner. */
int released_vouch(struct archive *archive, const struct entry *stub, struct fs_id id,
                   const struct fs_marker *marker, struct known *known, struct error *err);
/* Fails with EUCLEAN if a released file was written to while no gate guarded it. */
int released_require_unwritten(int dir, const char *name, struct error *err);
/* Fails unless opening the released file at `place` would restore it. */
int released_require_gate(int place, struct error *err);
int released_conflict(struct error *err);

/* For `expire`: unmarks the nodes whose versions a marker or a stub names. A file may have been
 * moved out of the tree, so it walks all of the mount. What it cannot read goes to hsm_fail(). */
int released_spare(struct hsm *hsm, struct error *err);

/* A note beside the indexes spares staging a walk where nothing was ever released. */
int released_note(const struct hsm *hsm, struct error *err);
bool released_are_noted(const struct config *config);
