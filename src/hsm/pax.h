/* The headers that make a pack a tar archive. millrace writes them and never parses them.
 *
 * A member is made apart from its pack, and its parts on several threads, which a library that
 * writes one stream from start to end cannot do. */
#pragma once

#include "hsm/layout.h"

enum { PAX_BLOCK = 512, PAX_TRAILER_BYTES = 2 * PAX_BLOCK };

/* Appends all that precedes the file's stream: an extended header, a ustar header, and for a file
 * with holes its map, in GNU's sparse format 1.0. */
void pax_header(const struct entry *entry, const struct layout *layout, const char *version,
                struct buffer *out);
/* How many zeros must follow the stream. */
size_t pax_padding(int64_t stream_bytes);
