/* For a program that checks a configuration, and needs no more of the policies than that. */
#pragma once

#include "config/config.h"

/* Reads the policies of `config`, and changes nothing. `log` hears of what is probably a mistake.
 */
int vet_policies(const struct config *config, const struct reporter *log, struct error *err);
