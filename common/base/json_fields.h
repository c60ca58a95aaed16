// JSON for structs that list their members once:
//
//     void fields(auto&& visit) { visit("name", name); visit("size", size); }
//
// Reading is strict about types and ranges, and leaves members alone whose keys are missing.
#pragma once

#include <nlohmann/json.hpp>
#include <utility>

#include "common/base/error.h"

namespace vtrace {

template <typename T>
concept HasFields = requires(T value) { value.fields([](const char*, auto&) {}); };

template <typename T>
concept IsList = requires(T value) { value.emplace_back(); };

template <typename T>
nlohmann::json fields_to_json(T& value) {
    if constexpr (HasFields<T>) {
        auto out = nlohmann::json::object();
        value.fields([&](const char* key, auto& member) { out[key] = fields_to_json(member); });
        return out;
    } else if constexpr (IsList<T>) {
        auto out = nlohmann::json::array();
        for (auto& element : value) out.push_back(fields_to_json(element));
        return out;
    } else {
        return value;
    }
}

template <typename T>
void fields_from_json(const nlohmann::json& from, T& value, const char* name) {
    const auto require = [name](bool valid) {
        if (!valid) throw Error{Errc::protocol, std::string{"The value of '"} + name + "' is malformed."};
    };
    if constexpr (HasFields<T>) {
        require(from.is_object());
        value.fields([&](const char* key, auto& member) {
            if (const auto found = from.find(key); found != from.end()) fields_from_json(*found, member, key);
        });
    } else if constexpr (IsList<T>) {
        require(from.is_array());
        value.clear();
        for (const auto& element : from) fields_from_json(element, value.emplace_back(), name);
    } else {
        if constexpr (std::is_same_v<T, bool>) {
            require(from.is_boolean());
        } else if constexpr (std::is_integral_v<T>) {
            require(from.is_number_unsigned() ? std::in_range<T>(from.get<uint64_t>())
                                              : from.is_number_integer() && std::in_range<T>(from.get<int64_t>()));
        } else {
            require(from.is_string());
        }
        from.get_to(value);
    }
}

// One line of valid UTF-8.
template <HasFields T>
std::string fields_to_text(T value) {
    return fields_to_json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <HasFields T>
T fields_from_text(std::string_view text) {
    T value;
    fields_from_json(nlohmann::json::parse(text, nullptr, false), value, "message");
    return value;
}

}  // namespace vtrace
