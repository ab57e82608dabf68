#include "cli/dataset_text.h"

#include "base/error.h"
#include "base/text.h"
#include "services/common/job_text.h"

namespace millrace {
namespace {

using Json = nlohmann::ordered_json;

std::vector<const InputFile*> files_of(const Dataset& dataset) {
  std::vector files{&dataset.offsets, &dataset.neighbors};
  if (dataset.features) files.push_back(&*dataset.features);
  if (dataset.labels) files.push_back(&*dataset.labels);
  for (const InputFile& file : dataset.weights) files.push_back(&file);
  for (const auto& split : dataset.splits) {
    if (split) files.push_back(&*split);
  }
  return files;
}

}  // namespace

Json dataset_json(const Dataset& dataset, const Findings& findings) {
  const DatasetShape& shape = dataset.shape;
  Json sizes = Json::object();
  for (const InputFile* file : files_of(dataset)) sizes[file->path().filename()] = file->size();
  return Json{{"format_version", 1},
              {"state", findings.errors.empty() ? "succeeded" : "failed"},
              {"error", findings.errors.empty() ? Json() : Json(findings.errors.front())},
              {"nodes", shape.nodes},
              {"edges", shape.edges},
              {"feature_dim", shape.feature_dim},
              {"feature_dtype", name_of(shape.feature_type)},
              {"classes", shape.classes},
              {"task", name_of(shape.task)},
              {"train_nodes", shape.splits[kTrainSplit]},
              {"valid_nodes", shape.splits[kValidSplit]},
              {"test_nodes", shape.splits[kTestSplit]},
              {"has_features", dataset.features.has_value()},
              {"has_labels", dataset.labels.has_value()},
              {"file_bytes", sizes},
              {"errors", findings.errors},
              {"warnings", findings.warnings}};
}

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_table(const Dataset& dataset) {
  fmt::print("{:<10}{}\n{}", "dataset", dataset.folder.native(), shape_text(dataset.shape));
  fmt::print("{:<10}{:.1f} neighbours a node, on average\n", "",
             static_cast<double>(dataset.shape.edges) / static_cast<double>(dataset.shape.nodes));
  std::string_view title = "files";
  for (const InputFile* file : files_of(dataset)) {
    fmt::print("{:<10}{:<22}{:>8}\n", std::exchange(title, ""), file->path().filename().native(),
               human_bytes(file->size()));
  }
  std::fflush(stdout);
}

}  // namespace millrace
