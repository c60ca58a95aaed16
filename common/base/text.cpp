#include "common/base/text.h"

#include <array>

#include "common/base/hash.h"

namespace vtrace {
namespace {

struct Character {
    char32_t code;
    size_t size;
};

std::optional<Character> first_character(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) return Character{lead, 1};
    const size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || text.size() < size) return std::nullopt;
    char32_t code = lead & (0xffU >> (size + 1));
    for (size_t i = 1; i < size; ++i) {
        if ((text[i] & 0xc0) != 0x80) return std::nullopt;
        code = code << 6 | (text[i] & 0x3f);
    }
    constexpr std::array<char32_t, 5> shortest{0, 0, 0x80, 0x800, 0x10000};
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    const bool noncharacter = (code >= 0xfdd0 && code <= 0xfdef) || (code & 0xfffe) == 0xfffe;
    if (code < shortest[size] || code > 0x10ffff || surrogate || noncharacter) return std::nullopt;
    return Character{code, size};
}

bool steers_terminal(char32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

// Copies the characters that `keep` accepts, and hands each byte of anything else to `replace`.
template <typename Keep, typename Replace>
std::string filter(std::string_view text, Keep keep, Replace replace) {
    std::string out;
    out.reserve(text.size());
    while (!text.empty()) {
        const auto character = first_character(text);
        const std::string_view bytes = text.substr(0, character ? character->size : 1);
        if (character && keep(character->code)) {
            out += bytes;
        } else {
            for (const char byte : bytes) out += replace(static_cast<unsigned char>(byte));
        }
        text.remove_prefix(bytes.size());
    }
    return out;
}

std::string hex(std::string_view prefix, unsigned char byte) {
    constexpr std::string_view digits = "0123456789abcdef";
    return std::string{prefix} + digits[byte >> 4] + digits[byte & 15];
}

}  // namespace

std::string_view trim(std::string_view text) {
    constexpr std::string_view blank = " \t\r\n";
    const size_t first = text.find_first_not_of(blank);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blank) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
    std::vector<std::string_view> pieces;
    for (size_t at = 0; at < text.size();) {
        const size_t end = std::min(text.find_first_of(separators, at), text.size());
        if (end > at) pieces.push_back(text.substr(at, end - at));
        at = end + 1;
    }
    return pieces;
}

std::string valid_utf8(std::string_view text) {
    return filter(text, [](char32_t code) { return code != 0; }, [](unsigned char) { return "\xef\xbf\xbd"; });
}

std::string printable(std::string_view text) {
    return filter(
        text, [](char32_t code) { return !steers_terminal(code); }, [](unsigned char c) { return hex("\\x", c); });
}

std::string shell_word(std::string_view text) {
    constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.,:/@%+=";
    std::string word = text.starts_with('-') ? "-- " : "";
    if (!text.empty() && text.find_first_not_of(plain) == std::string_view::npos) return word += text;
    word += '\'';
    for (const char c : text) word += c == '\'' ? std::string{"'\\''"} : std::string(1, c);
    return word += '\'';
}

std::string escape_file_name(std::string_view name) {
    const auto plain = [](char32_t c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '_' ||
               c == '.' || (c > 0xa0 && !steers_terminal(c));
    };
    std::string escaped = filter(name, plain, [](unsigned char c) { return hex("%", c); });

    // A file name has 255 bytes. "%%" cannot come from escaping, so a shortened name equals no whole one.
    constexpr size_t longest = 200;
    if (escaped.size() <= longest) return escaped;
    size_t cut = longest - 22;
    while ((escaped[cut] & 0xc0) == 0x80) --cut;
    return escaped.substr(0, cut) + "%%" + std::to_string(hash_of(name));
}

}  // namespace vtrace
