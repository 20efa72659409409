/* Stands in for a name server that never answers. */
#include <unistd.h>

int getaddrinfo(void) {
    for (;;) pause();
}
