#include "base/json.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"

static bool is_escape(const char *text)
{
    return text[0] == '\xee' && (text[1] == '\xbe' || text[1] == '\xbf');
}

static bool is_ascii(const char *text)
{
    while (*text && !(*text & 0x80))
        text++;
    return !*text;
}

json_t *json_bytes(const char *bytes)
{
    if (is_ascii(bytes))
        return json_string_nocheck(bytes);
    AUTO_BUFFER out = {0};
    while (*bytes) {
        size_t length = text_utf8_length(bytes);
        if (length == 0 || is_escape(bytes)) {
            unsigned byte = (unsigned char)*bytes++;
            buffer_printf(&out, "\xee%c%c", 0xbc | byte >> 6, 0x80 | (byte & 0x3f));
        } else {
            buffer_add(&out, bytes, length);
            bytes += length;
        }
    }
    return out.failed ? NULL : json_string(buffer_text(&out));
}

char *json_to_bytes(const json_t *string, struct error *err)
{
    const char *text = json_string_value(string);
    if (!text) {
        error_set(err, EINVAL, "expected a string");
        return NULL;
    }
    struct buffer out = {0};
    while (*text) {
        if (is_escape(text)) {
            buffer_printf(&out, "%c", (text[1] & 3) << 6 | (text[2] & 0x3f));
            text += 3;
        } else {
            size_t plain = 1 + strcspn(text + 1, "\xee");
            buffer_add(&out, text, plain);
            text += plain;
        }
    }
    return buffer_take(&out, err);
}

const char *json_text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t json_int_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

json_t *json_parse(const struct buffer *text, struct error *err)
{
    json_error_t problem;
    json_t *value = json_loadb(buffer_text(text), text->length, JSON_REJECT_DUPLICATES, &problem);
    if (!value)
        error_set(err, EINVAL, "malformed JSON: %s", problem.text);
    return value;
}

void json_append(struct buffer *out, const json_t *value)
{
    AUTO_FREE char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
    if (text)
        buffer_add_text(out, text);
    else
        out->failed = true;
}

json_t *json_read(int dir, const char *name, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (file_read(dir, name, LIMIT_MESSAGE_BYTES, &text, err) < 0)
        return NULL;
    json_t *value = json_parse(&text, err);
    if (!value)
        error_wrap(err, "%s", name);
    return value;
}

int json_write(int dir, const char *name, const json_t *value, enum file_safety safety,
               struct error *err)
{
    AUTO_BUFFER text = {0};
    json_append(&text, value);
    return file_replace(dir, name, &text, 0600, safety, err);
}

json_t *json_strings(const struct strings *strings)
{
    json_auto_t *array = json_array();
    for (size_t i = 0; i < strings->count; i++)
        if (json_array_append_new(array, json_bytes(strings->items[i])) < 0)
            return NULL;
    return TAKE(array);
}

static json_t *field_to_json(const struct field *field, const void *member)
{
    switch (field->type) {
    case FIELD_INT:
        return json_integer(*(const int64_t *)member);
    case FIELD_BOOL:
        return json_boolean(*(const bool *)member);
    case FIELD_TEXT:
        return *(char *const *)member ? json_bytes(*(char *const *)member) : json_null();
    case FIELD_STRINGS:
        return json_strings(member);
    case FIELD_ENUM:
        return json_string(field->names[*(const unsigned *)member]);
    }
    return NULL;
}

json_t *fields_to_json(const struct field *fields, const void *record)
{
    json_auto_t *object = json_object();
    for (; fields->name; fields++) {
        json_t *value = field_to_json(fields, (const char *)record + fields->offset);
        if (json_object_set_new(object, fields->name, value) < 0)
            return NULL;
    }
    return TAKE(object);
}

int json_to_strings(const json_t *array, struct strings *strings, struct error *err)
{
    if (!json_is_array(array))
        return error_set(err, EINVAL, "expected an array");
    strings_free(strings);
    for (size_t i = 0; i < json_array_size(array); i++) {
        AUTO_FREE char *item = json_to_bytes(json_array_get(array, i), err);
        if (!item || strings_add(strings, item, err) < 0)
            return -1;
    }
    return 0;
}

static int field_from_json(const struct field *field, const json_t *value, void *member,
                           struct error *err)
{
    switch (field->type) {
    case FIELD_INT:
        *(int64_t *)member = json_integer_value(value);
        return json_is_integer(value) ? 0 : error_set(err, EINVAL, "expected a whole number");
    case FIELD_BOOL:
        *(bool *)member = json_is_true(value);
        return json_is_boolean(value) ? 0 : error_set(err, EINVAL, "expected true or false");
    case FIELD_TEXT:
        free(*(char **)member);
        *(char **)member = json_is_null(value) ? NULL : json_to_bytes(value, err);
        return json_is_null(value) || *(char **)member ? 0 : -1;
    case FIELD_STRINGS:
        return json_to_strings(value, member, err);
    case FIELD_ENUM:
        for (unsigned i = 0; json_is_string(value) && field->names[i]; i++) {
            if (strcmp(field->names[i], json_string_value(value)) == 0) {
                *(unsigned *)member = i;
                return 0;
            }
        }
        break;
    }
    return error_set(err, EINVAL, "unknown value");
}

int fields_from_json(const struct field *fields, const json_t *object, void *record,
                     struct error *err)
{
    if (!json_is_object(object))
        return error_set(err, EINVAL, "expected a JSON object");
    for (; fields->name; fields++) {
        const json_t *value = json_object_get(object, fields->name);
        if (value && field_from_json(fields, value, (char *)record + fields->offset, err) < 0)
            return error_wrap(err, "\"%s\"", fields->name);
    }
    return 0;
}

void fields_append(struct buffer *out, const struct field *fields, const void *record)
{
    json_auto_t *object = fields_to_json(fields, record);
    json_append(out, object);
}

int fields_parse(const struct buffer *text, const struct field *fields, void *record,
                 struct error *err)
{
    json_auto_t *object = json_parse(text, err);
    return object ? fields_from_json(fields, object, record, err) : -1;
}

void fields_free(const struct field *fields, void *record)
{
    for (; fields->name; fields++) {
        void *member = (char *)record + fields->offset;
        if (fields->type == FIELD_TEXT) {
            free(*(char **)member);
            *(char **)member = NULL;
        } else if (fields->type == FIELD_STRINGS) {
            strings_free(member);
        }
    }
}
