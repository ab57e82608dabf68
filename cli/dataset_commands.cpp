#include <fmt/ranges.h>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/dataset_text.h"
#include "cli/program.h"
#include "engine/dataset/generate.h"
#include "services/program/flags.h"
#include "store/dataset_check.h"

namespace millrace {
namespace {

struct DatasetFlags {
  std::string folder;
  bool json = false;
  GraphRecipe recipe;
  std::string feature_type = "f32";
};

int describe_dataset(const DatasetFlags& flags, bool check, const std::stop_token& interrupt) {
  const Dataset dataset = open_dataset(flags.folder);
  if (!flags.json) print_table(dataset);
  const Findings findings = check ? check_dataset(dataset, interrupt)
                                  : Findings{.errors = {}, .warnings = dataset.warnings};
  for (const std::string& warning : findings.warnings) say("warning: {}\n", warning);
  for (const std::string& error : findings.errors) say("error: {}\n", error);
  if (flags.json) {
    print_json(dataset_json(dataset, findings));
  } else if (check && findings.errors.empty()) {
    fmt::print("Every value was read, and no fault was found.\n");
  }
  return findings.errors.empty() ? 0 : exit_status(Kind::kInvalid);
}

}  // namespace

void add_dataset_commands(CLI::App& app, Commands& commands) {
  CLI::App& parent = *app.add_subcommand("dataset", "Import, generate, describe or check a dataset")
                          ->require_subcommand(1);
  CLI::App* const generate =
      parent.add_subcommand("generate", "Write a random graph that a model can learn");
  CLI::App* const info =
      parent.add_subcommand("info", "Describe a dataset, and check the sizes of its files");
  CLI::App* const check =
      parent.add_subcommand("check", "Read every value of a dataset, and report its faults");
  // These are here only for the help: `main` has handed them over before it parses.
  kImportCommand.add_to(parent);
  kSchemaCommand.add_to(parent);
  kConvertCommand.add_to(parent);
  const auto flags = std::make_shared<DatasetFlags>();
  for (CLI::App* const command : {generate, info, check}) {
    command->add_option("DIR", flags->folder, "The dataset's folder")->required()->type_name("");
    command->add_flag("--json", flags->json, "Describe it on stdout as one JSON object");
  }
  generate->option_defaults()->always_capture_default();
  decimal(generate->add_option("--nodes", flags->recipe.nodes, "Nodes in the graph"))
      ->type_name("N");
  decimal(generate->add_option("--degree", flags->recipe.degree, "Neighbours a node, on average"))
      ->type_name("X");
  decimal(generate->add_option("--features", flags->recipe.feature_dim, "Features a node"))
      ->type_name("N");
  decimal(generate->add_option("--classes", flags->recipe.classes, "Classes"))->type_name("N");
  generate
      ->add_option("--split", flags->recipe.split,
                   "Shares of the nodes to train, validate and test on")
      ->delimiter(',')
      ->type_name("X,X,X")
      ->default_str(fmt::to_string(fmt::join(flags->recipe.split, ",")));
  generate->add_option("--feature-dtype", flags->feature_type, "Type of feat.bin")
      ->transform(CLI::IsMember({"f32", "f16"}, CLI::ignore_case).description(""))
      ->type_name("f32|f16");
  decimal(generate->add_option("--seed", flags->recipe.seed, "Decides every random choice"))
      ->type_name("N");
  commands[&parent] = [flags, generate, check](const std::stop_token& interrupt) {
    return with_json_errors(flags->json, [&] {
      if (flags->feature_type == "f16") flags->recipe.feature_type = FeatureType::kF16;
      if (generate->parsed()) generate_dataset(flags->recipe, flags->folder, interrupt);
      return describe_dataset(*flags, check->parsed(), interrupt);
    });
  };
}

}  // namespace millrace
