/* The files of api/web/, which are built in. */
#pragma once

struct web_asset {
    const char *name;
    const char *type;
    const char *text;
};

/* Or NULL. */
const struct web_asset *web_find(const char *name);
