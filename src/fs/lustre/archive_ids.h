/* Whose each of Lustre's archive ids is, as the configuration has it. */
#pragma once

#include "config/config.h"

/* These three are false for PCC's rwid. */

/* One of millrace's own archives has it. */
bool archive_id_is_own(const struct config *config, uint32_t archive_id);
/* It is in lustre { other_archives }. */
bool archive_id_is_other(const struct config *config, uint32_t archive_id);
/* It is in that, or in posix_archives. */
bool archive_id_is_foreign(const struct config *config, uint32_t archive_id);

/* Any archive has it, even if PCC has it too. */
bool archive_id_is_taken(const struct config *config, int64_t id);

/* Fails with EINVAL if lustre { other_archives } is malformed, or an id has two uses. */
int archive_ids_check(const struct config *config, struct error *err);
