// Workloads whose events can be counted exactly. Each online CPU does its share at the same time.
//
//   guest-load markers COUNT [TAG]   writes "TAG cpu=C seq=S" markers, COUNT in all, S counting from 0 on each CPU
//   guest-load getppid COUNT         makes COUNT getppid calls in all
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char marker_file[] = "/sys/kernel/tracing/instances/vtrace/trace_marker";

static void pin_to(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    if (sched_setaffinity(0, sizeof only, &only) < 0) err(1, "cannot move to CPU %d", cpu);
}

static void write_markers(int cpu, long count, const char* tag) {
    const int fd = open(marker_file, O_WRONLY);
    if (fd < 0) err(1, "%s", marker_file);
    for (long seq = 0; seq < count; ++seq) {
        char text[256];
        snprintf(text, sizeof text, "%s cpu=%d seq=%ld", tag, cpu, seq);
        if (write(fd, text, strlen(text)) < 0) err(1, "marker %ld on CPU %d", seq, cpu);
    }
}

static void call_getppid(long count) {
    for (long call = 0; call < count; ++call) getppid();
}

int main(int argc, char** argv) {
    if (argc < 3 || (strcmp(argv[1], "markers") != 0 && strcmp(argv[1], "getppid") != 0)) {
        errx(2, "usage: guest-load markers COUNT [TAG] | guest-load getppid COUNT");
    }
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    long work_left = strtol(argv[2], NULL, 10);
    int cpus_left = CPU_COUNT(&allowed);

    for (int cpu = 0; cpus_left > 0; ++cpu) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        const long share = work_left / cpus_left--;
        work_left -= share;
        if (fork() != 0) continue;
        pin_to(cpu);
        if (strcmp(argv[1], "markers") == 0) {
            write_markers(cpu, share, argc > 3 ? argv[3] : "marker");
        } else {
            call_getppid(share);
        }
        return 0;
    }

    bool failed = false;
    for (int status; wait(&status) > 0;) failed |= status != 0;
    return failed;
}
