#define ARENA_BYTES (256 * 1024)
#include <stdarg.h>

#include "blocks.h"
#include "lauxlib.h"
#include "lualib.h"

static const char script[] =
    "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end\n"
    "local Filter = {}\n"
    "Filter.__index = Filter\n"
    "function Filter:add(sample)\n"
    "  self.level = self.level * 0.875 + sample / 8\n"
    "  self.count = self.count + 1\n"
    "end\n"
    "local filters, state = {}, seed + 1\n"
    "local function random(limit)\n"
    "  state = (state * 1103515245 + 12345) & 0x7fffffff\n"
    "  return (state >> 8) % limit\n"
    "end\n"
    "for word in text:gmatch('[a-z]+') do\n"
    "  filters[word] = filters[word] or setmetatable({level = 0, count = 0}, Filter)\n"
    "  filters[word]:add(random(1000))\n"
    "end\n"
    "local lines = {}\n"
    "for word, filter in next, filters do\n"
    "  lines[#lines + 1] = ('%s:%d:%d'):format(word:upper(), filter.count, filter.level // 1)\n"
    "end\n"
    "table.sort(lines)\n"
    "local events = {}\n"
    "for i = 1, 200 do events[i] = {time = random(5000) * 256 + i, name = 'event' .. i} end\n"
    "table.sort(events, function(a, b) return a.time < b.time end)\n"
    "local composite, primes = {}, 0\n"
    "for n = 2, 1000 do\n"
    "  if not composite[n] then\n"
    "    primes = primes + 1\n"
    "    for multiple = n * n, 1000, n do composite[multiple] = true end\n"
    "  end\n"
    "end\n"
    "return table.concat(lines, ' ') .. events[1].name .. events[200].name .. primes .. fib(15)\n";

/* The C libraries' own versions of these need files or signals, which would be imports. */
void abort(void) { __builtin_trap(); }
int strcoll(const char *left, const char *right) { return strcmp(left, right); }

double strtod(const char *text, char **end) {
    double digits = 0, scale = 1;
    for (; *text >= '0' && *text <= '9'; text++) digits = digits * 10 + (*text - '0');
    if (*text == '.')
        for (text++; *text >= '0' && *text <= '9'; text++) digits = digits * 10 + (*text - '0'), scale *= 10;
    *end = (char *)text;
    return digits / scale;
}

/* The script prints nothing but integers that are not negative. */
int snprintf(char *out, size_t size, const char *format, ...) {
    if (strcmp(format, LUA_INTEGER_FMT)) abort();
    va_list arguments;
    va_start(arguments, format);
    unsigned long long value = va_arg(arguments, long long);
    va_end(arguments);
    char digits[20], *first = digits + sizeof digits;
    do *--first = '0' + value % 10;
    while (value /= 10);
    size_t length = digits + sizeof digits - first;
    if (length >= size) abort();
    memcpy(out, first, length);
    out[length] = 0;
    return length;
}

static void *reallocate(void *context, void *old, size_t old_size, size_t size) {
    return resize_block(old, old_size, size);
}

/* Lua's base library reads files, so these two of its functions stand in for it. */
static int next_entry(lua_State *lua) {
    lua_settop(lua, 2);
    return lua_next(lua, 1) ? 2 : 0;
}
static int set_metatable(lua_State *lua) {
    lua_setmetatable(lua, 1);
    return 1;
}

static char text[4096];

uint32_t run(uint32_t seed) {
    lua_State *lua = lua_newstate(reallocate, NULL);
    if (!lua) return 0;
    luaL_requiref(lua, LUA_STRLIBNAME, luaopen_string, 1);
    luaL_requiref(lua, LUA_TABLIBNAME, luaopen_table, 1);
    lua_register(lua, "next", next_entry);
    lua_register(lua, "setmetatable", set_metatable);
    fill_text(text, sizeof text, seed);
    lua_pushlstring(lua, text, sizeof text);
    lua_setglobal(lua, "text");
    lua_pushinteger(lua, seed);
    lua_setglobal(lua, "seed");
    if (luaL_loadbuffer(lua, script, sizeof script - 1, "script") || lua_pcall(lua, 0, 1, 0)) return 0;
    size_t length;
    const char *report = lua_tolstring(lua, -1, &length);
    return mix(0, report, length);
}
