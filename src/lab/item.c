#include "lab/item.h"

#include <string.h>
#include <yaml.h>

#include "base/text.h"

void item_free(struct item *item)
{
    if (!item)
        return;
    for (size_t i = 0; i < item->count; i++)
        item_free(item->children[i]);
    free(item->children);
    free(item->key);
    free(item->text);
    free(item);
}

const struct item *item_at(const struct item *map, const char *key)
{
    for (size_t i = 0; map && map->kind == ITEM_MAP && i < map->count; i++)
        if (strcasecmp(map->children[i]->key, key) == 0)
            return map->children[i];
    return NULL;
}

const char *item_text_at(const struct item *map, const char *key)
{
    const struct item *item = item_at(map, key);
    return item ? item->text : NULL;
}

struct item *item_add(struct item *parent, const char *key, enum item_kind kind, int line,
                      struct error *err)
{
    AUTO(item) item = calloc(1, sizeof(*item));
    if (!item)
        return (void)error_memory(err), NULL;
    *item = (struct item){.kind = kind, .line = line};
    if (text_replace(&item->key, key, err) < 0)
        return NULL;
    if (parent) {
        struct item **more = reallocarray(parent->children, parent->count + 1, sizeof(*more));
        if (!more)
            return (void)error_memory(err), NULL;
        parent->children = more;
        more[parent->count++] = item;
    }
    return TAKE(item);
}

struct item *item_add_text(struct item *parent, const char *key, const char *text, int line,
                           struct error *err)
{
    AUTO_FREE char *copy = text_format(err, "%s", text);
    struct item *item = copy ? item_add(parent, key, ITEM_TEXT, line, err) : NULL;
    if (item)
        item->text = TAKE(copy);
    return item;
}

struct item *item_add_copy(struct item *parent, const char *key, const struct item *original,
                           struct error *err)
{
    struct item *item = original->kind == ITEM_TEXT
                            ? item_add_text(parent, key, original->text, original->line, err)
                            : item_add(parent, key, original->kind, original->line, err);
    if (item)
        item->was_joined = original->was_joined;
    for (size_t i = 0; item && i < original->count; i++) {
        if (item_add_copy(item, original->children[i]->key, original->children[i], err))
            continue;
        if (!parent)
            item_free(item);
        return NULL;
    }
    return item;
}

struct conversion {
    yaml_document_t document;
    const char *file;
    size_t items;
    struct error *err;
};

