// An object's properties, as they came over the bus. They are held as JSON, because each sdbus::Variant is a whole
// message of its own, which takes microseconds to make and to read.
#pragma once

#include <nlohmann/json.hpp>

#include "common/base/sdbus.h"

namespace vtrace::client {

struct Properties {
    nlohmann::json values = nlohmann::json::object();

    // Structures are arrays, and dictionaries objects.
    template <typename T = std::string>
    [[nodiscard]] T get(std::string_view name) const {
        const auto found = values.find(name);
        return found == values.end() ? T{} : found->template get<T>();
    }
};

// The a{sv} that comes next in the message.
Properties read_properties(const sdbus::Message& message);

// From the answer to GetManagedObjects, those of each object that has this interface.
std::vector<Properties> read_objects(const sdbus::Message& message, std::string_view interface);

}  // namespace vtrace::client
