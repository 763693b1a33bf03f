/* Where the queue is kept. requests.sql defines its tables and statements. */
#pragma once

#include "config/state_db.h"

extern const struct state_db queue_database;

struct db *database_open(const struct config *config, struct error *err);
