#include "store/s3_xml.h"

#include <expat.h>
#include <string.h>

struct reader {
    XML_Parser parser;
    int depth;
    json_t *root;
    json_t *item; /* the child of the root that is being read */
    struct buffer text;
    bool failed;
};

static void start(void *context, const char *name, const char **attributes)
{
    struct reader *reader = context;
    buffer_truncate(&reader->text, 0);
    if (++reader->depth == 1)
        reader->failed |= json_object_set_new(reader->root, "", json_string(name)) < 0;
}

static void take_text(void *context, const char *text, int length)
{
    buffer_add(&((struct reader *)context)->text, text, (size_t)length);
}

static void end(void *context, const char *name)
{
    struct reader *reader = context;
    int depth = reader->depth--;
    if (depth == 3 && !reader->item)
        reader->item = json_object();
    if (depth == 3 || (depth == 2 && !reader->item)) {
        reader->failed |= json_object_set_new(depth == 3 ? reader->item : reader->root, name,
                                              json_string(buffer_text(&reader->text))) < 0;
    } else if (depth == 2) {
        if (!json_is_array(json_object_get(reader->root, name)))
            json_object_set_new(reader->root, name, json_array());
        reader->failed |=
            json_array_append_new(json_object_get(reader->root, name), reader->item) < 0;
        reader->item = NULL;
    }
}

static void refuse_doctype(void *context, const char *name, const char *system, const char *public,
                           int has_subset)
{
    XML_StopParser(((struct reader *)context)->parser, XML_FALSE);
}

json_t *s3_xml_parse(const struct buffer *text, struct error *err)
{
    json_auto_t *root = json_object();
    struct reader reader = {.parser = XML_ParserCreate(NULL), .root = root};
    if (!reader.parser) {
        error_memory(err);
        return NULL;
    }
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, start, end);
    XML_SetCharacterDataHandler(reader.parser, take_text);
    XML_SetStartDoctypeDeclHandler(reader.parser, refuse_doctype);
    /* A slow operation is kept alive with blanks, which may come before the declaration. */
    size_t blanks = strspn(buffer_text(text), " \r\n");
    bool is_good = XML_Parse(reader.parser, buffer_text(text) + blanks,
                             (int)(text->length - blanks), true) == XML_STATUS_OK &&
                   !reader.failed && !reader.text.failed;
    XML_ParserFree(reader.parser);
    json_decref(reader.item);
    buffer_free(&reader.text);
    if (!is_good)
        error_set(err, EPROTO, "the server's answer is not S3's XML; check the endpoint");
    return is_good ? json_incref(root) : NULL;
}
