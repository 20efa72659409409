/* Tracy's C names, as programs use them. It compiles against Tracy's own headers too. */
#include <tracy/TracyC.h>

void every_c_name(void);

static void c_variant(void) {
  { TracyCZone(zone, 1) TracyCZoneEnd(zone) }
  { TracyCZoneC(zone, 0xff0000, 1) TracyCZoneEnd(zone) }
  { TracyCZoneNC(zone, "c_variant", 0xff0000, 1) TracyCZoneEnd(zone) }
  { TracyCZoneS(zone, 4, 1) TracyCZoneEnd(zone) }
  { TracyCZoneNCS(zone, "c_variant", 1, 4, 1) TracyCZoneEnd(zone) }
  { TracyCZoneN(zone, "inactive", 0) TracyCZoneEnd(zone) }
#ifdef TRACY_ENABLE
  static const struct ___tracy_source_location_data place = {NULL, "c_variant", TracyFile, TracyLine, 0};
  ___tracy_emit_zone_end(___tracy_emit_zone_begin(&place, 1));
  ___tracy_emit_zone_end(___tracy_emit_zone_begin_alloc(___tracy_alloc_srcloc_name(1, "a.c", 3, "f", 1, "c_variant", 9, 0), 1));
#endif
}

void every_c_name(void) {
  static char block[16];
  TracyCLockCtx lock;
  (void)block;
  (void)&lock;
  TracyCSetThreadName("last");
  TracyCZoneN(zone, "replaced", 1);
  TracyCZoneText(zone, "text", 4);
  TracyCZoneValue(zone, 3);
  TracyCZoneColor(zone, 1);
  TracyCZoneName(zone, "in C", 4);
  c_variant();

  TracyCLockAnnounce(lock);
  TracyCLockCustomName(lock, "C lock", 6);
  TracyCLockBeforeLock(lock);
  TracyCLockAfterLock(lock);
  TracyCLockMark(lock);
#ifdef TracyCLockBeforeUnlock
  TracyCLockBeforeUnlock(lock);
#else
  TracyCLockAfterUnlock(lock);
#endif
  TracyCLockBeforeLock(lock);
  TracyCLockAfterTryLock(lock, 0);
  TracyCLockTerminate(lock);

  TracyCAlloc(block, 8);
  TracyCFree(block);
  TracyCAllocNS(block, 16, 4, "C pool");
  TracyCZoneEnd(zone);

  TracyCPlotConfig("power", TracyPlotFormatWatt, 0, 1, 0);
  TracyCPlotI("power", 9)
  TracyCMessageLCS("from C", 1, 4)
  TracyCFrameMark
}
