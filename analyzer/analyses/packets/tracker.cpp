#include "analyzer/analyses/packets/tracker.h"

#include "common/ftrace/packet_probes.h"

namespace vtrace {
namespace {

// Buffers whose end was not recorded would otherwise pile up.
constexpr size_t buffer_limit = 1 << 16;

bool has_probes(const Trace& trace) {
    return trace.find_type(ftrace::transmit_probe) && trace.find_type(ftrace::receive_probe);
}

bool has_packet_events(const Trace& trace) {
    return has_probes(trace) || (trace.find_type("net_dev_start_xmit") && trace.find_type("netif_receive_skb"));
}

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [name](std::string_view prefix) { return name.starts_with(prefix); });
}

// A guest's bridges, tunnels and VLANs see the same packets again, or ones that never leave it.
bool leads_to_host(std::string_view device) {
    return device != "lo" && device.find('.') == std::string_view::npos &&
           !starts_with_any(device, {"veth", "br", "docker", "virbr", "bond", "team", "tun", "tap", "wg", "cni", "cali",
                                     "lxc", "vxlan", "vlan", "dummy", "ifb", "podman"});
}

// "virtio0-input.0", or a shared line named "virtio0".
bool is_receive_interrupt(std::string_view name) {
    return name.starts_with("virtio") &&
           (name.find("-input.") != std::string_view::npos || name.find('-') == std::string_view::npos);
}

Time& slot(std::vector<Time>& by_cpu, uint32_t cpu) {
    if (cpu >= by_cpu.size()) by_cpu.resize(cpu + 1);
    return by_cpu[cpu];
}

}  // namespace

PacketTracker::PacketTracker(Pass& pass, Listener listener)
    : window_{pass.window()}, listener_{std::move(listener)}, sides_(pass.session().machines.size()) {
    const auto& machines = pass.session().machines;
    const auto host = std::ranges::find(machines, Role::host, role_of);
    if (host == machines.end() || !host->trace || !has_packet_events(*host->trace)) return;
    host_ = host - machines.begin();

    const auto takes_part = [](const Machine& machine) {
        return role_of(machine) == Role::guest && machine.trace && machine.synchronised() &&
               has_packet_events(*machine.trace);
    };
    for (uint32_t index = 0; index < machines.size(); ++index) {
        const Machine& machine = machines[index];
        const bool alone = std::ranges::all_of(machines, [&](const Machine& other) {
            return role_of(other) != Role::guest || other.name == machine.name;
        });
        if (!takes_part(machine) || (machine.taps.empty() && !alone)) continue;
        const bool exact = has_probes(*host->trace) && std::ranges::all_of(machines, [&](const Machine& other) {
                               return other.name != machine.name || !takes_part(other) || has_probes(*other.trace);
                           });
        add_link(pass, index, exact);
    }
    if (usable()) subscribe(pass, host_, has_probes(*host->trace));
}

void PacketTracker::add_link(Pass& pass, uint32_t machine, bool exact) {
    const Machine& guest = pass.session().machines[machine];
    const auto known = std::ranges::find(links_, guest.name, [](const Link& link) { return link.totals[0].guest; });
    Link& link = known == links_.end() ? links_.emplace_back() : *known;
    if (link.matchers.empty()) {
        for (const Direction direction : {Direction::to_guest, Direction::to_host}) {
            PacketTotals& totals = link.totals[static_cast<size_t>(direction)] = {guest.name, direction};
            link.matchers.emplace_back(exact, [this, &totals](const Packet& packet) { count(totals, packet); });
        }
    }
    std::ranges::copy(guest.taps, std::back_inserter(link.taps));
    for (const auto& [cpu, thread] : guest.all_vcpu_threads()) link.vcpu_threads.push_back(thread);
    sides_[machine].link = &link;
    subscribe(pass, machine, exact);
}

