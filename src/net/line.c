/* A frame is its length as 32 bits, low byte first, with the top bit set if it is compressed by
 * zstd, and then its bytes. */
#include "net/line.h"

#include <endian.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/units.h"

#define COMPRESSED UINT32_C(0x80000000)

enum {
    FRAME_BYTES = 256 << 10,
    HEADER_BYTES = sizeof(uint32_t),
    BEAT_MS = 3000,
    SILENCE_MS = 20000,
    BLOCKED_MS = 10 * 60 * 1000, /* a peer that does not read may be waiting for its disk */
    CANCEL_POLL_MS = 100,
};

struct line {
    int socket;
    struct line_key key;
    struct line_options options;
    SSL *tls;
    pthread_mutex_t tls_lock;   /* for one call to OpenSSL */
    pthread_mutex_t frame_lock; /* for sending one frame */
    atomic_bool is_broken;

    int stop;
    bool is_beating;
    pthread_t heart;

    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    size_t out_length;
    size_t in_at;
    size_t in_length;
    char out[HEADER_BYTES + FRAME_BYTES];
    char in[FRAME_BYTES];
    char packed[HEADER_BYTES + FRAME_BYTES];
};

int line_await(int socket, short events, int64_t timeout_ms, const atomic_bool *cancelled,
               struct error *err)
{
    for (int64_t end = clock_steady_ms() + timeout_ms; !cancelled || !*cancelled;) {
        if (poll(&(struct pollfd){socket, events, 0}, 1, CANCEL_POLL_MS) > 0)
            return 0;
        if (clock_steady_ms() >= end)
            return error_set(err, ETIMEDOUT, "no answer in %s", units_duration(timeout_ms).text);
    }
    return error_set(err, ECANCELED, "it was stopped");
}

enum step { SHAKE_HANDS, SEND, RECEIVE };

static int try_step(struct line *line, enum step step, char *bytes, size_t length, size_t *done)
{
    HOLD(&line->tls_lock);
    ERR_clear_error();
    int result = step == SHAKE_HANDS ? SSL_do_handshake(line->tls)
                 : step == SEND      ? SSL_write_ex(line->tls, bytes, length, done)
                                     : SSL_read_ex(line->tls, bytes, length, done);
    return SSL_get_error(line->tls, result);
}

static int broken(struct line *line, struct error *err)
{
    line->is_broken = true;
    return error_set(err, ECONNRESET, "the connection was lost");
}

static int transfer(struct line *line, enum step step, char *bytes, size_t length,
                    struct error *err)
{
    const atomic_bool *cancelled = line->options.cancelled;
    for (size_t at = 0; !line->is_broken;) {
        size_t done = 0;
        if (cancelled && *cancelled)
            return error_set(err, ECANCELED, "it was stopped");
        int outcome = try_step(line, step, bytes + at, length - at, &done);
        if (outcome == SSL_ERROR_NONE) {
            at += done;
            if (at == length)
                return 0;
        } else if (outcome != SSL_ERROR_WANT_READ && outcome != SSL_ERROR_WANT_WRITE) {
            break;
        } else if (line_await(line->socket, outcome == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT,
                              step == SEND ? BLOCKED_MS : SILENCE_MS, cancelled, err) < 0) {
            line->is_broken = true;
            return -1;
        }
    }
    return broken(line, err);
}

/* `frame` has room for the header in front. */
static int send_frame(struct line *line, char *frame, size_t length, uint32_t flags,
                      struct error *err)
{
    uint32_t header = htole32((uint32_t)length | flags);
    memcpy(frame, &header, HEADER_BYTES);
    HOLD(&line->frame_lock);
    return transfer(line, SEND, frame, HEADER_BYTES + length, err);
}

static void *beat(void *context)
{
    struct line *line = context;
    char empty[HEADER_BYTES];
    struct error ignored;
    while (poll(&(struct pollfd){line->stop, POLLIN, 0}, 1, BEAT_MS) <= 0)
        if (poll(&(struct pollfd){line->socket, POLLOUT, 0}, 1, 0) > 0 &&
            send_frame(line, empty, 0, 0, &ignored) < 0)
            break;
    return NULL;
}

