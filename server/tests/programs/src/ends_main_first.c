/* Its last thread is not the first, and so runs the exit handlers, which write what stdout holds. */
#include <pthread.h>
#include <stdio.h>
#include <tickscope.h>
#include <unistd.h>

static void *last(void *nothing) {
    usleep(20000);
    printf("buffered");
    return nothing;
}

int main(void) {
    pthread_t thread;
    TICKSCOPE_FRAME();
    pthread_create(&thread, NULL, last, NULL);
    pthread_exit(NULL);
}
