#pragma once

#include <yaml-cpp/yaml.h>

#include <CLI/CLI.hpp>
#include <optional>
#include <span>
#include <string>

#include "base/file.h"

// What job files and schemas share. Both are YAML whose keys are a command's flags.
namespace millrace {

/// The one document in a file of at most `largest` bytes, which must be a map. Messages call it a
/// `thing`, and show `example` as one of its lines.
YAML::Node load_yaml_map(const Path& path, std::uint64_t largest, std::string_view thing,
                         std::string_view example);

/// In lower case, and without hyphens, underscores and spaces.
std::string letters_of(std::string_view key);

/// The one of `names` that `given` is likeliest to be a slip for, if any is near.
std::optional<std::string> nearest_name(std::string_view given, std::span<const std::string> names);

/// Gives the flag a value, as a command line would.
void set_option(CLI::Option& option, const std::string& key, const std::string& word);

}  // namespace millrace
