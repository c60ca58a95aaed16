// The lab's command channel: a remote shell over TCP, small enough for a busybox guest and quick under emulation.
// It has no authentication, so it listens only inside the lab's private networks.
//
//   lab-link serve
//   lab-link run ADDRESS 'SHELL COMMAND'
//
// Unlike ssh, a command is over when its shell exits, even if it left something running in the background.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PORT = 7700, LINK_FAILED = 255, BOOT_SECONDS = 300, PAYLOAD_MAX = 128 * 1024 };

// The server sends these frames. The client sends one COMMAND frame; the rest of its stream is standard input.
enum Kind { OUTPUT = STDOUT_FILENO, ERRORS = STDERR_FILENO, STATUS, COMMAND };

struct Header {
    uint32_t kind;
    uint32_t size;
};

static struct {
    struct Header header;
    char payload[PAYLOAD_MAX + 1];
} frame;

static bool write_all(int fd, const void* data, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = write(fd, (const char*)data + done, size - done);
        if (count < 0) return false;
        done += count;
    }
    return true;
}

static bool read_all(int fd, void* data, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = read(fd, (char*)data + done, size - done);
        if (count <= 0) return false;
        done += count;
    }
    return true;
}

static bool send_frame(int peer, enum Kind kind, size_t size) {
    frame.header = (struct Header){kind, size};
    return write_all(peer, &frame, sizeof frame.header + size);
}

static bool receive_frame(int peer) {
    return read_all(peer, &frame.header, sizeof frame.header) && frame.header.size <= PAYLOAD_MAX &&
           read_all(peer, frame.payload, frame.header.size);
}

// Keepalives end a command whose machine has crashed or rebooted, and one whose caller is gone.
static void tune(int peer) {
    const int on = 1;
    const int seconds = 3;
    const int probes = 15;
    setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(peer, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    setsockopt(peer, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    setsockopt(peer, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
    setsockopt(peer, IPPROTO_TCP, TCP_KEEPCNT, &probes, sizeof probes);
}

// Sends on what the pipe holds now, and no more: a background job may never stop writing.
static void forward(int pipe, int peer, enum Kind kind) {
    int pending = 0;
    ioctl(pipe, FIONREAD, &pending);
    const ssize_t count = pending > 0 ? read(pipe, frame.payload, PAYLOAD_MAX) : 0;
    if (count > 0) send_frame(peer, kind, count);
}

// Background jobs inherit the pipes, and would die of SIGPIPE if nobody read them.
static void discard_until_closed(int output, int errors) {
    const int pipe = fork() == 0 ? output : errors;
    while (read(pipe, frame.payload, PAYLOAD_MAX) > 0) {
    }
}

static void serve_command(int peer) {
    int output[2];
    int errors[2];
    if (!receive_frame(peer) || pipe2(output, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0) return;
    frame.payload[frame.header.size] = '\0';

    const pid_t shell = fork();
    if (shell == 0) {
        setsid();
        dup2(peer, STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        dup2(errors[1], STDERR_FILENO);
        for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
        execl("/bin/sh", "sh", "-c", frame.payload, NULL);
        err(LINK_FAILED, "/bin/sh");
    }

    enum { OUT, ERR, EXITED, CALLER_GONE, COUNT };
    struct pollfd watch[COUNT] = {
        {output[0], POLLIN, 0}, {errors[0], POLLIN, 0}, {pidfd_open(shell, 0), POLLIN, 0}, {peer, 0, 0}};
    while (!watch[EXITED].revents && !watch[CALLER_GONE].revents) {
        poll(watch, COUNT, -1);
        forward(output[0], peer, OUTPUT);
        forward(errors[0], peer, ERRORS);
    }
    if (!watch[EXITED].revents) kill(-shell, SIGHUP);

    int status = 0;
    waitpid(shell, &status, 0);
    frame.payload[0] = (char)(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    send_frame(peer, STATUS, 1);
    close(output[1]);
    close(errors[1]);
    // Closing with input unread would reset the connection ahead of the status.
    while (read(peer, frame.payload, PAYLOAD_MAX) > 0) {
    }
    close(peer);
    discard_until_closed(output[0], errors[0]);
}

static int serve(void) {
    const struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (const struct sockaddr*)&address, sizeof address) < 0 || listen(listener, SOMAXCONN) < 0) {
        err(LINK_FAILED, "cannot listen");
    }
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        const int peer = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (peer >= 0 && fork() == 0) {
            signal(SIGCHLD, SIG_DFL);
            tune(peer);
            serve_command(peer);
            return 0;
        }
        close(peer);
    }
}

static int connect_when_booted(const char* host) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    if (!inet_aton(host, &address.sin_addr)) errx(LINK_FAILED, "'%s' is not an IPv4 address", host);
    for (const time_t deadline = time(NULL) + BOOT_SECONDS; time(NULL) < deadline; usleep(100000)) {
        const int peer = socket(AF_INET, SOCK_STREAM, 0);
        const int retries = 1;
        setsockopt(peer, IPPROTO_TCP, TCP_SYNCNT, &retries, sizeof retries);
        if (connect(peer, (const struct sockaddr*)&address, sizeof address) == 0) return peer;
        close(peer);
    }
    errx(LINK_FAILED, "%s did not answer within %d s", host, BOOT_SECONDS);
}

static void send_input(int peer) {
    for (ssize_t count; (count = read(STDIN_FILENO, frame.payload, PAYLOAD_MAX)) > 0;) {
        if (!write_all(peer, frame.payload, count)) break;
    }
    shutdown(peer, SHUT_WR);
}

static int run(const char* host, const char* command) {
    const size_t size = strlen(command);
    if (size > PAYLOAD_MAX) errx(LINK_FAILED, "the command is too long");
    const int peer = connect_when_booted(host);
    tune(peer);
    // However this process ends, the server sees a reset and hangs up on the command.
    const struct linger reset = {.l_onoff = 1, .l_linger = 0};
    setsockopt(peer, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    memcpy(frame.payload, command, size + 1);
    send_frame(peer, COMMAND, size);

    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        send_input(peer);
        return 0;
    }
    while (receive_frame(peer)) {
        if (frame.header.kind == STATUS) return (unsigned char)frame.payload[0];
        if (!write_all((int)frame.header.kind, frame.payload, frame.header.size)) return 128 + SIGPIPE;
    }
    errx(LINK_FAILED, "%s went away before the command ended", host);
}

int main(int argc, char** argv) {
    signal(SIGPIPE, SIG_IGN);
    if (argc == 2 && strcmp(argv[1], "serve") == 0) return serve();
    if (argc == 4 && strcmp(argv[1], "run") == 0) return run(argv[2], argv[3]);
    errx(2, "usage: lab-link serve | lab-link run ADDRESS 'SHELL COMMAND'");
}
