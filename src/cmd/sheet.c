#include "cmd/sheet.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

enum { MOST_COLUMNS = 24, BAR_WIDTH = 30 };

enum sheet_format sheet_option(int option, enum sheet_format format)
{
    return option == 'J' ? SHEET_JSON : option == 'C' ? SHEET_CSV : format;
}

static void begin_member(struct sheet *sheet, const char *name)
{
    printf("%s\n  \"%s\": ", sheet->members++ == 0 ? "{" : ",", name);
}

void sheet_fact(struct sheet *sheet, const char *name, int64_t value)
{
    if (sheet->format != SHEET_JSON)
        return;
    begin_member(sheet, name);
    printf("%" PRId64, value);
}

static void keep_cell(struct sheet *sheet, const char *text)
{
    AUTO_BUFFER shown = {0};
    struct error err;
    text_escape(&shown, text);
    if (shown.failed || strings_add(&sheet->cells, buffer_text(&shown), &err) < 0)
        sheet->has_failed = true;
}

void sheet_begin(struct sheet *sheet, const char *name, const struct column *columns)
{
    sheet->columns = columns;
    sheet->rows = 0;
    sheet->longest_bar = 0;
    if (sheet->format == SHEET_JSON) {
        begin_member(sheet, name);
        putchar('[');
        return;
    }
    if (sheet->members++ > 0)
        putchar('\n');
    for (const struct column *column = columns; column->name; column++) {
        if (sheet->format == SHEET_TEXT && column->heading)
            keep_cell(sheet, column->heading);
        if (sheet->format == SHEET_CSV && column->kind != COLUMN_BAR)
            printf("%s%s", column == columns ? "" : ",", column->name);
    }
    if (sheet->format == SHEET_CSV)
        putchar('\n');
}

static void print_csv_text(const char *text)
{
    /* A spreadsheet takes an apostrophe to mean that text follows. Some skip blanks first. */
    bool is_guarded = *text && strchr("=+-@\t\r\n '", *text);
    if (!is_guarded && !strpbrk(text, ",;\"\t\r\n ")) {
        fputs(text, stdout);
        return;
    }
    fputs(is_guarded ? "\"'" : "\"", stdout);
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar(*text);
    }
    putchar('"');
}

static void print_cell(struct sheet *sheet, const struct column *column, union cell cell)
{
    if (column != sheet->columns)
        fputs(sheet->format == SHEET_JSON ? ", " : ",", stdout);
    if (sheet->format == SHEET_JSON)
        printf("\"%s\": ", column->name);
    if (column->kind == COLUMN_TIME) {
        printf("%" PRId64, (int64_t)cell.number);
    } else if (column->kind != COLUMN_TEXT) {
        printf("%" PRIu64, cell.number);
    } else if (sheet->format == SHEET_CSV) {
        print_csv_text(cell.text);
    } else {
        json_auto_t *string = json_bytes(cell.text);
        sheet->has_failed = sheet->has_failed || !string;
        json_dumpf(string, stdout, JSON_ENCODE_ANY);
    }
}

static void keep_value(struct sheet *sheet, const struct column *column, union cell cell)
{
    struct shown shown;
    if (column->kind == COLUMN_SIZE)
        shown = units_size((int64_t)MIN(cell.number, INT64_MAX));
    else if (column->kind == COLUMN_TIME)
        shown = units_moment((int64_t)cell.number);
    else
        snprintf(shown.text, sizeof(shown.text), "%" PRIu64, cell.number);
    if (column->kind == COLUMN_BAR)
        sheet->longest_bar = MAX(sheet->longest_bar, cell.number);
    keep_cell(sheet, column->kind == COLUMN_TEXT ? cell.text : shown.text);
}

void sheet_row(struct sheet *sheet, const union cell *cells)
{
    if (sheet->format == SHEET_JSON)
        fputs(sheet->rows == 0 ? "\n    {" : ",\n    {", stdout);
    sheet->rows++;
    for (const struct column *column = sheet->columns; column->name; column++, cells++) {
        if (sheet->format == SHEET_TEXT && column->heading)
            keep_value(sheet, column, *cells);
        if (sheet->format != SHEET_TEXT && column->kind != COLUMN_BAR)
            print_cell(sheet, column, *cells);
    }
    if (sheet->format != SHEET_TEXT)
        putchar(sheet->format == SHEET_JSON ? '}' : '\n');
}

static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static void add_aligned(struct buffer *line, const struct sheet *sheet, enum column_kind kind,
                        const char *text, int width)
{
    int gap = width - width_of(text);
    if (kind == COLUMN_TEXT) {
        buffer_printf(line, "%s%*s  ", text, gap, "");
    } else if (kind != COLUMN_BAR) {
        buffer_printf(line, "%*s%s  ", gap, "", text);
    } else {
        double value = strtod(text, NULL);
        for (int i = 0; i < BAR_WIDTH && i * (double)sheet->longest_bar < value * BAR_WIDTH; i++)
            buffer_add_text(line, "#");
    }
}

static void print_aligned(struct sheet *sheet)
{
    enum column_kind kinds[MOST_COLUMNS];
    int widths[MOST_COLUMNS] = {0};
    size_t count = 0;
    for (const struct column *column = sheet->columns; column->name; column++)
        if (column->heading && count < MOST_COLUMNS)
            kinds[count++] = column->kind;
    if (count == 0)
        return;
    for (size_t i = 0; i < sheet->cells.count; i++)
        widths[i % count] = MAX(widths[i % count], width_of(sheet->cells.items[i]));
    for (size_t row = 0; row + count <= sheet->cells.count; row += count) {
        AUTO_BUFFER line = {0};
        for (size_t i = 0; i < count; i++)
            add_aligned(&line, sheet, kinds[i], sheet->cells.items[row + i], widths[i]);
        while (line.length > 0 && line.data[line.length - 1] == ' ')
            buffer_truncate(&line, line.length - 1);
        sheet->has_failed = sheet->has_failed || line.failed;
        puts(buffer_text(&line));
    }
}

void sheet_end(struct sheet *sheet)
{
    if (sheet->format == SHEET_JSON)
        fputs(sheet->rows == 0 ? "]" : "\n  ]", stdout);
    if (sheet->format == SHEET_TEXT && !sheet->has_failed)
        print_aligned(sheet);
    strings_free(&sheet->cells);
}

int sheet_finish(struct sheet *sheet, struct error *err)
{
    if (sheet->format == SHEET_JSON)
        puts(sheet->members == 0 ? "{}" : "\n}");
    return sheet->has_failed ? error_memory(err) : 0;
}
