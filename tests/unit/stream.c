#include "check.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/io.h"
#include "move/stream.h"

/* Two ends of a line, with a tap between them that keeps what the server sends. */
struct wire {
    int server[2];
    int client[2];
    struct line_key server_key;
    bool compresses;
    size_t spoiled_byte; /* 0 for none */
    struct buffer heard;
    int file;
    struct entry entry;
    pthread_t threads[2];
};

static void *tap(void *context)
{
    struct wire *wire = context;
    struct pollfd ends[] = {{wire->server[1], POLLIN, 0}, {wire->client[1], POLLIN, 0}};
    char bytes[16 << 10];
    for (ssize_t got = 1; got > 0 && poll(ends, 2, -1) > 0;) {
        int from = ends[0].revents ? 0 : 1;
        got = read(ends[from].fd, bytes, sizeof(bytes));
        size_t before = wire->heard.length;
        if (from == 0 && got > 0)
            buffer_add(&wire->heard, bytes, (size_t)got);
        if (wire->spoiled_byte > before && wire->spoiled_byte <= wire->heard.length)
            bytes[wire->spoiled_byte - before - 1] ^= 1;
        if (got > 0 && io_write(ends[1 - from].fd, bytes, (size_t)got) < 0)
            break;
    }
    close(wire->server[1]);
    close(wire->client[1]);
    return NULL;
}

static void *serve(void *context)
{
    struct wire *wire = context;
    struct error err;
    AUTO(line) line = line_open(wire->server[0], &wire->server_key,
                                &(struct line_options){true, wire->compresses, NULL}, &err);
    close(wire->server[0]);
    if (line)
        stream_send(line, wire->file, &wire->entry, &err);
    return NULL;
}

/* Sends wire->file, expecting `wanted`, and returns as stream_receive() does. */
static int carry(struct wire *wire, const struct entry *wanted, int to, struct error *err)
{
    AUTO_BUFFER xattrs = {0};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, wire->server), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, wire->client), 0);
    pthread_create(&wire->threads[0], NULL, tap, wire);
    pthread_create(&wire->threads[1], NULL, serve, wire);
    struct line *line =
        line_open(wire->client[0], &(struct line_key){{0}}, &(struct line_options){0}, err);
    close(wire->client[0]);
    int got = line ? stream_has_next(line, err) : -1;
    if (got > 0)
        got = stream_receive(line, &(struct mover){0}, to, wanted, &xattrs, err);
    cleanup_line(&line);
    pthread_join(wire->threads[0], NULL);
    pthread_join(wire->threads[1], NULL);
    return got;
}

static void wire_free(struct wire *wire)
{
    buffer_free(&wire->heard);
    close(wire->file);
}

#define AUTO_WIRE __attribute__((cleanup(wire_free))) struct wire

static void examine(struct wire *wire)
{
    wire->entry = (struct entry){.path = "file", .target = ""};
    assert_int_equal(entry_stat(wire->file, "", ENTRY_CACHED, &wire->entry), 0);
}

static struct wire with_text(size_t copies)
{
    struct error err;
    struct wire wire = {.file = file_scratch(&err)};
    while (copies-- > 0)
        assert_int_equal(io_write(wire.file, "TOPSECRET ", 10), 0);
    examine(&wire);
    return wire;
}

static void files_with_holes_anywhere_arrive_exactly(void **state)
{
    uint64_t seed = 3;
    for (int i = 0; i < 40; i++) {
        struct error err;
        AUTO_WIRE wire = {.file = file_scratch(&err), .compresses = i % 2};
        AUTO_FD int to = file_scratch(&err);
        struct entry copy;
        for (int pieces = i % 5; pieces > 0; pieces--) {
            AUTO_BUFFER data = {0};
            add_random_text(&data, i % 3 ? NULL : "ab", 400000, &seed);
            io_write_at(wire.file, data.data, data.length, (off_t)(next_random(&seed) % (8 << 20)));
        }
        if (i % 4 == 1)
            assert_int_equal(ftruncate(wire.file, 10 << 20), 0);
        examine(&wire);
        assert_int_equal(carry(&wire, &wire.entry, to, &err), 1);
        assert_int_equal(mover_compare(&(struct mover){0}, wire.file, to, &err), 1);
        assert_int_equal(entry_stat(to, "", ENTRY_CACHED, &copy), 0);
        assert_true(copy.blocks <= wire.entry.blocks + 64);
    }
}

static void nothing_travels_in_the_clear_and_text_is_compressed(void **state)
{
    for (int compresses = 0; compresses < 2; compresses++) {
        struct error err;
        AUTO_WIRE wire = with_text(50000);
        AUTO_FD int to = file_scratch(&err);
        wire.compresses = compresses;
        assert_int_equal(carry(&wire, &wire.entry, to, &err), 1);
        assert_null(memmem(wire.heard.data, wire.heard.length, "TOPSECRET", 9));
        assert_int_equal(wire.heard.length < 5000, compresses);
    }
}

static void another_key_or_a_changed_bit_gives_no_file(void **state)
{
    struct error err;
    AUTO_FD int to = file_scratch(&err);
    AUTO_WIRE stranger = with_text(100);
    stranger.server_key.bytes[7] = 1;
    assert_int_equal(carry(&stranger, &stranger.entry, to, &err), -1);
    assert_has(err.text, "did not prove that it has the key");
    AUTO_WIRE noisy = with_text(10000);
    noisy.spoiled_byte = 50000;
    assert_int_equal(carry(&noisy, &noisy.entry, to, &err), -1);
}

static void a_file_that_is_not_the_listed_one_is_refused(void **state)
{
    for (int kind = 0; kind < 3; kind++) {
        struct error err;
        AUTO_WIRE wire = with_text(100);
        AUTO_FD int to = file_scratch(&err);
        struct entry wanted = wire.entry;
        wanted.path = kind == 0 ? "other" : wanted.path;
        wanted.size = kind == 0 ? 1000 : kind == 1 ? 999 : 1001;
        assert_int_equal(carry(&wire, &wanted, to, &err), -1);
        assert_int_equal(err.code, EBADMSG);
    }
}

static void a_file_that_changes_while_it_is_sent_is_withdrawn(void **state)
{
    struct error err;
    AUTO_WIRE wire = with_text(100);
    AUTO_FD int to = file_scratch(&err);
    assert_int_equal(io_write(wire.file, "more", 4), 0);
    assert_int_equal(carry(&wire, &wire.entry, to, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_with_holes_anywhere_arrive_exactly),
        cmocka_unit_test(nothing_travels_in_the_clear_and_text_is_compressed),
        cmocka_unit_test(another_key_or_a_changed_bit_gives_no_file),
        cmocka_unit_test(a_file_that_is_not_the_listed_one_is_refused),
        cmocka_unit_test(a_file_that_changes_while_it_is_sent_is_withdrawn),
    };
    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
