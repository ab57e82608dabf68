#include "cli/import_schema.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/import_flags.h"
#include "cli/yaml_keys.h"
#include "engine/graph/schema.h"

namespace millrace {
namespace {

using importers::ImportOptions;
using importers::SchemaEntries;
using importers::SchemaEntry;

constexpr std::uint64_t kLargestSchema = 256 * kKiB;
constexpr std::uint64_t kMostValueBytes = kMiB;  ///< With each alias counted wherever it is used.

constexpr std::array kForecastKeys{"from", "by", "within", "every", "at", "active"};

/// The flags that may stand beside a schema.
constexpr std::array<std::string_view, 6> kWholeFlags{"accept",       "seed",      "feature-dtype",
                                                      "memory-limit", "overwrite", "json"};

/// One of a schema's three maps.
struct Section {
  std::string_view name;
  std::vector<SchemaEntry> SchemaEntries::* entries;
  std::size_t most;
  std::vector<std::string_view> groups;  ///< Of the flags that are its entries' keys.
  std::vector<std::string> own_keys;     ///< Other flags, and the keys that are no flags.
};

const std::array<Section, 3> kSections{{
    {"nodes",
     &SchemaEntries::nodes,
     kMaxNodeTypes,
     {kIdFlags, kTimeFlags, kFeatureFlags, kLabelFlags, kSplitFlags, kTextFlags},
     {"file", "references", "reverse", "accept", "time_from", "label"}},
    {"edges",
     &SchemaEntries::edges,
     kMaxRelations,
     {kEdgeFlags, kTimeFlags, kFeatureFlags, kLabelFlags, kSplitFlags, kTextFlags},
     {"file", "source", "target", "reverse", "accept", "id_column", "id_type", "time_from",
      "label"}},
    {"targets",
     &SchemaEntries::targets,
     kMaxTargets,
     {kTimeFlags, kLabelFlags, kSplitFlags, kTextFlags},
     {"file", "for", "accept", "id_column", "date_order", "label", "from", "by", "within", "every",
      "at", "active"}},
}};

std::string key_of(std::string_view flag) {
  return absl::StrReplaceAll(flag, {{"-", "_"}});
}

std::string advice_among(const std::string& given, const std::vector<std::string>& names,
                         std::string_view otherwise) {
  const std::optional<std::string> nearest = nearest_name(given, names);
  return nearest ? fmt::format("Did you mean {}?", *nearest) : std::string(otherwise);
}

std::vector<std::string> names_of(const std::vector<SchemaEntry>& entries) {
  std::vector<std::string> names(entries.size());
  std::ranges::transform(entries, names.begin(), &SchemaEntry::name);
  return names;
}

class SchemaReader {
 public:
  explicit SchemaReader(const ImportOptions& given) : given_(&given), path_(given.source) {}

  SchemaEntries read() {
    const YAML::Node top = load_yaml_map(path_, kLargestSchema, "schema", "nodes: {users: {}}");
    std::map<std::string, YAML::Node> maps;
    for_each_key(top, [&](const std::string& key, const YAML::Node& value) {
      if (std::ranges::count(kSections, key, &Section::name) == 0) {
        fail(Kind::kInvalid, "there is no key {}. {}", excerpt(key),
             advice_among(key, {"nodes", "edges", "targets"},
                          "A schema has nodes, edges and targets."));
      }
      if (!value.IsMap() && !value.IsNull())
        fail(Kind::kInvalid, "{0} must name each entry, as in \"{0}: {{NAME: {{...}}}}\".", key);
      maps[key] = value;
    });
    // An entry may name a type that comes after it.
    for_each_key(maps["nodes"], [&](const std::string& name, const YAML::Node& /*keys*/) {
      types_.push_back(name);
    });
    for (const Section& section : kSections) read_section(section, maps[std::string(section.name)]);
    const auto refers = [](const SchemaEntry& type) { return !type.references.empty(); };
    if (entries_.edges.empty() && std::ranges::none_of(entries_.nodes, refers)) {
      fail(Kind::kInvalid, "{} has no edges and no references, and a graph needs one or the other.",
           path_.native());
    }
    return std::move(entries_);
  }

