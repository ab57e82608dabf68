#include "importers/sources/folder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "importers/tables/column_names.h"

namespace millrace::importers {
namespace {

enum class Role : std::uint8_t {
  kEdges,
  kNodeIds,
  kLabels,
  kFeatures,
  kTrain,
  kValid,
  kTest,
  kUnknown,
  kUnused
};

Role role_of(const Path& entry) {
  const std::string file = entry.filename();
  const std::string name = simplified(file);
  const std::string stem = simplified(file.substr(0, file.find('.')));
  const auto has = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(
        words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
  };
  if (has({"edgefeat", "edgeattr", "edgeweight", "edgelabel"})) return Role::kUnused;
  for (const std::string_view ending : {".json", ".py", ".ipynb", ".pdf", ".png", ".zip", ".sh"}) {
    if (file.ends_with(ending)) return Role::kUnused;
  }
  if (has({"edge", "cites", "links", "mtx"}) || stem.starts_with("adj") || file.starts_with("out."))
    return Role::kEdges;
  if (name_means(stem, Meaning::kTrain)) return Role::kTrain;
  if (name_means(stem, Meaning::kValid)) return Role::kValid;
  if (name_means(stem, Meaning::kTest)) return Role::kTest;
  if (stem == "nodeids") return Role::kNodeIds;
  if (has({"label", "target", "class"}) || stem == "y") return Role::kLabels;
  if (has({"feat", "content", "node", "vertices", "attr", "embedding"}) || stem == "x")
    return Role::kFeatures;
  return Role::kUnknown;
}

/// As "nodes_with_labels.csv" is, and "node_labels.csv" is not.
bool is_named_for_more_than_labels(const Path& file) {
  return std::ranges::any_of(words_of(file.filename().native()), [](const std::string& word) {
    return word == "with" || word == "and" || word == "labeled" || word == "labelled" ||
           word.starts_with("feat") || word.starts_with("attr");
  });
}

void take_labels_as_features_too(const Path& file, Inputs& inputs) {
  if (inputs.labels && !is_numpy(*inputs.labels) && is_named_for_more_than_labels(file))
    inputs.features.push_back(*inputs.labels);
}

/// What is left of a part's name without its number or hash.
std::string pattern_of(const Path& entry) {
  std::string name = entry.filename();
  if (const std::size_t value = name.find('='); value != std::string::npos) name.resize(value);
  std::erase_if(name, [](unsigned char c) { return std::isxdigit(c) != 0 || c == '-'; });
  return name;
}

bool are_parts(const std::vector<Path>& entries) {
  return std::ranges::all_of(
      entries, [&](const Path& entry) { return pattern_of(entry) == pattern_of(entries[0]); });
}

std::string list_names(const std::vector<Path>& entries) {
  constexpr std::size_t kMostListed = 8;
  std::vector<std::string> names;
  for (const Path& entry : std::span(entries).first(std::min(entries.size(), kMostListed)))
    names.push_back(excerpt(entry.filename().native()));
  if (entries.size() > kMostListed) names.emplace_back("and more");
  return fmt::to_string(fmt::join(names, ", "));
}

/// A matrix that comes with an edge list of the same name is the fuller form: it has the number of
/// nodes and the direction.
void prefer_matrix(std::vector<Path>& edges, std::vector<Path>& unknown) {
  if (edges.empty()) edges.swap(unknown);
  const auto matrix = std::ranges::find(edges, ".mtx", &Path::extension);
  if (matrix == edges.end()) return;
  const std::string stem = matrix->stem();
  std::erase_if(edges, [&](const Path& other) {
    const bool twin = other.stem() == stem && other.extension() != ".mtx";
    if (twin) unknown.push_back(other);
    return twin;
  });
}

}  // namespace

Inputs flagged_inputs(const ImportOptions& options) {
  const auto open = [](const std::string& given) {
    return given.empty() ? std::nullopt : std::optional(open_input(given));
  };
  Inputs inputs{{}, {}, open(options.labels), false, open(options.node_ids), {}};
  std::ranges::transform(options.features, std::back_inserter(inputs.features), open_input);
  std::ranges::transform(options.split_files, inputs.splits.begin(), open);
  return inputs;
}

void add_folder(const Path& folder, Inputs& inputs, Report& report) {
  const bool labels_were_given = inputs.labels.has_value();
  const bool features_were_given = !inputs.features.empty();
  std::optional<Input> features;
  if (!inputs.features.empty()) features = inputs.features.front();
  const std::array<std::pair<std::optional<Input>*, std::string_view>, 7> slots{
      {{&inputs.edges, "SOURCE"},
       {&inputs.node_ids, "--node-ids"},
       {&inputs.labels, "--labels"},
       {&features, "--features"},
       {inputs.splits.data(), "--train"},
       {&inputs.splits[1], "--valid"},
       {&inputs.splits[2], "--test"}}};
  std::vector<Path> entries = data_entries(folder);
  const auto pass_over = [&](const Input& input) {
    const Path flagged = full_path(input.name);
    std::erase_if(entries, [&](const Path& entry) { return full_path(entry) == flagged; });
  };
  std::ranges::for_each(inputs.features, pass_over);
  for (const auto& [input, flag] : slots) {
    if (*input) pass_over(**input);
  }
  std::map<Role, std::vector<Path>> found;
  for (const Path& entry : entries) found[role_of(entry)].push_back(entry);
  if (entries.size() == 1 || found[Role::kUnknown].size() == entries.size())
    found = {{Role::kEdges, entries}};
  prefer_matrix(found[Role::kEdges], found[Role::kUnknown]);
  if (found[Role::kEdges].empty()) {
    fail(Kind::kInvalid, "{} {}. Give the file of edges as SOURCE.", folder.native(),
         entries.empty() ? "holds no data"
                         : "holds " + list_names(entries) + ", and none is named for edges");
  }

  std::vector<Path> unused = found[Role::kUnknown];
  std::ranges::copy(found[Role::kUnused], std::back_inserter(unused));
  for (std::size_t role = 0; role < slots.size(); ++role) {
    const std::vector<Path>& files = found[static_cast<Role>(role)];
    const auto& [input, flag] = slots.at(role);
    if (*input) std::ranges::copy(files, std::back_inserter(unused));
    if (*input || files.empty()) continue;
    if (!are_parts(files)) {
      fail(Kind::kInvalid,
           "{} holds {}, which are not named like parts of one table. Give the one to use as {}.",
           folder.native(), list_names(files), flag);
    }
    *input = gather_input(files.size() == 1 ? files[0] : folder, files);
  }
  if (features && !features_were_given) inputs.features.push_back(*features);
  inputs.labels_were_found = inputs.labels && !labels_were_given && !features_were_given;
  if (inputs.labels_were_found) take_labels_as_features_too(found[Role::kLabels].front(), inputs);
  if (!unused.empty()) report.note("not used", "{} in {}", list_names(unused), folder.native());
}

}  // namespace millrace::importers
