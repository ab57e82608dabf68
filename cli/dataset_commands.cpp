#include "cli/dataset_commands.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "cli/dataset_text.h"
#include "cli/program.h"
#include "cli/say.h"
#include "services/program/flags.h"
#include "store/dataset_check.h"

namespace millrace {

DatasetCommands::DatasetCommands(CLI::App& parent)
    : generate_(parent.add_subcommand("generate", "Write a random graph that a model can learn")),
      info_(parent.add_subcommand("info", "Describe a dataset, and check the sizes of its files")),
      check_(
          parent.add_subcommand("check", "Read every value of a dataset, and report its faults")) {
  parent.require_subcommand(1);
  // These are here only for the help: `main` has handed them over before it parses.
  for (const auto& [name, help] : kImportCommands)
    parent.add_subcommand(std::string(name), std::string(help));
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
      ->transform(CLI::IsMember({"f32", "f16"}, CLI::ignore_case).description(""))
      ->type_name("f32|f16");
  decimal(generate_->add_option("--seed", recipe_.seed, "Decides every random choice"))
      ->type_name("N");
}

int DatasetCommands::run(const std::stop_token& interrupt) const {
  return with_json_errors(json_, [&] {
    if (generate_->parsed()) {
      GraphRecipe recipe = recipe_;
      recipe.feature_type = feature_type_ == "f16" ? FeatureType::kF16 : FeatureType::kF32;
      generate_dataset(recipe, folder_, interrupt);
    }
    return describe(interrupt);
  });
}

int DatasetCommands::describe(const std::stop_token& interrupt) const {
  const Dataset dataset = open_dataset(folder_);
  if (!json_) print_table(dataset);
  const Findings findings = check_->parsed() ? check_dataset(dataset, interrupt)
                                             : Findings{.errors = {}, .warnings = dataset.warnings};
  for (const std::string& warning : findings.warnings) say("warning: {}\n", warning);
  for (const std::string& error : findings.errors) say("error: {}\n", error);
  if (json_) {
    print_json(dataset_json(dataset, findings));
  } else if (check_->parsed() && findings.errors.empty()) {
    fmt::print("Every value was read, and no fault was found.\n");
  }
  return findings.errors.empty() ? 0 : exit_status(Kind::kInvalid);
}

}  // namespace millrace