 private:
  /// A refusal that has been given its line.
  struct PlacedError : Error {
    using Error::Error;
  };

  /// Refuses a key that is there twice, and puts the key's line before any refusal.
  void for_each_key(const YAML::Node& map,
                    const std::function<void(const std::string&, const YAML::Node&)>& visit) {
    std::map<std::string, int> lines;
    for (const auto& pair : map) {
      const int line = pair.first.Mark().line + 1;
      const std::string place = place_ = fmt::format("{}, line {}", path_.native(), line);
      try {
        const std::string key = word("a key", pair.first);
        if (key.size() > kLongestName)
          fail(Kind::kInvalid, "{} is longer than {} bytes.", excerpt(key), kLongestName);
        if (const auto [first, fresh] = lines.emplace(key, line); !fresh)
          fail(Kind::kInvalid, "{} is on line {} too. Keep one.", excerpt(key), first->second);
        visit(key, pair.second);
      } catch (const PlacedError&) {
        throw;
      } catch (const Error& error) {
        throw PlacedError(error.kind(), fmt::format("{}: {}", place, error.what()));
      }
    }
  }

  std::string word(std::string_view key, const YAML::Node& value) {
    if (value.IsNull())
      fail(Kind::kInvalid, "{} has no value. If null is meant as a word, put it in quotes.", key);
    if (!value.IsScalar() || value.Scalar().empty() ||
        value.Scalar().find('\0') != std::string::npos)
      fail(Kind::kInvalid, "{} needs one value that is not empty.", key);
    value_bytes_ += value.Scalar().size() + 1;
    if (value_bytes_ > kMostValueBytes) {
      fail(Kind::kInvalid, "with its aliases written out, the schema passes the limit of {}.",
           human_bytes(kMostValueBytes));
    }
    return value.Scalar();
  }

  bool truth(const std::string& key, const YAML::Node& value) {
    const std::string given = word(key, value);
    bool result = false;
    if (YAML::convert<bool>::decode(value, result)) return result;
    fail(Kind::kInvalid, "{} is {}, and must be true or false.", key, excerpt(given));
  }

  std::string type_named(const std::string& key, const YAML::Node& value) {
    std::string name = word(key, value);
    if (std::ranges::count(types_, name) > 0) return name;
    fail(Kind::kInvalid, "there is no node type {}. {}", excerpt(name),
         advice_among(name, types_,
                      fmt::format("Add it under nodes, as \"{}: {{}}\" if it has no file.", name)));
  }

  std::string from_folder(const std::string& file) const { return path_.parent_path() / file; }

  void read_section(const Section& section, const YAML::Node& map) {
    std::vector<SchemaEntry>& entries = entries_.*section.entries;
    for_each_key(map, [&](const std::string& name, const YAML::Node& keys) {
      if (entries.size() == section.most)
        fail(Kind::kInvalid, "{} has more than {} entries, the limit.", section.name, section.most);
      if (!keys.IsMap() && !keys.IsNull()) {
        fail(Kind::kInvalid, "{0} must hold keys, as in \"{0}: {{file: {0}.csv}}\".", name);
      }
      entries.push_back(read_entry(section, name, keys));
    });
  }