#define refuse(c, line, fmt, ...) \
    error_set((c)->err, EINVAL, "%s:%d: " fmt, (c)->file, line, ##__VA_ARGS__)

static int line_of(const yaml_node_t *node)
{
    return (int)node->start_mark.line + 1;
}

static const char *scalar_of(const yaml_node_t *node)
{
    const char *text = (const char *)node->data.scalar.value;
    bool is_null = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                   (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
    return is_null ? "" : text;
}

static int convert(struct conversion *c, struct item *parent, const char *key, int line, int id,
                   int depth);

static int merge(struct conversion *c, struct item *map, const struct item *source)
{
    if (source->kind == ITEM_TEXT)
        return refuse(c, source->line, "'<<' takes a map or a list of maps");
    for (size_t i = 0; i < source->count; i++) {
        const struct item *child = source->children[i];
        if (source->kind == ITEM_LIST) {
            if (merge(c, map, child) < 0)
                return -1;
        } else if (!item_at(map, child->key) && !item_add_copy(map, child->key, child, c->err)) {
            return -1;
        }
    }
    return 0;
}

static int convert_map(struct conversion *c, struct item *map, const yaml_node_t *node, int depth)
{
    AUTO(item) merged = item_add(NULL, NULL, ITEM_LIST, map->line, c->err);
    if (!merged)
        return -1;
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *name = yaml_document_get_node(&c->document, pair->key);
        if (name->type != YAML_SCALAR_NODE)
            return refuse(c, line_of(name), "a key must be text; quote a value that starts with {");
        const char *key = (const char *)name->data.scalar.value;
        const struct item *earlier = item_at(map, key);
        if (earlier)
            return refuse(c, line_of(name), "'%s' is already on line %d", key, earlier->line);
        if (convert(c, strcmp(key, "<<") == 0 ? merged : map, key, line_of(name), pair->value,
                    depth + 1) < 0)
            return -1;
    }
    return merge(c, map, merged);
}

static bool is_bracketed(struct conversion *c, const yaml_node_t *list)
{
    const yaml_node_t *only =
        yaml_document_get_node(&c->document, *list->data.sequence.items.start);
    return list->data.sequence.style == YAML_FLOW_SEQUENCE_STYLE &&
           only->type == YAML_SCALAR_NODE && only->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           only->start_mark.index > list->start_mark.index + 1;
}

static int convert(struct conversion *c, struct item *parent, const char *key, int line, int id,
                   int depth)
{
    const yaml_node_t *node = yaml_document_get_node(&c->document, id);
    line = line ? line : line_of(node);
    /* Aliases can make a short text stand for a huge or an endless one. */
    c->items += 1 + (node->type == YAML_SCALAR_NODE ? node->data.scalar.length / 256 : 0);
    if (depth > LIMIT_CONFIG_DEPTH || c->items > LIMIT_LAB_ITEMS)
        return refuse(c, line, "its aliases make the file too large or too deep");
    if (node->type == YAML_SCALAR_NODE) {
        if (memchr(node->data.scalar.value, 0, node->data.scalar.length))
            return refuse(c, line, "a value holds a NUL");
        struct item *text = item_add_text(parent, key, scalar_of(node), line, c->err);
        if (!text)
            return -1;
        text->was_joined = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                           node->end_mark.line > node->start_mark.line;
        return 0;
    }
    bool is_map = node->type == YAML_MAPPING_NODE;
    struct item *item = item_add(parent, key, is_map ? ITEM_MAP : ITEM_LIST, line, c->err);
    if (!item)
        return -1;
    if (is_map)
        return convert_map(c, item, node, depth);
    for (const int *at = node->data.sequence.items.start; at < node->data.sequence.items.top; at++)
        if (convert(c, item, NULL, 0, *at, depth + 1) < 0)
            return -1;
    if (item->count == 1)
        item->children[0]->was_bracketed = is_bracketed(c, node);
    return 0;
}

static int refuse_syntax(struct conversion *c, const yaml_parser_t *parser,
                         const struct buffer *text)
{
    bool is_encoding = parser->error == YAML_READER_ERROR;
    int line = is_encoding ? 1 : (int)parser->problem_mark.line + 1;
    int at_line = 1;
    bool has_tab = false;
    for (size_t i = 0; i < text->length; i++) {
        at_line += text->data[i] == '\n';
        line += is_encoding && i < parser->problem_offset && text->data[i] == '\n';
        has_tab |= !is_encoding && at_line == line && text->data[i] == '\t';
    }
    if (!parser->problem)
        return error_memory(c->err);
    if (has_tab)
        return refuse(c, line, "%s; YAML is indented with spaces, not tabs", parser->problem);
    if (parser->context)
        return refuse(c, line, "%s, %s from line %d", parser->problem, parser->context,
                      (int)parser->context_mark.line + 1);
    return refuse(c, line, "%s", parser->problem);
}

static void parser_begin(yaml_parser_t *parser, const struct buffer *text)
{
    yaml_parser_initialize(parser);
    yaml_parser_set_input_string(parser, (const unsigned char *)buffer_text(text), text->length);
}

/* In `run: ! grep x file` the '!' is a tag. Only YAML's own tags and Ansible's can be meant. */
static bool has_stray_tag(const yaml_event_t *event)
{
    const char *tag =
        (const char *)(event->type == YAML_SCALAR_EVENT           ? event->data.scalar.tag
                       : event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.tag
                       : event->type == YAML_MAPPING_START_EVENT  ? event->data.mapping_start.tag
                                                                  : NULL);
    return tag && *tag == '!' && strcmp(tag, "!vault") != 0 && strcmp(tag, "!unsafe") != 0;
}

/* A first pass, since libyaml takes quadratic time to load what is deeply nested. */
static int check_shape(struct conversion *c, const struct buffer *text)
{
    __attribute__((cleanup(yaml_parser_delete))) yaml_parser_t parser;
    parser_begin(&parser, text);
    for (int depth = 0, documents = 0, events = 0;;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event))
            return refuse_syntax(c, &parser, text);
        yaml_event_type_t type = event.type;
        int line = (int)event.start_mark.line + 1;
        bool is_tagged = has_stray_tag(&event);
        yaml_event_delete(&event);
        if (is_tagged)
            return refuse(c, line,
                          "YAML drops a '!' at the start of a value; put it all in quotes");
        depth += (type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT) -
                 (type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT);
        if (depth > LIMIT_CONFIG_DEPTH)
            return refuse(c, line, "this is nested more than %d deep", LIMIT_CONFIG_DEPTH);
        if (++events > LIMIT_LAB_ITEMS)
            return refuse(c, line, "the file has more than %d keys and values", LIMIT_LAB_ITEMS);
        if (type == YAML_DOCUMENT_START_EVENT && documents++)
            return refuse(c, line, "a second document starts here; give it a file of its own");
        if (type == YAML_STREAM_END_EVENT)
            return documents ? 0 : refuse(c, 1, "the file is empty");
    }
}

struct item *item_parse(const char *file, const struct buffer *text, struct error *err)
{
    struct conversion c = {.file = file, .err = err};
    AUTO(item) holder = item_add(NULL, NULL, ITEM_LIST, 1, err);
    if (!holder || check_shape(&c, text) < 0)
        return NULL;
    __attribute__((cleanup(yaml_parser_delete))) yaml_parser_t parser;
    parser_begin(&parser, text);
    if (!yaml_parser_load(&parser, &c.document))
        return (void)refuse_syntax(&c, &parser, text), NULL;
    int result = convert(&c, holder, NULL, 0, 1, 0);
    yaml_document_delete(&c.document);
    return result < 0 ? NULL : TAKE(holder->children[0]);
}
