#include "cli/job_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>
#include <yaml-cpp/emitfromevents.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "job/options.h"

namespace millrace {
namespace {

constexpr std::uint64_t kLargestJobFile = 64 * kKiB;

std::string letters_of(std::string_view key) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"-", ""}, {"_", ""}, {" ", ""}});
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> costs(b.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t j = 1; j < costs.size(); ++j) {
      const std::size_t replace = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(costs[j], std::min({costs[j] + 1, costs[j - 1] + 1, replace}));
    }
  }
  return costs.back();
}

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
    const auto distance = [&](const auto& known) { return edit_distance(letters, known.first); };
    const auto nearest = std::ranges::min_element(keys_, {}, distance);
    const bool near = distance(*nearest) <= std::max<std::size_t>(2, letters.size() / 3);
    fail(Kind::kInvalid, "there is no key {}. {}", excerpt(key),
         near ? fmt::format("Did you mean {}?", nearest->second.name)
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

void set_option(CLI::Option& option, const std::string& key, const std::string& word) {
  try {
    option.add_result(word);
    option.run_callback();
  } catch (const CLI::ParseError&) {
    const std::string type = option.get_type_name();
    const std::map<std::string, std::string> kinds{{"N", "a whole number in its range"},
                                                   {"X", "a number, as in 0.5"},
                                                   {"SIZE", "a size, as in 64M"}};
    fail(Kind::kInvalid, "{} is {}, and must be {}.", key, excerpt(word),
         kinds.contains(type) ? kinds.at(type) : "true or false");
  }
}

/// yaml-cpp never gets past a stray comma or bracket, and finds empty documents there for ever.
void check_documents_end(const Path& path, const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  for (std::size_t documents = 0; documents <= text.size(); ++documents) {
    YAML::Emitter unused;
    YAML::EmitFromEvents events(unused);
    if (!parser.HandleNextDocument(events)) return;
  }
  fail(Kind::kInvalid,
       "{} is not YAML or JSON: it has a comma or a bracket outside any list or map. Remove that.",
       path.native());
}

/// JSON spells a character past U+FFFF as two escapes, which YAML does not know.
std::string without_surrogates(const std::string& text) {
  if (!absl::StrContainsIgnoreCase(text, "\\ud") || !nlohmann::json::accept(text)) return text;
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    constexpr std::size_t kPair = 12;
    const std::string pair = '"' + text.substr(i, kPair) + '"';
    if (absl::StartsWithIgnoreCase(pair, "\"\\ud") && pair[4] >= '8' &&
        nlohmann::json::accept(pair)) {
      plain += nlohmann::json::parse(pair).get<std::string>();
      i += kPair - 1;
    } else {
      plain += text[i];
      if (text[i] == '\\') plain += text[++i];
    }
  }
  return plain;
}

YAML::Node load_job_file(const Path& path) {
  std::vector<YAML::Node> documents;
  try {
    const std::string text = without_surrogates(InputFile(path).read_text(kLargestJobFile));
    check_documents_end(path, text);
    documents = YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    fail(Kind::kInvalid, "{}, line {}: this is not YAML or JSON: {}.", path.native(),
         error.mark.line + 1, error.msg);
  }
  std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
  if (documents.size() > 1)
    fail(Kind::kInvalid, "{} holds {} documents. Give each job a file of its own.", path.native(),
         documents.size());
  if (documents.empty() || !documents[0].IsMap())
    fail(Kind::kInvalid,
         "{} must hold keys with their values, as in \"dataset: cora\", with a space after the "
         "colon.",
         path.native());
  return documents[0];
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
  for (const auto& entry : load_job_file(path)) {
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
