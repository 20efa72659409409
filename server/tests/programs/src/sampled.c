/* Code whose samples are hard to name or to count: `sampled KIND`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define OUT_OF_LINE __attribute__((noinline, noclone))

static volatile unsigned long sink;

static long running_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline __attribute__((always_inline)) void churn(long milliseconds) {
    for (long end = running_ms() + milliseconds; running_ms() < end;)
        for (int step = 0; step < 300000; step++) sink += step; /* the hot line */
}

OUT_OF_LINE static void hidden(void) { churn(150); }

OUT_OF_LINE void exported(void) {
    churn(150);
    hidden();
    sink++;
}

OUT_OF_LINE static void in_kernel(void) {
    static char bytes[1 << 20];
    int file = open("/dev/urandom", O_RDONLY);
    for (long end = running_ms() + 900; running_ms() < end && read(file, bytes, sizeof bytes) > 0;) {}
}

OUT_OF_LINE static void with_large_frame(void) {
    volatile char bytes[1 << 16];
    bytes[0] = 1;
    hidden();
    sink += bytes[0];
}

__attribute__((aligned(4096), section(".text.patched"))) OUT_OF_LINE static void patched(void) {
    __asm__(".fill 4096, 4, 0");
}

int main(int count, char **words) {
    const char *kind = count > 1 ? words[1] : "";
    if (!strcmp(kind, "kernel")) {
        in_kernel();
    } else if (!strcmp(kind, "large-frame")) {
        with_large_frame();
        return 0;
    } else if (!strcmp(kind, "patch")) {
        mprotect(patched, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
        mprotect(patched, 4096, PROT_READ | PROT_EXEC);
    } else if (!strcmp(kind, "unlinked")) {
        char path[64];
        sprintf(path, "/proc/self/fd/%d", open(words[2], O_RDONLY));
        unlink(words[2]);
        ((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "exported"))();
        return 0;
#ifdef __x86_64__
    } else if (!strcmp(kind, "run-time")) {
        /* dec %rdi; jnz back; ret */
        const unsigned char loop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
        void *code = memcpy(mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), loop, sizeof loop);
        char path[64];
        sprintf(path, "/tmp/perf-%d.map", getpid());
        dprintf(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600), "%lx 6 made at run time\n", (long)code);
        while (running_ms() < 300) ((void (*)(long))code)(1000000);
        puts(path);
        return 0;
#endif
    }
    exported();
    return 0;
}
