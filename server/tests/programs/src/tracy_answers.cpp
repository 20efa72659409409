// Uses of Tracy's names whose right answer is easily missed.
#include <unistd.h>

#include <lua.hpp>
#include <tracy/Tracy.hpp>
#include <tracy/TracyLua.hpp>

static void draw(int) { ZoneScoped; }
static void draw(const char *) { ZoneScoped; }
template <class Number>
static void sum(Number) { ZoneScoped; }

static void functions() {
  const auto physics = [] { ZoneScoped; };
  const auto audio = [] { ZoneScoped; };
  physics(), audio(), audio();
  draw(1), draw(""), draw(""), sum(1), sum(1.0);
}

static void memory() {
  static char block[8];
  {
    ZoneScopedN("upload");
    TracyAllocN(nullptr, 1000, "vram");
    TracyFreeN(nullptr, "vram");
    TracyFreeN(nullptr, "vram");
    TracyAllocN(nullptr, 4000, "vram");
  }
  {
    ZoneScopedN("first");
    TracyAlloc(block, 8);
  }
  usleep(5000);
  ZoneScopedN("second");
  TracyAlloc(block, 4);
  TracyFree(block);
}

__attribute__((noinline)) static void with_stacks() {
  static char block[8];
  ZoneScopedNS("stacked", 8);
  ZoneColor(0x00ff80);
  TracyLogString(tracy::MessageSeverity::Warning, 0xff0000, 8, "low memory");
  TracyAllocNS(block, 64, 8, "stacked pool");
  asm volatile("");
}

// As the binding of another language would.
static void device() {
  const uint64_t outer = ___tracy_alloc_srcloc(1, "a", 1, "outer", 5, 0);
  static const ___tracy_source_location_data inner = {"inner", "f", "a", 2, 0};
  ___tracy_emit_gpu_new_context({0, 10.0f, 0, 0, 0});
  ___tracy_emit_gpu_context_name_serial({0, "binding", 7});
  ___tracy_emit_gpu_zone_begin_alloc({outer, 0, 0});
  ___tracy_emit_gpu_zone_begin_serial({reinterpret_cast<uint64_t>(&inner), 1, 0});
  ___tracy_emit_gpu_zone_end({2, 0});
  ___tracy_emit_gpu_zone_end({3, 0});
  usleep(5000);
  for (uint16_t query = 0; query < 4; query++) ___tracy_emit_gpu_time({200000 + 1000 * query, query, 0});
}

int main() {
  tracy::SetThreadName("answers");
  TracySectionSetup(1, "%s", "levels");
  const uint32_t section = TracySectionEnterCategory(1, "level %d", 1);
  functions(), memory(), with_stacks(), device();
  TracySectionLeave(section);

  lua_State *lua = luaL_newstate();
  tracy::LuaRegister(lua);
  luaL_dostring(lua, "tracy.ZoneBeginN('script') tracy.ZoneText('hello') tracy.ZoneEnd()");
  lua_sethook(lua, tracy::LuaHook, LUA_MASKCALL | LUA_MASKRET, 0);
  luaL_dostring(lua, "local function think() end think() think()");
  puts(tracy::GetThreadName(tracy::GetThreadHandle()));
}
