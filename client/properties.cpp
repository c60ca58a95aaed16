#include "client/properties.h"

#include <systemd/sd-bus.h>

#include "common/base/error.h"

namespace vtrace::client {
namespace {

using nlohmann::json;

// Throws for an error, and otherwise says whether the answer is yes.
bool checked(int result) {
    if (result < 0) throw_errno("read vtraced's answer", -result);
    return result > 0;
}

template <typename T>
T read_basic(sd_bus_message* message, char type) {
    T value{};
    if (!checked(sd_bus_message_read_basic(message, type, static_cast<void*>(&value)))) checked(-EBADMSG);
    return value;
}

// Calls `read` for each entry of the dictionary that comes next, with its key. That must read or skip the value.
void read_entries(sd_bus_message* message, char key_type, auto read) {
    checked(sd_bus_message_enter_container(message, SD_BUS_TYPE_ARRAY, nullptr));
    while (!checked(sd_bus_message_at_end(message, 0))) {
        checked(sd_bus_message_enter_container(message, SD_BUS_TYPE_DICT_ENTRY, nullptr));
        read(read_basic<const char*>(message, key_type));
        checked(sd_bus_message_exit_container(message));
    }
    checked(sd_bus_message_exit_container(message));
}

json read_value(sd_bus_message* message) {
    char type = 0;
    const char* contents = nullptr;
    checked(sd_bus_message_peek_type(message, &type, &contents));
    switch (type) {
        case SD_BUS_TYPE_STRING: return read_basic<const char*>(message, type);
        case SD_BUS_TYPE_BOOLEAN: return read_basic<int>(message, type) != 0;
        case SD_BUS_TYPE_UINT32: return read_basic<uint32_t>(message, type);
        case SD_BUS_TYPE_UINT64: return read_basic<uint64_t>(message, type);
        default: break;
    }
    if (contents == nullptr) {
        // A later vtraced may have properties of other types.
        checked(sd_bus_message_skip(message, nullptr));
        return {};
    }
    if (type == SD_BUS_TYPE_ARRAY && std::string_view{contents}.starts_with("{s")) {
        json object = json::object();
        read_entries(message, SD_BUS_TYPE_STRING, [&](const char* key) { object.emplace(key, read_value(message)); });
        return object;
    }
    checked(sd_bus_message_enter_container(message, type, contents));
    json value = type == SD_BUS_TYPE_VARIANT ? read_value(message) : json::array();
    while (!checked(sd_bus_message_at_end(message, 0))) value.push_back(read_value(message));
    checked(sd_bus_message_exit_container(message));
    return value;
}

}  // namespace

Properties read_properties(const sdbus::Message& message) { return {read_value(dbus::raw_message(message))}; }

std::vector<Properties> read_objects(const sdbus::Message& message, std::string_view interface) {
    sd_bus_message* raw = dbus::raw_message(message);
    std::vector<Properties> found;
    read_entries(raw, SD_BUS_TYPE_OBJECT_PATH, [&](const char* /*path*/) {
        read_entries(raw, SD_BUS_TYPE_STRING, [&](const char* name) {
            if (name == interface) {
                found.push_back(read_properties(message));
            } else {
                checked(sd_bus_message_skip(raw, nullptr));
            }
        });
    });
    return found;
}

}  // namespace vtrace::client
