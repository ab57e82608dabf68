#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace millrace {

/// "1,806,067,135".
std::string commas(std::uint64_t number);

/// "1 sampler", "2,048 samplers". `plural` is for nouns that do not just add an s.
std::string counted(std::uint64_t number, std::string_view noun, std::string_view plural = {});

/// Decimal units and three digits: "374 GB", "15.5 MB".
std::string human_bytes(std::uint64_t bytes);

/// "12 ms", "3.4 s", "2 min 05 s", "1 h 07 min".
std::string human_seconds(double seconds);

/// The start of some text from a user's file, in quotes, with anything unprintable escaped.
std::string excerpt(std::string_view text);

/// How deep some JSON's lists and objects are nested. Copying or printing a parsed value recurses
/// that deep, and nlohmann's parser, if a callback watches it instead, takes quadratic time.
int json_depth(std::string_view json);

/// What Windows programs put at the start of UTF-8.
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace millrace
