#include "engine/dataset/manifest.h"

#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kFormat = "millrace-dataset";
constexpr int kFormatVersion = 1;

}  // namespace

std::optional<std::string> read_manifest(const Path& folder, const Path& root) {
  const Path path = folder / "manifest.json";
  if (!entry_exists(path)) return std::nullopt;
  std::string text = InputFile(path, root).read_text(64 * kMiB);
  // Other tools leave files of this name too.
  if (text.find(kFormat) == std::string::npos) return std::nullopt;

  const auto refuse_deep_nesting = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > 32) fail(Kind::kInvalid, "{} is nested more than 32 deep.", path.native());
    return true;
  };
  const Json manifest = Json::parse(text, refuse_deep_nesting, /*allow_exceptions=*/false);
  if (!manifest.is_object() || !manifest.value("format_version", Json()).is_number_integer() ||
      !manifest.value("requires", Json()).is_array()) {
    fail(Kind::kInvalid,
         "{} is damaged: it should be a JSON object with a \"format_version\" number and a "
         "\"requires\" list. Copy the dataset again.",
         path.native());
  }
  if (manifest["format_version"] > kFormatVersion) {
    fail(Kind::kInvalid, "{} has format version {}, and this release reads {}. Upgrade Millrace.",
         path.native(), manifest["format_version"].dump(), kFormatVersion);
  }
  for (const Json& required : manifest["requires"]) {
    if (required == "targets") continue;
    fail(Kind::kInvalid, "{} requires {}, which this release cannot read. Upgrade Millrace.",
         path.native(),
         excerpt(required.is_string() ? required.get<std::string>() : required.dump()));
  }
  return text;
}

DatasetTerms read_terms(const Path& folder, const Path& root) {
  const Json manifest = Json::parse(read_manifest(folder, root).value_or(plain_manifest()));
  DatasetTerms terms{.class_names = manifest.value("class_names", Json::array()).dump(),
                     .features = manifest.value("features", Json::array()).dump()};
  if (const Json undirected = manifest.value("undirected", Json()); undirected.is_boolean())
    terms.undirected = undirected.dump();
  const Json task = manifest.value("task", Json());
  if (task == name_of(Task::kMultilabel)) terms.task = Task::kMultilabel;
  if (task == name_of(Task::kRegression)) terms.task = Task::kRegression;
  if (terms.task == Task::kClassification && !manifest["requires"].empty()) {
    fail(Kind::kInvalid,
         R"({} requires "targets", so its "task" must be "multilabel" or "regression".)",
         (folder / "manifest.json").native());
  }
  return terms;
}

std::string plain_manifest() {
  const Json manifest{
      {"format", kFormat}, {"format_version", kFormatVersion}, {"requires", Json::array()}};
  return manifest.dump(2) + "\n";
}

}  // namespace millrace
