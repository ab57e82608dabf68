#include "scoring/served_model.h"

#include <unistd.h>

#include "predict/predict.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

AnswerJson describe_columns(const HeldModel& model, std::uint32_t table) {
  AnswerJson all = AnswerJson::array();
  for (std::size_t i = 0; const Column& column : model.task().card.encodings[table].columns) {
    std::string_view kind = column.one_hot ? name_of(ColumnKind::kCategory) : name_of(column.kind);
    if (kind == name_of(ColumnKind::kBlock)) kind = column.width == 1 ? "number" : "list";
    AnswerJson& entry = all.emplace_back(
        AnswerJson{{"name", model.table(table).columns.names()[i++]}, {"kind", kind}});
    if (kind == "list") entry["length"] = column.width;
  }
  return all;
}

std::optional<Dataset> trained_on(const Path& model, const ModelSource& source) {
  try {
    return open_dataset(dataset_of(model), source.run_root);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

ServedModel::ServedModel(const ModelSource& source, int workers, const MemoryBudget& budget,
                         const importers::Work& work)
    : file_(full_path(model_file(source.run))) {
  const SafetensorsFile weights{InputFile(file_, source.run_root)};
  weights.verify();
  read_model_card(card_of(weights));  // A wrong model is the likelier cause of a missing result.
  const Path folder = full_path(source.dataset.empty() ? dataset_of(file_) : source.dataset);
  held_ = std::make_unique<HeldModel>(weights, open_dataset(folder, source.dataset_root),
                                      trained_on(file_, source), workers, budget, work);
  for (int worker = 0; worker < workers; ++worker) scorers_.emplace_back(*held_, weights, worker);
  weights.file().check_unchanged();
  if (held_->task().shape.on_links) {
    const LinkTargets& targets =
        targets_.emplace(*held_, scorers_[0].maker(), held_->default_time());
    for (Scorer& each : scorers_) each.suggest_from(targets);
  }
  remove_openmp_registration(getpid());
}

AnswerJson ServedModel::description() const {
  const PredictionTask& task = held_->task();
  const Topology& topology = held_->topology();
  AnswerJson about{
      {"model", file_.native()},
      {"dataset", held_->dataset().folder.native()},
      {"task", task.card.objective.task->name},
      {"classes", task.shape.on_links ? std::vector<std::string>() : task.card.class_names},
      {"default_time", nullptr},
      {"types", AnswerJson::array()},
      {"relations", AnswerJson::array()},
      {"warnings", task.warnings}};
  if (task.samples()) about["default_time"] = time_text(held_->default_time(), held_->unit());
  for (std::uint32_t place = 0; place < topology.tables.size(); ++place) {
    about["types"].push_back({{"name", topology.tables[place].name},
                              {"of_edges", topology.tables[place].of_edges},
                              {"scored", std::ranges::count(topology.seeds, place) > 0},
                              {"rows", topology.tables[place].rows},
                              {"columns", describe_columns(*held_, place)}});
  }
  for (std::uint32_t r = 0; r < topology.relations.size(); ++r) {
    if (topology.is_end(r)) continue;
    const Topology::Relation& relation = topology.relations[r];
    about["relations"].push_back({{"name", relation.name},
                                  {"source", topology.tables[relation.source].name},
                                  {"target", topology.tables[relation.target].name},
                                  {"timed", held_->relation(r).has_own_times}});
  }
  return about;
}

}  // namespace millrace
