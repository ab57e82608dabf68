#include "cli/job_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/yaml_keys.h"
#include "job/options.h"

namespace millrace {
namespace {

constexpr std::uint64_t kLargestJobFile = 64 * kKiB;

class Keys {
 public:
  explicit Keys(std::span<CLI::Option* const> options) {
    for (CLI::Option* const option : options) {
      for (const std::string& name : option->get_lnames())
        keys_[letters_of(name)] = {absl::StrReplaceAll(name, {{"-", "_"}}), option};
    }
    // JobSpec's names, where a flag has another.
    for (const Option& row : millrace::options()) {
      if (const auto flag = keys_.find(letters_of(row.flag())); flag != keys_.end())
        keys_.emplace(letters_of(row.key), Key{std::string(row.key), flag->second.option});
    }
  }

  CLI::Option& find(const std::string& key) const {
    const std::string letters = letters_of(key);
    if (const auto found = keys_.find(letters); found != keys_.end()) return *found->second.option;
    std::vector<std::string> names;
    names.reserve(keys_.size());
    for (const auto& [unused, known] : keys_) names.push_back(known.name);
    const std::optional<std::string> nearest = nearest_name(key, names);
    fail(Kind::kInvalid, "there is no key {}. {}", excerpt(key),
         nearest ? fmt::format("Did you mean {}?", *nearest)
                 : "The keys are the job's flags in `millrace submit --help`, as in batch_size.");
  }

 private:
  struct Key {
    std::string name;
    CLI::Option* option = nullptr;
  };

  std::map<std::string, Key> keys_;  ///< By their letters.
};

/// The value as a command line would have it.
std::string word_for(const std::string& key, const YAML::Node& value, const CLI::Option& option) {
  const bool takes_list = option.check_lname("fanout") || option.get_type_name().ends_with(",...");
  std::vector<std::string> parts;
  if (value.IsScalar()) parts.push_back(value.Scalar());
  if (value.IsSequence() && takes_list) {
    for (const YAML::Node& item : value) parts.push_back(item.IsScalar() ? item.Scalar() : "");
  }
  if (parts.empty() || std::ranges::count(parts, "") > 0)
    fail(Kind::kInvalid, "{} needs {}.", key,
         takes_list ? "a list of values, as in [1, 2]" : "one value that is not empty");
  // The API's DEVICE_CPU is the flag's cpu.
  const std::string enum_prefix =
      absl::StrReplaceAll(absl::AsciiStrToUpper(option.get_lnames()[0]), {{"-", "_"}}) + "_";
  if (option.get_type_name().find('|') != std::string::npos && parts[0].starts_with(enum_prefix))
    parts[0].erase(0, enum_prefix.size());
  return fmt::to_string(fmt::join(parts, ","));
}

}  // namespace

bool is_job_file(const Path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().native());
  std::error_code unknown;
  return (extension == ".yaml" || extension == ".yml" || extension == ".json") &&
         !std::filesystem::is_directory(path, unknown);
}

void apply_job_file(const Path& path, std::span<CLI::Option* const> options) {
  const Keys keys(options);
  std::map<const CLI::Option*, int> lines;
  for (const auto& entry : load_yaml_map(path, kLargestJobFile, "job", "dataset: cora")) {
    const int line = entry.first.Mark().line + 1;
    try {
      const std::string key = entry.first.IsScalar() ? entry.first.Scalar() : "";
      CLI::Option& option = keys.find(key);
      if (const auto [first, fresh] = lines.emplace(&option, line); !fresh)
        fail(Kind::kInvalid, "{} is set on line {} too. Keep one.", key, first->second);
      if (option.count() == 0 && !entry.second.IsNull())
        set_option(option, key, word_for(key, entry.second, option));
    } catch (const Error& error) {
      fail(error.kind(), "{}, line {}: {}", path.native(), line, error.what());
    }
  }
}

}  // namespace millrace