  SchemaEntry read_entry(const Section& section, const std::string& name, const YAML::Node& keys) {
    SchemaEntry entry{name, place_};
    ImportRequest request;
    ImportOptions& options = request.options;
    options.accepted = given_->accepted;
    options.seed = given_->seed;
    options.feature_type = given_->feature_type;
    options.memory_limit = given_->memory_limit;
    CLI::App flags;
    flags.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    add_import_flags(flags, request);
    for_each_key(keys, [&](const std::string& given, const YAML::Node& value) {
      const std::string key = key_of(given);
      check_key(section, flags, key);
      if (key == "file") {
        options.source = from_folder(word(key, value));
      } else if (key == "source" || key == "src_type") {
        options.src_type = type_named(key, value);
      } else if (key == "target" || key == "dst_type") {
        options.dst_type = type_named(key, value);
      } else if (key == "undirected" || key == "directed") {
        options.undirected = truth(key, value) == (key == "undirected");
      } else if (key == "reverse") {
        entry.reverse = truth(key, value);
      } else if (key == "for") {
        entry.owner = owner_named(word(key, value));
      } else if (key == "references") {
        entry.references = read_references(value);
      } else if (key == "time_from") {
        options.time.from = word(key, value);
      } else if (std::ranges::count(kForecastKeys, key) > 0) {
        read_forecast_key(key, value, entry.forecast);
      } else {
        CLI::Option& option = flag_for(section, flags, key == "label" ? "label_expression" : key);
        set(option, key, value);
        if (option.get_group() == kLabelFlags || option.get_group() == kSplitFlags)
          note_label_key(entry, section, key);
      }
    });
    options.node_text.comments = options.edge_text.comments;
    options.node_text.decimal_mark = options.edge_text.decimal_mark;
    std::vector known{name,
                      entry.owner,
                      options.src_type,
                      options.dst_type,
                      options.id_column,
                      options.src_column,
                      options.dst_column,
                      options.label_column};
    std::ranges::copy(options.time.columns, std::back_inserter(known));
    for (const importers::Reference& reference : entry.references)
      known.push_back(reference.column);
    std::erase_if(known, [](const std::string& each) { return each == "none" || each == "last"; });
    options.node_text.known_names = options.edge_text.known_names = known;
    entry.options = options;
    check_entry(section, entry);
    return entry;
  }

  std::vector<std::string> words_of(const std::string& key, const YAML::Node& value) {
    if (!value.IsSequence() || value.size() == 0) return {word(key, value)};
    std::vector<std::string> words;
    for (const YAML::Node& item : value) words.push_back(word(key, item));
    return words;
  }

  void read_forecast_key(const std::string& key, const YAML::Node& value,
                         importers::Forecast& forecast) {
    if (key == "from") forecast.from = owner_named(word(key, value));
    if (key == "by") forecast.by = words_of(key, value);
    if (key == "within") forecast.within = word(key, value);
    if (key == "every") forecast.every = word(key, value);
    if (key == "active") forecast.active = word(key, value);
    if (key == "at" && value.IsScalar()) forecast.at_file = from_folder(word(key, value));
    if (key == "at" && !value.IsScalar()) forecast.at = words_of(key, value);
  }

  static void check_forecast(const SchemaEntry& entry) {
    const auto& [from, by, within, every, active, at, at_file] = entry.forecast;
    const bool has_times = !at.empty() || !at_file.empty();
    if (from.empty() && by.empty() && within.empty() && every.empty() && active.empty() &&
        !has_times)
      return;
    if (from.empty() || within.empty() || entry.options.label_expression.empty()) {
      fail(Kind::kInvalid,
           "{} is made from events, so it needs from, label and within, as in {{from: orders, "
           "label: \"count(*) = 0\", within: 30d}}.",
           entry.name);
    }
    if (has_times && !every.empty())
      fail(Kind::kInvalid, "{} has both at and every. Keep one.", entry.name);
  }

  void note_label_key(SchemaEntry& entry, const Section& section, const std::string& key) {
    entry.has_label_keys = true;
    if (section.name != "targets" && key != "split_column" && key != "label_column" &&
        key != "label")
      label_keys_[entry.name] = key;
  }

  static std::vector<std::string> keys_of(const Section& section, const CLI::App& flags) {
    std::vector<std::string> keys = section.own_keys;
    for (const CLI::Option* const option : flags.get_options()) {
      if (std::ranges::count(section.groups, option->get_group()) > 0)
        keys.push_back(key_of(option->get_lnames().front()));
    }
    return keys;
  }

  static void check_key(const Section& section, const CLI::App& flags, const std::string& key) {
    const std::vector keys = keys_of(section, flags);
    if (std::ranges::count(keys, key) > 0) return;
    for (const Section& other : kSections) {
      if (std::ranges::count(keys_of(other, flags), key) > 0)
        fail(Kind::kInvalid, "{} is a key of {}, and not of {}.", key, other.name, section.name);
    }
    if (std::ranges::count(kWholeFlags, key, key_of) > 0)
      fail(Kind::kInvalid, "{} is for the whole import, so it goes on the command line.", key);
    fail(Kind::kInvalid, "there is no key {}. {}", excerpt(key),
         advice_among(
             key, keys,
             "The keys are the flags in `millrace dataset import --help`, as in id_column."));
  }

