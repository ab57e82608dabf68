#include "cli/dataset_commands.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/job_text.h"
#include "cli/say.h"
#include "engine/dataset/check.h"
#include "services/common/job_json.h"

namespace millrace {
namespace {

using Json = nlohmann::ordered_json;

std::vector<const InputFile*> files_of(const Dataset& dataset) {
  std::vector files{&dataset.offsets, &dataset.neighbors};
  if (dataset.features) files.push_back(&*dataset.features);
  if (dataset.labels) files.push_back(&*dataset.labels);
  for (const auto& split : dataset.splits) {
    if (split) files.push_back(&*split);
  }
  return files;
}

void print_json(const Dataset& dataset, const Findings& findings) {
  const DatasetShape& shape = dataset.shape;
  Json sizes = Json::object();
  for (const InputFile* file : files_of(dataset)) sizes[file->path().filename()] = file->size();
  const Json json{{"format_version", 1},
                  {"state", findings.errors.empty() ? "succeeded" : "failed"},
                  {"error", findings.errors.empty() ? Json() : Json(findings.errors.front())},
                  {"nodes", shape.nodes},
                  {"edges", shape.edges},
                  {"feature_dim", shape.feature_dim},
                  {"feature_dtype", name_of(shape.feature_type)},
                  {"classes", shape.classes},
                  {"train_nodes", shape.splits[kTrainSplit]},
                  {"valid_nodes", shape.splits[kValidSplit]},
                  {"test_nodes", shape.splits[kTestSplit]},
                  {"has_features", dataset.features.has_value()},
                  {"has_labels", dataset.labels.has_value()},
                  {"file_bytes", sizes},
                  {"errors", findings.errors},
                  {"warnings", findings.warnings}};
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_table(const Dataset& dataset) {
  fmt::print("{:<10}{}\n{}", "dataset", dataset.folder.native(), shape_text(dataset.shape));
  fmt::print("{:<10}{:.1f} neighbours a node, on average\n", "",
             static_cast<double>(dataset.shape.edges) / static_cast<double>(dataset.shape.nodes));
  std::string_view title = "files";
  for (const InputFile* file : files_of(dataset)) {
    fmt::print("{:<10}{:<14}{:>8}\n", std::exchange(title, ""), file->path().filename().native(),
               human_bytes(file->size()));
  }
  std::fflush(stdout);
}

}  // namespace

DatasetCommands::DatasetCommands(CLI::App& parent)
    : generate_(parent.add_subcommand("generate", "Write a random graph that a model can learn")),
      info_(parent.add_subcommand("info", "Describe a dataset, and check the sizes of its files")),
      check_(
          parent.add_subcommand("check", "Read every value of a dataset, and report its faults")) {
  parent.require_subcommand(1);
  for (CLI::App* const command : {generate_, info_, check_}) {
    command->add_option("DIR", folder_, "The dataset's folder")->required()->type_name("");
    command->add_flag("--json", json_, "Describe it on stdout as one JSON object");
  }
  generate_->option_defaults()->always_capture_default();
  decimal(generate_->add_option("--nodes", recipe_.nodes, "Nodes in the graph"))->type_name("N");
  decimal(generate_->add_option("--degree", recipe_.degree, "Neighbours a node, on average"))
      ->type_name("X");
  decimal(generate_->add_option("--features", recipe_.feature_dim, "Features a node"))
      ->type_name("N");
  decimal(generate_->add_option("--classes", recipe_.classes, "Classes"))->type_name("N");
  generate_
      ->add_option("--split", recipe_.split, "Shares of the nodes to train, validate and test on")
      ->delimiter(',')
      ->type_name("X,X,X")
      ->default_str(fmt::to_string(fmt::join(recipe_.split, ",")));
  generate_->add_option("--feature-dtype", feature_type_, "Type of feat.bin")
      ->transform(CLI::IsMember({"f32", "f16"}, CLI::ignore_case))
      ->type_name("");
  decimal(generate_->add_option("--seed", recipe_.seed, "Decides every random choice"))
      ->type_name("N");
}

int DatasetCommands::run(const std::stop_token& interrupt) const {
  try {
    if (generate_->parsed()) {
      GraphRecipe recipe = recipe_;
      recipe.feature_type = feature_type_ == "f16" ? FeatureType::kF16 : FeatureType::kF32;
      generate_dataset(recipe, folder_, interrupt);
    }
    return describe(interrupt);
  } catch (...) {
    if (json_) fmt::print("{}", error_json(current_error()));
    throw;
  }
}

int DatasetCommands::describe(const std::stop_token& interrupt) const {
  const Dataset dataset = open_dataset(folder_);
  if (!json_) print_table(dataset);
  const Findings findings = check_->parsed() ? check_dataset(dataset, interrupt)
                                             : Findings{.errors = {}, .warnings = dataset.warnings};
  for (const std::string& warning : findings.warnings) say("warning: {}\n", warning);
  for (const std::string& error : findings.errors) say("error: {}\n", error);
  if (json_) {
    print_json(dataset, findings);
  } else if (check_->parsed() && findings.errors.empty()) {
    fmt::print("Every value was read, and no fault was found.\n");
  }
  return findings.errors.empty() ? 0 : exit_status(Kind::kInvalid);
}

}  // namespace millrace
