/* This machine's name. */
#pragma once

struct host {
    char name[256];
};

struct host host_own(void);
/* Without its domain. */
struct host host_short(void);
/* The same of any machine's. */
struct host host_shorten(const char *name);
