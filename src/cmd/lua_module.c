/* millrace_lua.so: what the Lua shims load with package.loadlib.
 *
 * It takes Lua's functions from the host process. These few are the same from Lua 5.1 to 5.4, so
 * one binary serves whichever Slurm was built with. */
#include <string.h>

#include "base/cleanup.h"
#include "base/process.h"
#include "base/text.h"
#include "slurm/directives.h"

struct lua_State;
const char *lua_tolstring(struct lua_State *lua, int index, size_t *length);
void lua_pushlstring(struct lua_State *lua, const char *text, size_t length);
void lua_pushboolean(struct lua_State *lua, int value);
int lua_gettop(struct lua_State *lua);

#define EXPORTED __attribute__((visibility("default")))
EXPORTED int millrace_check(struct lua_State *lua);
EXPORTED int millrace_run(struct lua_State *lua);

static void push_outcome(struct lua_State *lua, bool ok, const struct buffer *text)
{
    lua_pushboolean(lua, ok);
    lua_pushlstring(lua, buffer_text(text), text->length);
}

/* check(script [, nodes]) returns: ok, the error or the warnings, whether it stages anything,
 * whether it writes, whether it is strict, and whether Slurm will notice all its directives. This
 * runs inside slurmctld: no fork, no socket, no path. */
int millrace_check(struct lua_State *lua)
{
    AUTO_DIRECTIVES directives = {0};
    AUTO_STRINGS warnings = {0};
    AUTO_BUFFER text = {0};
    struct error err;
    size_t length = 0;
    const char *script = lua_tolstring(lua, 1, &length);
    const char *nodes = lua_gettop(lua) > 1 ? lua_tolstring(lua, 2, NULL) : NULL;
    script = script ? script : "";
    bool ok = directives_parse("script", script, strnlen(script, length), &directives, &err) == 0 &&
              directives_review("script", &directives, nodes ? strtol(nodes, NULL, 10) : 1,
                                &warnings, &err) == 0;
    if (!ok)
        text_escape(&text, err.text);
    for (size_t i = 0; ok && i < warnings.count; i++) {
        text_escape(&text, warnings.items[i]);
        buffer_add_text(&text, "\n");
    }
    push_outcome(lua, ok, &text);
    lua_pushboolean(lua, directives_stage(&directives));
    lua_pushboolean(lua, directives_write(&directives));
    lua_pushboolean(lua, directives_are_strict(&directives));
    lua_pushboolean(lua, !directives.escapes_slurm);
    return 6;
}

/* run(program, argument...) returns: ok, and its output. Only for hooks outside slurmctld. */
int millrace_run(struct lua_State *lua)
{
    const char *argv[16] = {""};
    AUTO_BUFFER output = {0};
    struct error err;
    for (int i = 0; i < lua_gettop(lua) && i < (int)COUNT_OF(argv) - 1; i++)
        argv[i] = lua_tolstring(lua, i + 1, NULL);
    int status = argv[0] ? process_run(argv, 0, &output, &output, &err)
                         : error_set(&err, EINVAL, "no program");
    if (status < 0)
        buffer_add_text(&output, err.text);
    push_outcome(lua, status == 0, &output);
    return 2;
}
