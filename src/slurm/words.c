#include "slurm/words.h"

#include <string.h>

#include "base/text.h"

static int read_quoted(const char **at, const char *end, struct buffer *word, struct error *err)
{
    char quote = *(*at)++;
    for (; *at < end && **at != quote; (*at)++) {
        if (quote == '"' && **at == '\\' && *at + 1 < end && strchr("\"\\$`", (*at)[1]))
            (*at)++;
        buffer_add(word, *at, 1);
    }
    if (*at == end)
        return error_set(err, EINVAL, "the quote %c is not closed", quote);
    (*at)++;
    return 0;
}

static bool is_curly_quote(const char *at, const char *end)
{
    return end - at >= 3 && memcmp(at, "\xe2\x80", 2) == 0 && (at[2] == '\x98' || at[2] == '\x9c');
}

static int read_word(const char **at, const char *end, struct buffer *word, bool *continues,
                     struct error *err)
{
    while (*at < end && !text_blank_length(*at, end)) {
        if (is_curly_quote(*at, end) && (word->length == 0 || word->data[word->length - 1] == '='))
            return error_set(err, EINVAL, "%.3s is a word processor's quote; use \" or '", *at);
        if (**at == '"' || **at == '\'') {
            if (read_quoted(at, end, word, err) < 0)
                return -1;
        } else if (**at == '\\') {
            *continues = text_skip_blanks(*at + 1, end) == end;
            if (!*continues)
                buffer_add(word, *at + 1, 1);
            *at = *continues ? end : *at + 2;
        } else {
            buffer_add(word, **at == ',' ? WORD_COMMA : *at, 1);
            (*at)++;
        }
    }
    return buffer_check(word, err);
}

const char *words_split(const char *text, const char *end, struct strings *words, bool *continues,
                        struct error *err)
{
    *continues = false;
    if (memchr(text, '\0', (size_t)(end - text))) {
        error_set(err, EINVAL, "the line holds a NUL byte");
        return NULL;
    }
    while ((text = text_skip_blanks(text, end)) < end && *text != '#') {
        AUTO_BUFFER word = {0};
        if (read_word(&text, end, &word, continues, err) < 0 ||
            ((word.length > 0 || !*continues) && strings_add(words, buffer_text(&word), err) < 0))
            return NULL;
    }
    return text;
}

char *word_plain(char *word)
{
    for (char *comma = word; (comma = strchr(comma, WORD_COMMA[0]));)
        *comma = ',';
    return word;
}
