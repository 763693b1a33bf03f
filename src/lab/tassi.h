/* TASSI's Ansible inventory, as a lab file. docs/lab-roles.md says what becomes of each key. */
#pragma once

#include "lab/item.h"

/* The result has the inventory's line numbers. Each key that has no meaning here gets a notice. */
struct item *tassi_translate(const char *file, const struct item *inventory,
                             const struct reporter *notices, struct error *err);
