/* A private stream of bytes between two node daemons: TLS 1.3 with a key that is used once.
 *
 * Inside TLS, bytes travel in frames, each compressed if that was asked for and helps. Each end
 * sends an empty frame every few seconds, so a peer that is busy can be told from one that is gone.
 * One thread at a time may use a line. */
#pragma once

#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/json.h"

struct line_key {
    unsigned char bytes[32];
};

struct line_options {
    bool is_server;
    bool compresses;
    const atomic_bool *cancelled; /* may be NULL; once it is set, calls fail with ECANCELED */
};

struct line;

/* Starts TLS on a duplicate of the connected `socket`. Fails unless both ends have the key. */
struct line *line_open(int socket, const struct line_key *key, const struct line_options *options,
                       struct error *err);
/* A server first sends what is left, and waits for the client to hang up. */
void line_close(struct line *line);
DEFINE_AUTO(line, line_close)

/* What is written leaves when a frame is full, at the next read, or at a server's close. */
int line_write(struct line *line, const void *bytes, size_t length, struct error *err);
/* Reads exactly `length` bytes. Fails with ECONNRESET or ETIMEDOUT if the peer is gone. */
int line_read(struct line *line, void *bytes, size_t length, struct error *err);

int line_write_number(struct line *line, uint64_t number, struct error *err);
int line_read_number(struct line *line, uint64_t *number, struct error *err);
/* Bytes with their length, up to LIMIT_MESSAGE_BYTES. Reading replaces what the buffer held. */
int line_write_block(struct line *line, const struct buffer *block, struct error *err);
int line_read_block(struct line *line, struct buffer *block, struct error *err);

int line_send(struct line *line, const json_t *message, struct error *err);
/* Makes the peer's next line_receive() fail with this error. */
void line_send_error(struct line *line, const struct error *problem);
json_t *line_receive(struct line *line, struct error *err);

/* Waits until `socket` has one of poll()'s `events`. */
int line_await(int socket, short events, int64_t timeout_ms, const atomic_bool *cancelled,
               struct error *err);
