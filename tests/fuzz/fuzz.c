#include "fuzz.h"

#include "base/dir.h"
#include "base/file.h"
#include "base/io.h"
#include "base/libcurl.h"
#include "base/path.h"

harness *fuzz_begin(const char *name)
{
#define LIST_HARNESS(name) {#name, fuzz_##name},
    static const struct {
        const char *name;
        harness *run;
    } all[] = {HARNESSES(LIST_HARNESS)};
    for (size_t i = 0; name && i < COUNT_OF(all); i++) {
        if (all[i].run && strcmp(name, all[i].name) == 0) {
            /* It cannot be found from inside. */
            if (strcmp(name, "api") == 0)
                libcurl_load(&(struct error){0});
            confine();
            return all[i].run;
        }
    }
    fprintf(stderr, "there is no harness '%s'; tests/fuzz/fuzz.h lists them\n", name ? name : "");
    exit(2);
}

/* The copy has no room to spare, so that a read past its NUL is caught. */
bool fuzz_run(harness *run, const void *bytes, size_t length)
{
    AUTO_FREE char *copy = calloc(length + 1, 1);
    REQUIRE(copy);
    if (length > 0)
        memcpy(copy, bytes, length);
    return run(&(struct buffer){.data = copy, .length = length});
}

void fuzz_fail(const char *file, int line, const char *claim, const char *detail)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n%s\n", file, line, claim, detail);
    abort();
}

bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->length == b->length && memcmp(buffer_text(a), buffer_text(b), a->length) == 0;
}

void put_file(const char *path, const struct buffer *content)
{
    struct error err;
    AUTO_FREE char *parent = path_parent(path, &err);
    REQUIRE_OK(parent && dir_make_all(parent, 0755, &err) == 0);
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    REQUIRE(fd >= 0 && io_write_at(fd, buffer_text(content), content->length, 0) >= 0);
}

void put_text(const char *path, const char *text)
{
    put_file(path, &(struct buffer){.data = (char *)text, .length = strlen(text)});
}

void split_input(const struct buffer *input, struct buffer *head, struct buffer *tail)
{
    size_t length = strlen(input->data);
    size_t skipped = length + (length < input->length);
    struct buffer rest = {.data = input->data + skipped, .length = input->length - skipped};
    *head = (struct buffer){.data = input->data, .length = length};
    *tail = rest;
}

bool read_as_saved_anywhere(const struct buffer *text, describer *describe)
{
    AUTO_BUFFER first = {0};
    AUTO_BUFFER second = {0};
    AUTO_BUFFER resaved = {0};
    bool is_accepted = describe(text, &first);
    if (!is_accepted || strlen(text->data) != text->length || strchr(text->data, '\r') ||
        *text->data == '\xef')
        return is_accepted;
    buffer_add_text(&resaved, "\xef\xbb\xbf");
    for (const char *at = text->data; *at; at++)
        buffer_add(&resaved, *at == '\n' ? "\r\n" : at, *at == '\n' ? 2 : 1);
    if (!describe(&resaved, &second) || !same_bytes(&first, &second))
        fuzz_fail(__FILE__, __LINE__, "it reads the same with a BOM and CRLF",
                  buffer_text(&second));
    return true;
}
