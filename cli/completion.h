#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {

/// The scripts in cli/completion call `millrace __complete WORD...`, with the words up to the
/// cursor.
constexpr std::string_view kCompleteCommand = "__complete";

/// A line for each command, flag or choice that starts as the last word does, with a tab before any
/// help. Where there is none, the shells offer files.
std::string completions(const CLI::App& app, std::vector<std::string> words);

}  // namespace millrace
