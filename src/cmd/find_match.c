/* Evaluates find's expressions, and works out what of them the database can test. */
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "cmd/find.h"

static int matches_glob(const struct find_node *node, const struct find_subject *subject,
                        struct error *err)
{
    const struct entry *entry = &subject->item->entry;
    if (node->field == FIND_TARGET)
        return S_ISLNK(entry->mode) && fnmatch(node->text, entry->target, (int)node->bits) == 0;
    if (node->field == FIND_PATH)
        return fnmatch(node->text, subject->path, (int)node->bits) == 0;
    if (*subject->below)
        return fnmatch(node->text, path_name(subject->below), (int)node->bits) == 0;
    /* A starting point may end in slashes. */
    AUTO_FREE char *start = strdup(subject->start);
    if (!start)
        return error_memory(err);
    for (size_t length = strlen(start); length > 1 && start[length - 1] == '/'; length--)
        start[length - 1] = '\0';
    return fnmatch(node->text, start[1] ? path_name(start) : start, (int)node->bits) == 0;
}

static bool matches_regex(const struct find_node *node, const char *path)
{
    regoff_t length = (regoff_t)strlen(path);
    return re_match(node->regex, path, length, 0, NULL) == length;
}

static bool matches_perm(const struct find_node *node, uint64_t mode)
{
    unsigned wanted = S_ISDIR(mode) ? node->directory_bits : node->bits;
    if (*node->text == '/')
        return wanted == 0 || (mode & wanted) != 0;
    return (mode & (*node->text == '-' ? wanted : 07777)) == wanted;
}

static bool matches_traits(const struct find_node *node, const struct catalog_item *item)
{
    struct traits traits;
    if (!traits_parse(item->traits, &traits))
        return false;
    if (node->kind == FIND_PROJECT)
        return traits.project >= node->least && traits.project <= node->most;
    return node->kind == FIND_OST
               ? traits_are_on(&traits, node->osts)
               : S_ISREG(item->entry.mode) && traits_have_pool(&traits, node->text);
}

static int is_empty(struct find_run *run, const struct catalog_item *item, struct error *err)
{
    struct catalog_sum children;
    if (!S_ISDIR(item->entry.mode))
        return S_ISREG(item->entry.mode) && item->entry.size == 0;
    return catalog_children(run->catalog, item, &children, err) < 0 ? -1 : children.count == 0;
}

static union cell in_ms(const struct catalog_item *item, enum find_field clock)
{
    return (union cell){.number = (uint64_t)(find_value(item, clock) / NS_PER_MS)};
}

const struct column find_columns[] = {
    {"path", NULL, COLUMN_TEXT},  {"type", NULL, COLUMN_TEXT},
    {"bytes", NULL, COLUMN_SIZE}, {"disk_bytes", NULL, COLUMN_SIZE},
    {"user", NULL, COLUMN_TEXT},  {"uid", NULL, COLUMN_NUMBER},
    {"group", NULL, COLUMN_TEXT}, {"gid", NULL, COLUMN_NUMBER},
    {"mode", NULL, COLUMN_TEXT},  {"links", NULL, COLUMN_NUMBER},
    {"atime", NULL, COLUMN_TIME}, {"mtime", NULL, COLUMN_TIME},
    {"ctime", NULL, COLUMN_TIME}, {"state", NULL, COLUMN_TEXT},
    {"id", NULL, COLUMN_TEXT},    {0}};

static void print_row(struct find_run *run, const struct find_subject *subject)
{
    const struct catalog_item *item = subject->item;
    const struct entry *entry = &item->entry;
    struct account_name user = account_name(&run->accounts, false, entry->uid);
    struct account_name group = account_name(&run->accounts, true, entry->gid);
    struct fs_id_text id = fs_id_show(item->id);
    char mode[8];
    snprintf(mode, sizeof(mode), "%04o", (unsigned)entry->mode & 07777);
    sheet_row(&run->sheet, (union cell[]){{subject->path},
                                          {managed_type_name(entry->mode)},
                                          {.number = entry->size},
                                          {.number = entry->blocks * 512},
                                          {user.text},
                                          {.number = entry->uid},
                                          {group.text},
                                          {.number = entry->gid},
                                          {mode},
                                          {.number = entry->nlink},
                                          in_ms(item, FIND_ATIME),
                                          in_ms(item, FIND_MTIME),
                                          in_ms(item, FIND_CTIME),
                                          {catalog_state_names[item->hsm.state]},
                                          {id.text}});
}

static int print(struct find_run *run, const struct find_node *node,
                 const struct find_subject *subject, struct error *err)
{
    buffer_truncate(&run->line, 0);
    if (run->sheet.format != SHEET_TEXT) {
        print_row(run, subject);
    } else if (node->kind == FIND_PRINTF) {
        find_format(run, node->text, subject);
    } else if (node->kind == FIND_LS) {
        find_format_ls(run, subject);
    } else {
        bool is_line = node->kind == FIND_PRINT;
        (is_line && run->is_terminal ? text_escape : buffer_add_text)(&run->line, subject->path);
        buffer_add(&run->line, is_line ? "\n" : "", 1);
    }
    fwrite(buffer_text(&run->line), 1, run->line.length, stdout);
    run->has_quit = ferror(stdout);
    return buffer_check(&run->line, err) < 0 ? -1 : 1;
}

