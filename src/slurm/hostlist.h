/* Slurm's lists of hosts, such as "gpu[001-016,020],login1". */
#pragma once

#include "base/buffer.h"

/* Keeps zero padding. Refuses a list of more than a hundred thousand. */
int hostlist_expand(const char *list, struct strings *hosts, struct error *err);