  /// `header` and its like are about the entry's own file, which for most is a file of nodes.
  static CLI::Option& flag_for(const Section& section, CLI::App& flags, const std::string& key) {
    const std::string flag = absl::StrReplaceAll(key, {{"_", "-"}});
    const bool of_nodes =
        section.name != "edges" && flags.get_option_no_throw("--node-" + flag) != nullptr;
    return *flags.get_option((of_nodes ? "--node-" : "--") + flag);
  }

  void set(CLI::Option& option, const std::string& key, const YAML::Node& value) {
    const std::string type = option.get_type_name();
    const bool is_list = type.find(',') != std::string::npos || key == "label_column";
    std::vector<std::string> words;
    if (value.IsSequence() && (is_list || key == "features")) {
      for (const YAML::Node& item : value) words.push_back(word(key, item));
      if (type.ends_with(",...") && !words.empty()) {
        words = {absl::StrJoin(words, std::string(1, kItemEnd)) + kItemEnd};
      } else if (is_list && !words.empty()) {
        words = {absl::StrJoin(words, ",")};
      } else if (key == "edge_features" || key == "unlabelled") {
        words = {"none"};
      }
    } else if (type.empty() || type == "yes|no") {
      words.emplace_back(truth(key, value) ? "yes" : "no");
    } else {
      words.push_back(word(key, value));
    }

    for (const std::string& each : words) {
      option.clear();
      set_option(option, key, type == "FILE" || type == "DIR" ? from_folder(each) : each);
    }
    for (const CLI::Option* const other : option.get_excludes()) {
      if (other->count() > 0)
        fail(Kind::kInvalid, "{} excludes {}. Keep one.", key, key_of(other->get_lnames().front()));
    }
  }

  std::vector<importers::Reference> read_references(const YAML::Node& map) {
    if (!map.IsMap())
      fail(Kind::kInvalid, "references must give each column its type, as in {{user_id: users}}.");
    std::vector<importers::Reference> references;
    for_each_key(map, [&](const std::string& column, const YAML::Node& type) {
      if (++references_ > kMaxRelations)
        fail(Kind::kInvalid, "there are more than {} references, the limit.", kMaxRelations);
      references.push_back({column, type_named(column, type)});
    });
    return references;
  }

  std::string owner_named(const std::string& name) const {
    std::vector names = names_of(entries_.edges);
    std::ranges::copy(types_, std::back_inserter(names));
    if (std::ranges::count(names, name) == 0) {
      fail(Kind::kInvalid, "there is no entry {} under nodes or edges. {}", excerpt(name),
           advice_among(name, names, fmt::format("There are {}.", fmt::join(names, ", "))));
    }
    return name;
  }

  void check_entry(const Section& section, const SchemaEntry& entry) const {
    const ImportOptions& options = entry.options;
    if (section.name == "edges") check_relation(entry);
    if (section.name != "targets") return;
    if (entry.owner.empty())
      fail(Kind::kInvalid, "{} needs \"for\": the node type or relation that it labels.",
           entry.name);
    if (!options.source.empty() && !options.labels.empty())
      fail(Kind::kInvalid, "{} has both file and labels. Keep one.", entry.name);
    check_forecast(entry);
    const auto idle = label_keys_.find(entry.owner);
    for (const auto* const owners : {&entries_.nodes, &entries_.edges}) {
      const auto owner = std::ranges::find(*owners, entry.owner, &SchemaEntry::name);
      if (idle == label_keys_.end() || owner == owners->end() ||
          !owner->options.label_column.empty() || !owner->options.labels.empty() ||
          !owner->options.label_expression.empty())
        continue;
      fail(Kind::kInvalid, "{} has the key {}, which its targets do not inherit. Move it to {}.",
           entry.owner, idle->second, entry.name);
    }
  }