static int flush(struct line *line, struct error *err)
{
    size_t length = line->out_length;
    line->out_length = 0;
    if (length == 0)
        return 0;
    if (line->options.compresses && (line->compressor || (line->compressor = ZSTD_createCCtx()))) {
        size_t packed = ZSTD_compressCCtx(line->compressor, line->packed + HEADER_BYTES, length - 1,
                                          line->out + HEADER_BYTES, length, 1);
        if (!ZSTD_isError(packed))
            return send_frame(line, line->packed, packed, COMPRESSED, err);
    }
    return send_frame(line, line->out, length, 0, err);
}

int line_write(struct line *line, const void *bytes, size_t length, struct error *err)
{
    for (size_t at = 0; at < length;) {
        size_t part = MIN(length - at, FRAME_BYTES - line->out_length);
        memcpy(line->out + HEADER_BYTES + line->out_length, (const char *)bytes + at, part);
        line->out_length += part;
        at += part;
        if (line->out_length == FRAME_BYTES && flush(line, err) < 0)
            return -1;
    }
    return 0;
}

static int receive_frame(struct line *line, struct error *err)
{
    uint32_t header = 0;
    if (transfer(line, RECEIVE, (char *)&header, HEADER_BYTES, err) < 0)
        return -1;
    bool is_packed = le32toh(header) & COMPRESSED;
    size_t length = le32toh(header) & ~COMPRESSED;
    if (length > FRAME_BYTES)
        return broken(line, err);
    if (length > 0 && transfer(line, RECEIVE, is_packed ? line->packed : line->in, length, err) < 0)
        return -1;
    if (is_packed) {
        if (!line->decompressor && !(line->decompressor = ZSTD_createDCtx()))
            return error_memory(err);
        length =
            ZSTD_decompressDCtx(line->decompressor, line->in, FRAME_BYTES, line->packed, length);
        if (ZSTD_isError(length))
            return broken(line, err);
    }
    line->in_at = 0;
    line->in_length = length;
    return 0;
}

int line_read(struct line *line, void *bytes, size_t length, struct error *err)
{
    for (size_t at = 0; at < length;) {
        if (line->in_at == line->in_length &&
            (flush(line, err) < 0 || receive_frame(line, err) < 0))
            return -1;
        size_t part = MIN(length - at, line->in_length - line->in_at);
        memcpy((char *)bytes + at, line->in + line->in_at, part);
        line->in_at += part;
        at += part;
    }
    return 0;
}

int line_write_number(struct line *line, uint64_t number, struct error *err)
{
    number = htole64(number);
    return line_write(line, &number, sizeof(number), err);
}

int line_read_number(struct line *line, uint64_t *number, struct error *err)
{
    *number = 0;
    int result = line_read(line, number, sizeof(*number), err);
    *number = le64toh(*number);
    return result;
}

int line_write_block(struct line *line, const struct buffer *block, struct error *err)
{
    if (buffer_check(block, err) < 0 || line_write_number(line, block->length, err) < 0)
        return -1;
    return line_write(line, block->data, block->length, err);
}

int line_read_block(struct line *line, struct buffer *block, struct error *err)
{
    uint64_t length;
    if (line_read_number(line, &length, err) < 0)
        return -1;
    if (length > LIMIT_MESSAGE_BYTES)
        return error_set(err, EPROTO, "the other node sent a message that is too long");
    buffer_truncate(block, 0);
    char *space = buffer_extend(block, length);
    return space ? line_read(line, space, length, err) : error_memory(err);
}

int line_send(struct line *line, const json_t *message, struct error *err)
{
    AUTO_BUFFER text = {0};
    json_append(&text, message);
    return line_write_block(line, &text, err);
}

void line_send_error(struct line *line, const struct error *problem)
{
    struct error ignored;
    json_auto_t *message =
        json_pack("{s{so si}}", "fault", "text", json_bytes(problem->text), "code", problem->code);
    line_send(line, message, &ignored);
}

