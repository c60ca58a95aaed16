// The Xen hypervisor, recorded from dom0 by xentrace. Where that cannot be done, the session goes on without it.
#pragma once

#include "daemon/guests/domain.h"
#include "daemon/session/source.h"
#include "daemon/sources/xen/xentrace_feed.h"

namespace vtrace::daemon {

class XenSource : public Source {
public:
    // Xen's records name domains by number, so the names of the running ones are stored with them.
    XenSource(XentraceFeed& feed, const std::vector<Domain>& domains);

    std::string run(SourceContext& context) override;

private:
    XentraceFeed& feed_;
    std::vector<Fact> domain_ids_;
};

}  // namespace vtrace::daemon
