/* Starting one of millraced's servers. */
#pragma once

#include "config/config.h"
#include "net/server.h"

/* Fills in whom the site trusts, and logs where it listens. */
struct server *serve(const struct config *config, struct server_options options, struct error *err);
