#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace millrace {

/// Whether each comma has one to three digits before it, and just three after it.
inline bool groups_thousands(std::string_view text) {
  const std::size_t first = text.find(',');
  if (first == 0 || first > 3 || text[0] == '0') return false;
  for (std::size_t at = first; at != std::string_view::npos; at = text.find(',', at + 1)) {
    if (std::min(text.find_first_not_of("0123456789", at + 1), text.size()) != at + 4) return false;
  }
  return true;
}

/// Makes a flag's number decimal. CLI11 alone reads 010 as octal, an empty value as 0, and 0,01 as
/// 1. A flag whose type is named "X" takes fractions, so any comma in it could be a decimal one.
inline CLI::Option* decimal(CLI::Option* option) {
  const auto tidy = [option](std::string& text) -> std::string {
    if (text.empty()) return "the value is empty";
    if (text.find(',') != std::string::npos &&
        (option->get_type_name().starts_with('X') || !groups_thousands(text)))
      return text + " has a comma. Write a decimal point, and nothing between thousands";
    while (text.size() > 1 && text[0] == '0' &&
           std::isdigit(static_cast<unsigned char>(text[1])) != 0)
      text.erase(0, 1);
    return "";
  };
  return option->transform(CLI::Validator(tidy, ""));
}

/// Makes a flag take a number of bytes, as in 64M or 2GiB.
inline CLI::Option* sized(CLI::Option* option) {
  CLI::Validator units = CLI::AsSizeValue(/*kb_is_1000=*/true);
  // The transform added last runs first.
  return decimal(option->transform(units.description("")))->type_name("SIZE");
}

}  // namespace millrace
