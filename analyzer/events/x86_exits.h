// The reasons for leaving an x86 guest, for sources that give only a number or only a name.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace vtrace {

// The values are those of kvm_exit's `isa`.
enum class Isa { vmx = 1, svm = 2 };

struct X86Exit {
    Isa isa;
    uint32_t code;
    std::string kernel_name;
    std::string plugin_name;  // in `trace-cmd report`
    std::string xen_name;     // in xenalyze
};

const std::vector<X86Exit>& x86_exits();

}  // namespace vtrace
