/* Where the queue is kept. requests.sql defines its tables and statements. */
#pragma once

#include "base/db.h"
#include "config/config.h"

struct db *database_open(const struct config *config, struct error *err);