// It follows the whole recording, because packets are paired by what came before and after them.
void PacketTracker::subscribe(Pass& pass, uint32_t machine, bool probes) {
    const bool host = machine == host_;
    const auto assign = [&](std::string_view name, Kind kind, std::string_view number = "len") {
        const EventType* type = pass.session().machines[machine].trace->find_type(name);
        if (!type) return false;
        Binding binding{kind, &type->field("name"), &type->field("skbaddr"), &type->field(number)};
        for (int word = 0; word < ftrace::packet_header_words; ++word) {
            binding.header.push_back(&type->field("h" + std::to_string(word)));
        }
        pass.subscribe(
            machine, *type, [this, binding](const Event& event) { dispatch(event, binding); }, Scope::recording);
        return true;
    };
    assign(Loss::type.name, Kind::loss);
    assign("net_dev_queue", Kind::queue);
    assign("kfree_skb", Kind::drop);
    assign(probes ? ftrace::transmit_probe : "net_dev_start_xmit", Kind::transmit);
    if (probes) {
        assign(ftrace::receive_probe, Kind::receive);
    } else if (host || !assign("napi_gro_receive_entry", Kind::receive)) {
        // Counting needs the frames as they were before merging, where the guest shows them.
        assign("netif_receive_skb", Kind::receive);
    }
    if (!host) {
        assign("irq_handler_entry", Kind::guest_irq);
        return;
    }
    assign("skb_copy_datagram_iovec", Kind::copy);
    assign("kvm_msi_set_irq", Kind::interrupt);
    assign("kvm_set_irq", Kind::interrupt, "level");
    assign("sched_waking", Kind::waking, "pid");
    assign("sched_switch", Kind::change);
}

PacketTracker::Link* PacketTracker::link_of(const Event& event, const Binding& binding) {
    const std::string_view device = event.text(*binding.name);
    if (event.machine != host_) return leads_to_host(device) ? sides_[event.machine].link : nullptr;
    for (Link& link : links_) {
        // Only a session's sole guest gets a link without a list of taps.
        if (link.taps.empty() ? starts_with_any(device, {"vnet", "tap"}) : std::ranges::count(link.taps, device) > 0) {
            return &link;
        }
    }
    return nullptr;
}

void PacketTracker::dispatch(const Event& event, const Binding& binding) {
    Side& side = sides_[event.machine];
    // Time 0 stands for a hop that was not seen.
    if (event.time == 0) return;
    switch (binding.kind) {
        case Kind::queue:
            if (side.queued.size() >= buffer_limit) side.queued.clear();
            if (Link* link = link_of(event, binding)) {
                side.queued[event.number(*binding.buffer)] = {event.time, link};
            } else {
                side.queued.erase(event.number(*binding.buffer));
            }
            break;
        case Kind::transmit:
            if (Link* link = link_of(event, binding)) on_transmit(event, binding, *link);
            break;
        case Kind::receive:
            if (Link* link = link_of(event, binding)) on_receive(event, binding, *link);
            break;
        case Kind::copy: on_copy(event, binding); break;
        case Kind::drop: on_drop(event, binding); break;
        case Kind::interrupt:
            if (binding.number->size == 0 || event.number(*binding.number) != 0) on_interrupt(event);
            break;
        case Kind::guest_irq:
            if (is_receive_interrupt(event.text(*binding.name))) slot(side.latest, event.cpu) = event.time;
            break;
        case Kind::change: slot(side.latest, event.cpu) = event.time; break;
        case Kind::waking:
            if (kicks_.size() >= buffer_limit) kicks_.clear();
            if (event.pid != 0) kicks_[event.number(*binding.number)] = {event.time, event.pid};
            break;
        case Kind::loss:
            side.queued.clear();
            if (event.machine == host_) in_taps_.clear();
            for (Link& link : links_) {
                if (side.link && side.link != &link) continue;
                for (PacketMatcher& matcher : link.matchers) matcher.lose(Loss::of(event).until);
            }
            break;
    }
}

