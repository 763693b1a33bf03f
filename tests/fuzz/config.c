/* millrace.conf. */
#include "config/config.h"

#include "config/blocks.h"
#include "fs/lustre/archive_ids.h"
#include "fuzz.h"

static void describe_blocks(const struct block *block, struct buffer *out)
{
    for (; block; block = block->next) {
        buffer_printf(out, "%d %s=%s{", block->line, block->name ? block->name : "",
                      block->value ? block->value : "");
        describe_blocks(block->children, out);
        buffer_add_text(out, "}");
    }
}

static bool describe(const struct buffer *text, struct buffer *out)
{
    struct error err;
    AUTO(block) top = blocks_parse("millrace.conf", text->data, text->length, &err);
    if (!top)
        buffer_add_text(out, err.text);
    describe_blocks(top, out);
    return top;
}

bool fuzz_config(const struct buffer *input)
{
    struct error err;
    if (!read_as_saved_anywhere(input, describe))
        return false;
    put_file("/tmp/millrace.conf", input);
    AUTO(config) config = config_load("/tmp/millrace.conf", &err);
    return config && archive_ids_check(config, &err) == 0;
}
