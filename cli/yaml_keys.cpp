#include "cli/yaml_keys.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <yaml-cpp/emitfromevents.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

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

}  // namespace

YAML::Node load_yaml_map(const Path& path, std::uint64_t largest, std::string_view thing,
                         std::string_view example) {
  std::vector<YAML::Node> documents;
  try {
    const std::string text = without_surrogates(InputFile(path).read_text(largest));
    check_documents_end(path, text);
    documents = YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    fail(Kind::kInvalid, "{}, line {}: this is not YAML or JSON: {}.", path.native(),
         error.mark.line + 1, error.msg);
  }
  std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
  if (documents.size() > 1)
    fail(Kind::kInvalid, "{} holds {} documents. Give each {} a file of its own.", path.native(),
         documents.size(), thing);
  if (documents.empty() || !documents[0].IsMap())
    fail(Kind::kInvalid,
         "{} must hold keys with their values, as in \"{}\", with a space after the colon.",
         path.native(), example);
  return documents[0];
}

std::string letters_of(std::string_view key) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"-", ""}, {"_", ""}, {" ", ""}});
}

std::optional<std::string> nearest_name(std::string_view given,
                                        std::span<const std::string> names) {
  const std::string letters = letters_of(given);
  const auto distance = [&](const std::string& name) {
    return edit_distance(letters, letters_of(name));
  };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  if (nearest == names.end() || distance(*nearest) > std::max<std::size_t>(2, letters.size() / 3))
    return std::nullopt;
  return *nearest;
}

void set_option(CLI::Option& option, const std::string& key, const std::string& word) {
  try {
    option.add_result(word);
    option.run_callback();
  } catch (const CLI::ParseError&) {
    const std::string type = option.get_type_name();
    const std::map<std::string, std::string> kinds{
        {"N", "a whole number in its range"},
        {"X", "a number, as in 0.5"},
        {"X,X,X", "three numbers, as in [0.6, 0.2, 0.2]"},
        {"SIZE", "a size, as in 64M"}};
    fail(Kind::kInvalid, "{} is {}, and must be {}.", key, excerpt(word),
         kinds.contains(type) ? kinds.at(type) : "true or false");
  }
}

}  // namespace millrace
