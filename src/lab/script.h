/* The text and the variables of what runs in nodes. Each script is for `sh -e`. */
#pragma once

#include "lab/backend.h"

/* With a NULL `node`, those for the host. */
int script_environment(const struct spec *spec, const struct node *node,
                       struct strings *environment, struct error *err);

/* These append nothing if there is nothing to run. `phase` is prepare, start or ready. */
void script_add_roles(struct buffer *out, const struct group *group, const char *phase);
/* A user's commands, which may be NULL or start with "#!". */
void script_add_commands(struct buffer *out, const char *commands);
/* What makes the node's software usable once it is unpacked. */
void script_add_install(struct buffer *out, const struct spec *spec, const struct node *node,
                        const struct image *image);
