#include "net/dial.h"

#include <netdb.h>
#include <poll.h>
#include <string.h>
#include <sys/random.h>

#include "base/text.h"
#include "net/auth.h"

enum { CONNECT_MS = 5000, ANSWER_MS = 10000, LONGEST_ANSWER = 8192 };

static int try_address(const struct addrinfo *address, const atomic_bool *cancelled,
                       struct error *err)
{
    AUTO_FD int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
        return error_sys(err, "cannot connect");
    if (line_await(fd, POLLOUT, CONNECT_MS, cancelled, err) < 0)
        return -1;
    int code = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof(code)});
    errno = code;
    return code ? error_sys(err, "cannot connect") : take_fd(&fd);
}

static int connect_to(const struct endpoint *endpoint, const atomic_bool *cancelled,
                      struct error *err)
{
    char port[16];
    struct addrinfo *found;
    snprintf(port, sizeof(port), "%d", endpoint->port);
    int code =
        getaddrinfo(endpoint->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code != 0)
        return error_set(err, ECONNREFUSED, "cannot find it: %s", gai_strerror(code));
    int fd = -1;
    for (const struct addrinfo *address = found; address && fd < 0; address = address->ai_next)
        fd = try_address(address, cancelled, err);
    freeaddrinfo(found);
    return fd;
}

static int compose(const struct endpoint *endpoint, const char *target, const struct line_key *key,
                   bool compresses, struct buffer *request, struct error *err)
{
    AUTO_BUFFER body = {0};
    AUTO_FREE char *wrapped = secret_wrap(key, sizeof(*key), endpoint->munge_socket, err);
    AUTO(seal) seal = wrapped ? seal_request(endpoint->audience, "POST", target, err) : NULL;
    if (!seal)
        return -1;
    json_auto_t *terms = json_pack("{ss sb}", "key", wrapped, "compress", compresses);
    json_append(&body, terms);
    seal_add(seal, body.data, body.length);
    AUTO_FREE char *credential = seal_sign(seal, endpoint->munge_socket, err);
    if (!credential || buffer_check(&body, err) < 0)
        return -1;
    buffer_printf(request,
                  "POST %s HTTP/1.1\r\nHost: millrace\r\nConnection: Upgrade\r\n"
                  "Upgrade: " DIAL_PROTOCOL "\r\n" AUTH_REQUEST_HEADER ": %s\r\n"
                  "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                  target, credential, body.length, body.data);
    return buffer_check(request, err);
}

/* The server says no more than this before TLS begins. A refusal's body ends with a newline. */
static int read_answer(int fd, const atomic_bool *cancelled, struct error *err)
{
    char text[LONGEST_ANSWER] = "";
    for (size_t length = 0; length < sizeof(text) - 1;) {
        if (line_await(fd, POLLIN, ANSWER_MS, cancelled, err) < 0)
            return -1;
        ssize_t got = recv(fd, text + length, sizeof(text) - 1 - length, 0);
        if (got <= 0)
            break;
        length += (size_t)got;
        char *body = strstr(text, "\r\n\r\n");
        if (body && text_starts_with(text, DIAL_ACCEPTED))
            return 0;
        json_auto_t *refusal = body ? json_loads(body, 0, NULL) : NULL;
        if (refusal)
            return error_set(err, EACCES, "%s", json_text_at(refusal, "error"));
    }
    return error_set(err, ECONNRESET, "it did not answer as millraced does");
}

struct line *dial(const struct endpoint *endpoint, const char *target,
                  const struct line_options *options, struct error *err)
{
    struct line_key key;
    AUTO_BUFFER request = {0};
    if (getrandom(&key, sizeof(key), 0) != sizeof(key)) {
        error_sys(err, "cannot make a key");
        return NULL;
    }
    AUTO_FD int fd = connect_to(endpoint, options->cancelled, err);
    if (fd < 0 || compose(endpoint, target, &key, options->compresses, &request, err) < 0)
        return NULL;
    /* A new socket has room for so short a request. */
    if (send(fd, request.data, request.length, MSG_NOSIGNAL) != (ssize_t)request.length) {
        error_set(err, ECONNRESET, "the connection was lost");
        return NULL;
    }
    return read_answer(fd, options->cancelled, err) < 0 ? NULL : line_open(fd, &key, options, err);
}
