/* Hard links. The first name of an inode gets the data; the others wait here, on disk, and are
 * linked to it at the end. Safe to share between threads. */
#pragma once

#include "move/entry.h"

struct links;

struct links *links_create(struct error *err);
void links_destroy(struct links *links);
DEFINE_AUTO(links, links_destroy)

/* Returns 1 if `entry` is the first name of its inode, or 0 if it has been put off. */
int links_claim(struct links *links, const struct entry *entry, struct error *err);

/* Visits each name that was put off, with the path of its inode's first name. */
typedef int links_visitor(void *context, const struct entry *entry, const char *first,
                          struct error *err);
int links_each(struct links *links, links_visitor *visit, void *context, struct error *err);
