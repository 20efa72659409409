// Tracy's names for Lua: the table `tracy`, and a hook that makes a zone of every call. Include Lua's headers first.
#ifndef TICKSCOPE_TRACY_LUA_HPP
#define TICKSCOPE_TRACY_LUA_HPP

#include <string.h>

#include "Tracy.hpp"

namespace tracy {
namespace detail {

#ifdef TRACY_ENABLE

// The zones that Lua has open on this thread. Those past the last place are not recorded.
struct LuaZones {
  enum : size_t { kMost = 256 };
  uint32_t open[kMost];
  size_t depth;

  static LuaZones &OfThread() {
    static thread_local LuaZones zones;
    return zones;
  }
  uint32_t Innermost() const { return depth - 1 < kMost ? open[depth - 1] : 0; }
  void Begin(lua_State *lua, lua_Debug *call, const char *name) {
    if (depth++ >= kMost) return tickscope_lose_zone();
    const bool is_known = call && lua_getinfo(lua, "Sn", call);
    const char *function = is_known && call->name ? call->name : "Lua";
    const uint32_t line = is_known && call->linedefined > 0 ? static_cast<uint32_t>(call->linedefined) : 0;
    const char *file = is_known && call->source[0] == '@' ? call->source + 1 : "";
    open[depth - 1] = tickscope_zone_begin_found(tickscope_tracy_site_(name, function, file, line, 0));
  }
  void End() {
    tickscope_zone_end(Innermost());
    depth -= depth > 0;
  }
};

inline tickscope_text LuaText(lua_State *lua) {
  size_t size = 0;
  const char *text = lua_tolstring(lua, 1, &size);
  return tickscope_sized_text_(text, size);
}

template <bool IsNamed>
int LuaZoneBegin(lua_State *lua) {
  lua_Debug caller;
  LuaZones::OfThread().Begin(lua, lua_getstack(lua, 1, &caller) ? &caller : nullptr, IsNamed ? LuaText(lua).start : nullptr);
  return 0;
}
inline int LuaZoneEnd(lua_State *) { return LuaZones::OfThread().End(), 0; }
inline int LuaZoneText(lua_State *lua) { return tickscope_keyless_text(LuaZones::OfThread().Innermost(), 0, LuaText(lua)), 0; }
inline int LuaZoneName(lua_State *lua) { return tickscope_zone_rename(LuaZones::OfThread().Innermost(), LuaText(lua)), 0; }
inline int LuaMessage(lua_State *lua) { return tickscope_message(nullptr, "", LuaText(lua)), 0; }
inline int LuaSectionEnter(lua_State *lua) { return lua_pushinteger(lua, tickscope_section_enter(0, LuaText(lua))), 1; }
inline int LuaSectionLeave(lua_State *lua) { return tickscope_section_leave(static_cast<uint32_t>(lua_tointeger(lua, 1))), 0; }

#else

inline int LuaNothing(lua_State *) { return 0; }

#endif

}  // namespace detail

static inline void LuaRegister(lua_State *lua) {
  const auto add = [lua](const char *name, lua_CFunction function) {
    lua_pushcfunction(lua, function);
    lua_setfield(lua, -2, name);
  };
  lua_newtable(lua);
#define TICKSCOPE_LUA_(name, function) add(name, TICKSCOPE_TRACY_VALUE_(detail::function, detail::LuaNothing))
  TICKSCOPE_LUA_("ZoneBegin", LuaZoneBegin<false>), TICKSCOPE_LUA_("ZoneBeginS", LuaZoneBegin<false>);
  TICKSCOPE_LUA_("ZoneBeginN", LuaZoneBegin<true>), TICKSCOPE_LUA_("ZoneBeginNS", LuaZoneBegin<true>);
  TICKSCOPE_LUA_("ZoneEnd", LuaZoneEnd), TICKSCOPE_LUA_("ZoneText", LuaZoneText), TICKSCOPE_LUA_("ZoneName", LuaZoneName);
  TICKSCOPE_LUA_("SectionEnter", LuaSectionEnter), TICKSCOPE_LUA_("SectionLeave", LuaSectionLeave);
  TICKSCOPE_LUA_("Message", LuaMessage);
#undef TICKSCOPE_LUA_
  lua_setglobal(lua, "tracy");
}

#ifdef TRACY_ENABLE

static inline void LuaRemove(char *) {}

static inline void LuaHook(lua_State *lua, lua_Debug *call) {
  detail::LuaZones &zones = detail::LuaZones::OfThread();
#ifdef LUA_HOOKTAILCALL
  // A tail call takes the place of its caller, which gets no return.
  const bool ends = call->event == LUA_HOOKRET || call->event == LUA_HOOKTAILCALL;
  const bool begins = call->event == LUA_HOOKCALL || call->event == LUA_HOOKTAILCALL;
#else
  const bool ends = call->event == LUA_HOOKRET || call->event == LUA_HOOKTAILRET, begins = call->event == LUA_HOOKCALL;
#endif
  if (ends) zones.End();
  if (begins) zones.Begin(lua, call, nullptr);
}

#else

// Blanks the calls of `tracy.Zone…` and `tracy.Message` in a script.
static inline void LuaRemove(char *script) {
  while ((script = strstr(script, "tracy.")) != nullptr) {
    char *end = strchr(script, '(');
    const bool is_ours = strncmp(script + 6, "Zone", 4) == 0 || strncmp(script + 6, "Message", 7) == 0;
    for (int depth = 0; is_ours && end && *end && (depth += (*end == '(') - (*end == ')')) > 0;) end++;
    if (is_ours && end && *end) memset(script, ' ', static_cast<size_t>(end + 1 - script));
    script++;
  }
}

static inline void LuaHook(lua_State *, lua_Debug *) {}

#endif

}  // namespace tracy

#endif
