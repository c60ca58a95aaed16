#include "common/base/file.h"

#include <array>

#include "common/base/error.h"

namespace vtrace {

Fd open_file(const fs::path& path, int flags, mode_t mode) {
    const int fd = ::open(path.c_str(), flags | O_CLOEXEC, mode);
    if (fd < 0) {
        const int error = errno;
        throw_errno("open " + path.string(), error);
    }
    return Fd{fd};
}

std::optional<std::string> try_read_file(const fs::path& path) {
    const Fd fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    if (!fd) return std::nullopt;
    std::string content;
    std::array<char, 16384> buffer;
    while (const ssize_t count = ::read(fd.get(), buffer.data(), buffer.size())) {
        if (count < 0) return std::nullopt;
        content.append(buffer.data(), count);
    }
    return content;
}

std::string read_file(const fs::path& path) {
    auto content = try_read_file(path);
    if (!content) {
        const int error = errno;
        throw_errno("read " + path.string(), error);
    }
    return std::move(*content);
}

void read_pieces(int fd, const std::function<void(std::string_view)>& take) {
    std::array<char, 65536> piece;
    for (uint64_t offset = 0;; offset += piece.size()) {
        const size_t size = read_at(fd, piece.data(), piece.size(), offset);
        if (size > 0) take({piece.data(), size});
        if (size < piece.size()) return;
    }
}

size_t read_at(int fd, char* buffer, size_t size, uint64_t offset) {
    size_t done = 0;
    while (done < size) {
        const ssize_t count = check(::pread(fd, buffer + done, size - done, offset + done), "read a file");
        if (count == 0) break;
        done += count;
    }
    return done;
}

void write_all(int fd, std::string_view bytes) {
    while (!bytes.empty()) bytes.remove_prefix(check(::write(fd, bytes.data(), bytes.size()), "write a file"));
}

void write_at(int fd, std::string_view bytes, uint64_t offset) {
    while (!bytes.empty()) {
        const ssize_t count = check(::pwrite(fd, bytes.data(), bytes.size(), offset), "write a file");
        bytes.remove_prefix(count);
        offset += count;
    }
}

void replace_file(const fs::path& path, std::string_view bytes) {
    const fs::path draft = path.string() + ".new";
    const Fd fd = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC);
    write_all(fd.get(), bytes);
    check(::fsync(fd.get()), "write " + draft.string());
    fs::rename(draft, path);
    sync_path(fs::absolute(path).parent_path());
}

void sync_path(const fs::path& path) { check(::fsync(open_file(path, O_RDONLY).get()), "write " + path.string()); }

Pipe make_pipe(size_t capacity) {
    std::array<int, 2> ends{};
    check(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "create a pipe");
    ::fcntl(ends[0], F_SETPIPE_SZ, static_cast<int>(capacity));
    return {Fd{ends[0]}, Fd{ends[1]}, static_cast<size_t>(::fcntl(ends[0], F_GETPIPE_SZ))};
}

}  // namespace vtrace
