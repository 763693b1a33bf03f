#include "cmd/script.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

int script_load(const char *file, struct directives *directives, char **work_dir, struct error *err)
{
    AUTO_BUFFER text = {0};
    if (file_read(AT_FDCWD, strcmp(file, "-") == 0 ? "/dev/stdin" : file, LIMIT_SCRIPT_BYTES, &text,
                  err) < 0 ||
        directives_parse(file, buffer_text(&text), text.length, directives, err) < 0)
        return -1;
    return (*work_dir = path_from_here(directives->chdir ? directives->chdir : ".", err)) ? 0 : -1;
}

int script_command(const char *file, struct strings *argv, struct error *err)
{
    AUTO_BUFFER text = {0};
    struct lines lines;
    const char *line;
    size_t length;
    if (file_read(AT_FDCWD, file, LIMIT_SCRIPT_BYTES, &text, err) < 0 ||
        lines_begin(&lines, buffer_text(&text), text.length, err) < 0)
        return -1;
    if (!lines_next(&lines, &line, &length) || !text_starts_with(line, "#!"))
        return error_set(err, ENOEXEC, "%s does not start with #!; give a command after --", file);
    const char *end = line + length;
    const char *program = text_skip_blanks(line + 2, end);
    size_t program_length = strcspn(program, " \t\r\n");
    const char *argument = text_skip_blanks(program + program_length, end);
    while (end > argument && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    if (strings_addf(argv, err, "%.*s", (int)program_length, program) < 0 ||
        (argument < end && strings_addf(argv, err, "%.*s", (int)(end - argument), argument) < 0))
        return -1;
    return strings_add(argv, file, err);
}
