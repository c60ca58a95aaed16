// Event probes that record the start of each packet's IP header, so that host and guest can recognise the same packet.
#pragma once

#include <vector>

#include "common/base/file.h"

namespace vtrace::ftrace {

// Both have the fields `name`, `skbaddr` and `len` of the event they hang on, then the header in `h0`, `h1`...
constexpr std::string_view transmit_probe = "packet_tx";
constexpr std::string_view receive_probe = "packet_rx";
constexpr int packet_header_words = 6;  // of 8 bytes: IPv6 and the start of the transport header
constexpr int ethernet_header_size = 14;

class PacketProbes {
public:
    // Defines the probes in the event system `group`. A kernel without event probes or BTF just gets none.
    PacketProbes(const fs::path& tracefs_root, std::string group);
    // Removes them, which the kernel allows only once no instance has them enabled.
    ~PacketProbes();
    PacketProbes(const PacketProbes&) = delete;
    PacketProbes& operator=(const PacketProbes&) = delete;

    // "system:event" of all that packet analysis wants. A kernel may lack some.
    [[nodiscard]] std::vector<std::string> events() const;

private:
    fs::path root_;
    std::string group_;
    std::vector<std::string_view> defined_;
};

// Removes the probes that a crashed recorder left behind. Those in use stay.
void remove_packet_probes(const fs::path& tracefs_root, std::string_view group_prefix);

// The offset in bytes of a direct member of a struct, from a BTF file in this machine's byte order.
std::optional<uint32_t> btf_member_offset(const fs::path& btf, std::string_view structure, std::string_view member);

}  // namespace vtrace::ftrace
