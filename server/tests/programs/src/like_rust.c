/* Run-time names, fields, locks, flows, spans, tracks, triggers and snapshots, as C and as C++. It prints
 * how many arguments were evaluated. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <tickscope.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static tickscope_lock queue = TICKSCOPE_LOCK_INIT("queue");
static tickscope_flow job;
static tickscope_span request;

static void pause_for(long milliseconds) {
  const struct timespec time = {0, milliseconds * 1000000};
  nanosleep(&time, NULL);
}

/* The optimiser inlines this, and then sees a literal in each call. */
static inline void run(const char *name) {
  TICKSCOPE_ZONE(name);
  TICKSCOPE_PLOT(name, 1);
}

static void names(void) {
  static char reused[8];
  TICKSCOPE_ZONE(__func__);
  run("conv");
  run("relu");
  for (int number = 0; number < 2; number++) {
    snprintf(reused, sizeof reused, "pool %d", number);
    TICKSCOPE_ZONE(reused);
    TICKSCOPE_POOL_ALLOC(reused, reused, 8);
  }
  TICKSCOPE_POOL_FREE("pool 0", reused);
}

static void *work(void *unused) {
  TICKSCOPE_THREAD_NAME("worker");
  TICKSCOPE_ZONE("work");
  TICKSCOPE_FLOW_ARRIVE(&job);
  TICKSCOPE_FLOW_ARRIVE(&job);
  TICKSCOPE_LOCK_WAIT(&queue, TICKSCOPE_EXCLUSIVE);
  pthread_mutex_lock(&mutex);
  TICKSCOPE_LOCK_HOLD(&queue, TICKSCOPE_EXCLUSIVE);
  TICKSCOPE_LOCK_RELEASE(&queue, TICKSCOPE_EXCLUSIVE);
  pthread_mutex_unlock(&mutex);
  TICKSCOPE_SPAN_END(&request);
  return unused;
}

static void hand_over(void) {
  pthread_t worker;
  TICKSCOPE_ZONE("submit");
  TICKSCOPE_SPAN_BEGIN(&request, "request");
  TICKSCOPE_FLOW_START(&job, "job");
  pthread_create(&worker, NULL, work, NULL);
  pthread_join(worker, NULL);

  /* A hold gets its end while recording is off, and one that begins then leaves nothing. */
  TICKSCOPE_LOCK_RENAME(&queue, "paused");
  TICKSCOPE_LOCK_HOLD(&queue, TICKSCOPE_SHARED);
  TICKSCOPE_SET_ENABLED(0);
  TICKSCOPE_LOCK_RELEASE(&queue, TICKSCOPE_SHARED);
  TICKSCOPE_LOCK_HOLD(&queue, TICKSCOPE_SHARED);
  TICKSCOPE_SET_ENABLED(1);
  TICKSCOPE_LOCK_RELEASE(&queue, TICKSCOPE_SHARED);
}

static void device(void) {
  tickscope_track *track = TICKSCOPE_TRACK_NEW("device", 1000);
  tickscope_track_zone zones[] = {{"inner", 2100, 2200}, {"pass", 2000, 2500}};
  tickscope_flow flow;
  TICKSCOPE_ZONE("dispatch");
  TICKSCOPE_FLOW_START(&flow, "kernel");
  TICKSCOPE_TRACK_CALIBRATE(track, 1000, 0);
  pause_for(2);
  TICKSCOPE_TRACK_RECORD(track, zones, 2);
  TICKSCOPE_TRACK_ARRIVE(track, &flow, 2000);
  TICKSCOPE_TRACK_DELETE(track);
}

int main(void) {
  int evaluated = 0, saved;
  TICKSCOPE_CONFIGURE("TICKSCOPE_MACHINE=off", "nonsense");
  TICKSCOPE_PROCESS_NAME("like Rust");
  TICKSCOPE_THREAD_NAME("main");
  {
    TICKSCOPE_ZONE_AS(zone, "replaced");
    TICKSCOPE_FIELD_INT(zone, "int", -++evaluated);
    TICKSCOPE_FIELD_UINT(zone, "uint", UINT64_MAX);
    TICKSCOPE_FIELD_FLOAT(zone, "float", 0.5);
    TICKSCOPE_FIELD_BOOL(zone, "bool", 256);
    TICKSCOPE_FIELD_TEXT(zone, "text", "a\xff");
    TICKSCOPE_ZONE_RENAME(zone, "fields");
    TICKSCOPE_ZONE_NEXT(zone, "second");
    TICKSCOPE_ZONE_NEXT(zone, evaluated ? "third" : "none");
  }
  names();
  hand_over();
  device();
  TICKSCOPE_TRIGGER("queue is full");
  TICKSCOPE_CONFIGURE("TICKSCOPE_QUIET=on");
  TICKSCOPE_SNAPSHOT_LAST("last.tick", 60000);
  saved = TICKSCOPE_SNAPSHOT("all.tick");
  printf("%d %d %d\n", evaluated, saved, TICKSCOPE_SNAPSHOT("absent/all.tick"));
  return !TICKSCOPE_FLUSH(60000);
}
