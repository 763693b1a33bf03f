/* What a machine sees of the managed tree. A mover that saw another would find no file, and that
 * would pass for all of them having been deleted. */
#pragma once

#include "base/json.h"
#include "fs/fs.h"

json_t *vantage_of(const struct fs *fs, struct error *err);
/* The same by its path. The tree is not kept open, so that it can be unmounted. */
json_t *vantage_at(const char *tree, struct error *err);
/* Fails with EINVAL unless `other` is of the same tree as `own`. */
int vantage_check(const json_t *own, const json_t *other, const char *tree, struct error *err);