static int evaluate_series(struct find_run *run, const struct find_node *series,
                           struct find_subject *subject, struct error *err)
{
    int result = 0;
    for (const struct find_node *node = series->operands; node; node = node->next) {
        result = find_evaluate(run, node, subject, err);
        if (result < 0 || run->has_quit || series->kind == (result ? FIND_OR : FIND_AND))
            break;
    }
    return result >= 0 && series->kind == FIND_NOT ? !result : result;
}

int find_evaluate(struct find_run *run, const struct find_node *node, struct find_subject *subject,
                  struct error *err)
{
    const struct catalog_item *item = subject->item;
    switch (node->kind) {
    case FIND_AND:
    case FIND_OR:
    case FIND_LIST:
    case FIND_NOT:
        return evaluate_series(run, node, subject, err);
    case FIND_TRUE:
    case FIND_FALSE:
        return node->kind == FIND_TRUE;
    case FIND_RANGE:
        return find_value(item, node->field) >= node->least &&
               find_value(item, node->field) <= node->most;
    case FIND_SET:
        return (node->bits >> find_value(item, node->field) & 1) != 0;
    case FIND_GLOB:
        return matches_glob(node, subject, err);
    case FIND_REGEX:
        return matches_regex(node, subject->path);
    case FIND_PERM:
        return matches_perm(node, item->entry.mode);
    case FIND_EMPTY:
        return is_empty(run, item, err);
    case FIND_NO_OWNER:
        return !account_name(&run->accounts, node->field == FIND_GID,
                             (uint64_t)find_value(item, node->field))
                    .is_known;
    case FIND_OST:
    case FIND_POOL:
    case FIND_PROJECT:
        return matches_traits(node, item);
    case FIND_PRUNE:
        return subject->is_pruned = true;
    case FIND_QUIT:
        return run->has_quit = true;
    default:
        return print(run, node, subject, err);
    }
}

static void narrow_range(struct catalog_range *range, find_number least, find_number most)
{
    range->least = (int64_t)MIN(MAX(least, range->least), INT64_MAX);
    range->most = (int64_t)MAX(MIN(most, range->most), INT64_MIN);
}

static void narrow_by_number(const struct find_node *node, struct catalog_filter *filter)
{
    struct catalog_range *ranges[FIND_TARGET + 1] = {
        [FIND_ATIME] = &filter->atime, [FIND_CTIME] = &filter->ctime,
        [FIND_MTIME] = &filter->mtime, [FIND_UID] = &filter->uid,
        [FIND_GID] = &filter->gid,     [FIND_SIZE] = &filter->size,
        [FIND_LINKS] = &filter->nlink, [FIND_TYPE] = &filter->type,
        [FIND_STATE] = &filter->state};
    struct catalog_range *range = ranges[node->field];
    int shift = node->field == FIND_TYPE ? 12 : 0;
    if (node->kind == FIND_SET)
        narrow_range(range, __builtin_ctz(node->bits) << shift,
                     (31 - __builtin_clz(node->bits)) << shift);
    else if (node->field <= FIND_MTIME)
        narrow_range(range, node->least / NS_PER_SECOND - 1, node->most / NS_PER_SECOND);
    else if (range)
        narrow_range(range, node->least, node->most);
}

/* Keeps the longest run of plain bytes that comes before any bracket. */
static void narrow_by_name(const char *pattern, struct buffer *longest)
{
    while (*pattern && *pattern != '[') {
        size_t length = strcspn(pattern, "*?[\\");
        if (length > longest->length) {
            buffer_truncate(longest, 0);
            buffer_add(longest, pattern, length);
        }
        pattern += length > 0 ? length : *pattern == '\\' && pattern[1] ? 2 : 1;
    }
}

static bool has_effect(const struct find_node *node)
{
    for (const struct find_node *operand = node->operands; operand; operand = operand->next)
        if (has_effect(operand))
            return true;
    return node->kind >= FIND_PRUNE;
}

void find_narrow(const struct find_node *node, struct catalog_filter *filter,
                 struct buffer *storage)
{
    if (node->kind == FIND_RANGE || node->kind == FIND_SET)
        narrow_by_number(node, filter);
    if (node->kind == FIND_GLOB && node->field == FIND_NAME && node->bits == 0)
        narrow_by_name(node->text, storage);
    for (const struct find_node *operand = node->kind == FIND_AND ? node->operands : NULL; operand;
         operand = operand->next) {
        find_narrow(operand, filter, storage);
        if (has_effect(operand))
            break;
    }
    filter->name_part = buffer_text(storage);
}
