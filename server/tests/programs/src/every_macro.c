/* Every macro of the header, as C and as C++. It prints how many arguments were evaluated. */
#include <stdio.h>
#include <tickscope.h>

static int nested(int depth) {
  TICKSCOPE_ZONE("scoped");
  TICKSCOPE_ZONE_COLOR("coloured", 0x33aaff);
  return depth > 1 ? nested(depth - 1) : 0;
}

int main(void) {
  char block[64], only_for_the_profiler[] = "text \xff";
  int evaluated = 0;
  TICKSCOPE_THREAD_NAME("c-main");
  TICKSCOPE_PLOT_CONFIG("level", TICKSCOPE_UNIT_BYTES, 1, 0, TICKSCOPE_ANY_COLOR);
  TICKSCOPE_ZONE_BEGIN(outer, "outer");
  nested(2);
  TICKSCOPE_PLOT("level", ++evaluated);
  TICKSCOPE_MESSAGE(only_for_the_profiler);
  TICKSCOPE_MESSAGE(NULL);
  TICKSCOPE_FRAME();
  TICKSCOPE_FRAME_NAMED("audio");
  TICKSCOPE_ALLOC(block, 40);
  TICKSCOPE_ALLOC(block + 40, 24);
  TICKSCOPE_FREE(block);
  TICKSCOPE_FREE(NULL);
  TICKSCOPE_POOL_ALLOC("arena", block, 8);
  TICKSCOPE_POOL_CLEAR("arena");
  TICKSCOPE_ZONE_END(outer);
  TICKSCOPE_FLUSH(1000);
  TICKSCOPE_SET_ENABLED(0);
  nested(1);
  printf("%d\n", evaluated);
  return 0;
}