json_t *line_receive(struct line *line, struct error *err)
{
    AUTO_BUFFER text = {0};
    json_auto_t *message = line_read_block(line, &text, err) < 0 ? NULL : json_parse(&text, err);
    const json_t *fault = json_object_get(message, "fault");
    if (!fault)
        return TAKE(message);
    AUTO_FREE char *said = json_to_bytes(json_object_get(fault, "text"), err);
    error_set(err, (int)json_int_at(fault, "code"), "%s", said ? said : "it failed");
    return NULL;
}

static unsigned give_key(SSL *tls, const char *identity, unsigned char *key, unsigned room)
{
    const struct line *line = SSL_get_app_data(tls);
    if (room < sizeof(line->key))
        return 0;
    memcpy(key, &line->key, sizeof(line->key));
    return sizeof(line->key);
}

static unsigned offer_key(SSL *tls, const char *hint, char *identity, unsigned identity_room,
                          unsigned char *key, unsigned room)
{
    snprintf(identity, identity_room, "millrace");
    return give_key(tls, identity, key, room);
}

/* The server has no certificate and the client trusts none, so only the key can make a session. */
static int prepare_tls(struct line *line)
{
    SSL_CTX *settings = SSL_CTX_new(TLS_method());
    SSL *tls = line->tls = settings ? SSL_new(settings) : NULL;
    SSL_CTX_free(settings);
    if (!tls || !SSL_set_min_proto_version(tls, TLS1_3_VERSION) ||
        !SSL_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256") || !SSL_set_num_tickets(tls, 0) ||
        !SSL_set_app_data(tls, line) || !SSL_set_fd(tls, line->socket))
        return -1;
    SSL_set_read_ahead(tls, 1);
    SSL_set_default_read_buffer_len(tls, FRAME_BYTES);
    if (line->options.is_server) {
        SSL_set_psk_server_callback(tls, give_key);
        SSL_set_accept_state(tls);
    } else {
        SSL_set_psk_client_callback(tls, offer_key);
        SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
        SSL_set_connect_state(tls);
    }
    return 0;
}

static int start(struct line *line, int socket, struct error *err)
{
    char nothing = 0;
    if ((line->socket = fcntl(socket, F_DUPFD_CLOEXEC, 3)) < 0 ||
        fcntl(line->socket, F_SETFL, O_NONBLOCK) < 0 || (line->stop = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_sys(err, "cannot prepare a connection");
    setsockopt(line->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (prepare_tls(line) < 0)
        return error_set(err, EIO, "OpenSSL cannot provide TLS 1.3");
    if (transfer(line, SHAKE_HANDS, &nothing, 0, err) < 0)
        return error_wrap(err, "the other end did not prove that it has the key");
    if ((errno = pthread_create(&line->heart, NULL, beat, line)) != 0)
        return error_sys(err, "cannot start a thread");
    line->is_beating = true;
    return 0;
}

struct line *line_open(int socket, const struct line_key *key, const struct line_options *options,
                       struct error *err)
{
    AUTO(line) line = calloc(1, sizeof(*line));
    if (!line) {
        error_memory(err);
        return NULL;
    }
    line->socket = line->stop = -1;
    line->key = *key;
    line->options = *options;
    pthread_mutex_init(&line->tls_lock, NULL);
    pthread_mutex_init(&line->frame_lock, NULL);
    return start(line, socket, err) < 0 ? NULL : TAKE(line);
}

void line_close(struct line *line)
{
    struct error ignored;
    if (line->is_beating) {
        bool lingers = line->options.is_server && flush(line, &ignored) == 0;
        eventfd_write(line->stop, 1);
        if (!lingers)
            shutdown(line->socket, SHUT_RDWR);
        pthread_join(line->heart, NULL);
        shutdown(line->socket, SHUT_WR);
        /* Closing with a frame unread would reset the connection, and drop what is on its way. */
        while (lingers && receive_frame(line, &ignored) == 0)
            continue;
    }
    SSL_free(line->tls);
    ZSTD_freeCCtx(line->compressor);
    ZSTD_freeDCtx(line->decompressor);
    OPENSSL_cleanse(&line->key, sizeof(line->key));
    close_fd(&line->socket);
    close_fd(&line->stop);
    free(line);
}