void PacketTracker::on_transmit(const Event& event, const Binding& binding, Link& link) {
    const bool host = event.machine == host_;
    const uint64_t buffer = event.number(*binding.buffer);
    Packet packet{host ? Direction::to_guest : Direction::to_host};
    packet.length = event.number(*binding.number) - ftrace::ethernet_header_size;
    for (const Field* word : binding.header) packet.header += word->bytes(event.data);
    if (const auto queued = sides_[event.machine].queued.extract(buffer)) {
        packet.at(host ? Hop::tap_queue : Hop::guest_queue) = queued.mapped().first;
    }
    packet.at(host ? Hop::tap_xmit : Hop::guest_xmit) = event.time;

    PacketMatcher& matcher = link.matchers[static_cast<size_t>(packet.direction)];
    const uint64_t number = matcher.depart(std::move(packet), event.time);
    if (in_taps_.size() >= buffer_limit) in_taps_.clear();
    if (host) in_taps_[buffer] = {&matcher, number};
}

void PacketTracker::on_receive(const Event& event, const Binding& binding, Link& link) {
    const bool host = event.machine == host_;
    Packet packet{host ? Direction::to_host : Direction::to_guest};
    packet.length = event.number(*binding.number);
    for (const Field* word : binding.header) packet.header += word->bytes(event.data);
    packet.at(host ? Hop::worker : Hop::guest_irq) = slot(sides_[event.machine].latest, event.cpu);
    packet.at(host ? Hop::tap_receive : Hop::guest_receive) = event.time;
    if (const auto kick = kicks_.find(event.pid);
        host && kick != kicks_.end() && std::ranges::count(link.vcpu_threads, kick->second.second) > 0) {
        packet.at(Hop::kick) = kick->second.first;
    }
    link.matchers[static_cast<size_t>(packet.direction)].arrive(std::move(packet), event.time);
}

void PacketTracker::on_copy(const Event& event, const Binding& binding) {
    const auto found = in_taps_.extract(event.number(*binding.buffer));
    Packet* packet = found ? found.mapped().matcher->in_flight(found.mapped().number) : nullptr;
    if (!packet) return;
    const Time switched_in = slot(sides_[host_].latest, event.cpu);
    if (switched_in > packet->at(Hop::tap_xmit)) packet->at(Hop::worker) = switched_in;
    packet->at(Hop::copy) = event.time;
    auto& tickets = unsignalled_[event.pid];
    if (tickets.size() >= buffer_limit) tickets.clear();
    tickets.push_back(found.mapped());
}

void PacketTracker::on_interrupt(const Event& event) {
    const auto found = unsignalled_.extract(event.pid);
    if (!found) return;
    for (const Ticket& ticket : found.mapped()) {
        if (Packet* packet = ticket.matcher->in_flight(ticket.number)) packet->at(Hop::interrupt) = event.time;
    }
}

void PacketTracker::on_drop(const Event& event, const Binding& binding) {
    const bool host = event.machine == host_;
    const uint64_t buffer = event.number(*binding.buffer);
    if (const auto queued = sides_[event.machine].queued.extract(buffer)) {
        Packet packet{host ? Direction::to_guest : Direction::to_host, Match::unmatched, true};
        packet.at(host ? Hop::tap_queue : Hop::guest_queue) = queued.mapped().first;
        queued.mapped().second->matchers[host ? 0 : 1].depart(std::move(packet), event.time);
    } else if (host) {
        if (const auto sent = in_taps_.extract(buffer)) sent.mapped().matcher->drop(sent.mapped().number);
    }
}

void PacketTracker::count(PacketTotals& totals, const Packet& packet) {
    const auto hops = packet.hops();
    if (!window_.holds(hops.front().second)) return;
    ++totals.matches[static_cast<size_t>(packet.match)];
    totals.dropped += packet.dropped ? 1 : 0;
    if (packet.match != Match::unmatched) {
        totals.whole_way.add(hops.back().second - hops.front().second);
        for (size_t index = 1; index < hops.size(); ++index) {
            totals.before_hop[static_cast<size_t>(hops[index].first)].add(hops[index].second - hops[index - 1].second);
        }
    }
    listener_(totals.guest, packet);
}

std::vector<PacketTotals> PacketTracker::finish() {
    std::vector<PacketTotals> all;
    for (Link& link : links_) {
        for (PacketMatcher& matcher : link.matchers) matcher.finish();
        std::ranges::copy(link.totals, std::back_inserter(all));
    }
    return all;
}

}  // namespace vtrace
