/* Runs the Lua script that its argument names, or that follows `-e`. */
#include <stdio.h>

#include "lauxlib.h"
#include "lualib.h"

/* WASI has no such function, which Lua's io library refers to. */
FILE *tmpfile(void) { return NULL; }

int main(int count, char **arguments) {
    static const luaL_Reg libraries[] = {
        {"_G", luaopen_base}, {"io", luaopen_io}, {"math", luaopen_math}, {"string", luaopen_string}, {"table", luaopen_table},
        {"coroutine", luaopen_coroutine},
    };
    lua_State *lua = luaL_newstate();
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) luaL_requiref(lua, libraries[i].name, libraries[i].func, 1);
    if (count != 2 && count != 3) return 2;
    if (!(count == 3 ? luaL_dostring(lua, arguments[2]) : luaL_dofile(lua, arguments[1]))) return 0;
    fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    return 1;
}
