// Workloads that time themselves inside a guest. Each prints the seconds that it took.
//
//   guest-bench getppid COUNT    makes that many system calls
//   guest-bench compute COUNT    does that many rounds of arithmetic
//   guest-bench write COUNT      writes that many blocks of 32 KiB to descriptor 3
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char** argv) {
    static char block[32768];
    if (argc != 3) errx(2, "usage: guest-bench getppid|compute|write COUNT");
    const long count = strtol(argv[2], NULL, 10);
    const double began = seconds();
    if (strcmp(argv[1], "getppid") == 0) {
        for (long i = 0; i < count; ++i) getppid();
    } else if (strcmp(argv[1], "compute") == 0) {
        volatile unsigned long state = 1;
        for (long i = 0; i < count; ++i) state = state * 6364136223846793005UL + 1;
    } else {
        for (long i = 0; i < count; ++i) {
            if (write(3, block, sizeof block) != sizeof block) err(1, "write");
        }
    }
    printf("%.6f\n", seconds() - began);
    return 0;
}
