#pragma once

#include <CLI/CLI.hpp>
#include <cctype>
#include <string>

namespace millrace {

/// Makes a flag's number decimal. CLI11 alone reads 010 as octal, and an empty value as 0.
inline CLI::Option* decimal(CLI::Option* option) {
  const auto tidy = [](std::string& text) -> std::string {
    if (text.empty()) return "the value is empty";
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