  void check_relation(const SchemaEntry& entry) const {
    const ImportOptions& options = entry.options;
    if (options.source.empty() || options.src_type.empty() || options.dst_type.empty()) {
      fail(Kind::kInvalid,
           "{} needs file, source and target, as in {{file: ratings.csv, source: users, target: "
           "movies}}.",
           entry.name);
    }
    if (std::ranges::count(types_, entry.name) > 0)
      fail(Kind::kInvalid, "{} is the name of a node type too. Rename one.", excerpt(entry.name));
    if (options.undirected != true) return;
    if (options.has_two_types()) {
      fail(Kind::kInvalid,
           "{} joins two types, so it cannot be undirected. Remove that key: its reverse is added "
           "anyway.",
           entry.name);
    }
    if (!entry.reverse)
      fail(Kind::kInvalid, "{} is undirected, and so its own reverse. Remove one key.", entry.name);
  }

  const ImportOptions* given_;
  Path path_;
  std::string place_;  ///< Of the latest key.
  std::vector<std::string> types_;
  /// For each node type and relation, a key that means nothing without a target of its own.
  std::map<std::string, std::string> label_keys_;
  SchemaEntries entries_;
  std::size_t references_ = 0;
  std::uint64_t value_bytes_ = 0;
};

/// Whether the words after a flag in a message start with a value for it.
bool starts_with_value(std::string_view text, const CLI::Option& option) {
  if (text.size() < 2 || (text[0] != ' ' && text[0] != '=')) return false;
  const std::string_view next = text.substr(1, text.find_first_of(" ,.)", 1) - 1);
  if (text[0] == '=' || next.empty()) return text[0] == '=';
  return next == "none" || (!absl::ascii_isalpha(next[0]) && next[0] != '(') ||
         std::ranges::count(CLI::detail::split(option.get_type_name(), '|'), next) > 0;
}

}  // namespace

bool is_schema_file(const Path& source) {
  const std::string extension = absl::AsciiStrToLower(source.extension().native());
  return extension == ".yaml" || extension == ".yml";
}

SchemaEntries read_schema(const CLI::App& command, const ImportOptions& given) {
  for (const CLI::Option* const option : command.get_options()) {
    if (option->count() == 0 || option->get_lnames().empty()) continue;
    const std::string& flag = option->get_lnames().front();
    if (std::ranges::count(kWholeFlags, flag) > 0) continue;
    fail(Kind::kInvalid, "--{} is about one entry of the schema. Write it there, as the key {}.",
         flag, key_of(flag));
  }
  return SchemaReader(given).read();
}

std::string in_keys(const CLI::App& command, const std::string& message) {
  static const std::map<std::string, std::string> kSpellings{{"undirected", "undirected: true"},
                                                             {"directed", "undirected: false"},
                                                             {"label-expression", "label"},
                                                             {"src-type", "source"},
                                                             {"dst-type", "target"},
                                                             {"node-header", "header"},
                                                             {"node-separator", "separator"},
                                                             {"node-skip-lines", "skip_lines"}};
  std::string text;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = message.find("--", at)) != std::string::npos;) {
    const std::size_t start = at;
    at = std::min(message.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", at), message.size());
    const std::string flag = message.substr(start + 2, at - start - 2);
    const CLI::Option* const option = command.get_option_no_throw("--" + flag);
    const bool starts_word =
        start == 0 || std::string_view(" (\n").find(message[start - 1]) != std::string_view::npos;
    if (!option || !starts_word || std::ranges::count(kWholeFlags, flag) > 0) continue;
    text += message.substr(done, start - done);
    if (text.ends_with("Pass ")) text.replace(text.size() - 5, 4, "Set");
    if (text.ends_with("pass ")) text.replace(text.size() - 5, 4, "set");
    if (text.ends_with('(')) text += "the key ";
    const auto spelling = kSpellings.find(flag);
    text += spelling == kSpellings.end() ? key_of(flag) : spelling->second;
    if (starts_with_value(std::string_view(message).substr(at), *option)) {
      text += ": ";
      ++at;
    }
    done = at;
  }
  return text + message.substr(done);
}

}  // namespace millrace
