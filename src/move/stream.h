/* Files on a line between nodes, one after another, with no round trip between them.
 *
 * Both ends know which entry comes next, so no name travels with a file, and nothing that the
 * sender says decides where it goes. */
#pragma once

#include "move/listing.h"
#include "move/mover.h"
#include "net/line.h"

/* Sends the attributes of `fd` and, if `entry` is a regular file, its data around any holes. With
 * `fd` -1, says that there is none. Returns 1, or 0 if it could not be read or changed meanwhile,
 * which the receiver learns too. -1 means that the line is of no more use. */
int stream_send(struct line *line, int fd, const struct entry *entry, struct error *err);

/* Returns 1 if a file follows, which stream_receive() must then read, and 0 if there is none. */
int stream_has_next(struct line *line, struct error *err);
/* Writes the data to the empty file `to`. Returns 1, or 0 if the sender has withdrawn it. Fails
 * with EBADMSG if it does not fit `entry` or its checksum. */
int stream_receive(struct line *line, struct mover *mover, int to, const struct entry *entry,
                   struct buffer *xattrs, struct error *err);

/* A listing as a whole. The receiver writes it to the empty file `to`. */
int stream_send_listing(struct line *line, struct listing *listing, struct error *err);
int stream_receive_listing(struct line *line, int to, struct error *err);
