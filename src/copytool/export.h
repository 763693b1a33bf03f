/* Writes what Lustre holds to be in one of millrace's archives out in lhsmtool_posix's layout, so
 * that it can take millraced's place. Nothing is restored, and nothing else changes. */
#pragma once

#include "hsm/hsm.h"

struct export
{
    const struct strings *paths;
    const char *to; /* the directory */
    int format;

    _Atomic int64_t written;
    _Atomic int64_t unchanged; /* their copies were there already */
    _Atomic int64_t skipped;   /* Lustre would not ask this archive for them */
};

/* `hsm` has its archive and its tree open. It needs root. */
int hsm_export(struct hsm *hsm, struct export *request, struct error *err);
