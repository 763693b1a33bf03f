/* The names of users and groups, remembered, as each look-up may ask a server. For one thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct account_name {
    char text[256]; /* the number, if it has no name */
    bool is_known;
};

/* Zeroed, it is empty. */
struct accounts {
    struct account_slot *slots;
};

void accounts_free(struct accounts *accounts);
#define AUTO_ACCOUNTS __attribute__((cleanup(accounts_free))) struct accounts

struct account_name account_name(struct accounts *accounts, bool is_group, uint64_t id);
/* The id for a name or a number. */
int64_t account_find(bool is_group, const char *name, struct error *err);
