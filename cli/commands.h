#pragma once

#include <CLI/CLI.hpp>
#include <stop_token>

namespace millrace {

/// What runs each subcommand of `millrace`, once it has been parsed. It returns the exit status,
/// and owns what the command's flags are parsed into.
using Commands = std::map<const CLI::App*, std::function<int(const std::stop_token& interrupt)>>;

constexpr const char* kServiceGroup = "AS A SERVICE";

// Each has a file of its own.
void add_train_command(CLI::App& app, Commands& commands);
void add_compare_command(CLI::App& app, Commands& commands);
void add_dataset_commands(CLI::App& app, Commands& commands);
void add_doctor_command(CLI::App& app, Commands& commands);
void add_serve_command(CLI::App& app, Commands& commands);
void add_service_commands(CLI::App& app, Commands& commands);
void add_backup_command(CLI::App& app, Commands& commands);

/// A command that another program runs.
struct ExternalCommand {
  const char* name;
  const char* help;

  CLI::App& add_to(CLI::App& app) const { return *app.add_subcommand(name, help); }
};

constexpr ExternalCommand kPredictCommand{
    "predict", "Write a model's exact predictions for a graph, or for some of it"};
constexpr ExternalCommand kEvaluateCommand{
    "evaluate", "Measure a saved model on today's data, and see what it depends on"};
constexpr ExternalCommand kServeModelCommand{
    "serve-model", "Score known and new nodes on request, over gRPC and HTTP"};
constexpr ExternalCommand kImportCommand{
    "import", "Make a dataset of edge lists, tables, arrays, a schema or an OGB folder"};
constexpr ExternalCommand kSchemaCommand{
    "schema", "Draft a schema for a folder of tables or an SQLite database"};
constexpr ExternalCommand kConvertCommand{"convert",
                                          "Copy a dataset with its features in another type"};

}  // namespace millrace
