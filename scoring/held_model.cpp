#include "scoring/held_model.h"

#include "base/text.h"
#include "predict/example_times.h"

namespace millrace {
namespace {

PredictionTask task_for(const SafetensorsFile& weights, const Dataset& dataset, int threads) {
  const SavedCard saved = card_of(weights);
  return fit_model(saved, dataset, {.pairs = read_model_card(saved).objective.task->on_links()},
                   threads);
}

std::optional<Time> training_end(const Topology& topology) {
  return topology.timing ? std::optional(topology.timing->training_end) : std::nullopt;
}

/// Gives each worker's first spare row its place among the spare edges.
Graph with_spare_room(const Graph& graph, const SpareRoom& spare) {
  const auto longer = []<class T>(std::span<const T> array, std::uint64_t more) {
    return array.data() ? std::span(array.data(), array.size() + more) : array;
  };
  const Graph wide{longer(graph.offsets, spare.nodes()),     longer(graph.neighbors, spare.edges()),
                   longer(graph.weight_sums, spare.edges()), longer(graph.norms, spare.nodes()),
                   longer(graph.edge_rows, spare.edges()),   longer(graph.times, spare.edges())};
  for (std::uint64_t row = 1; row <= spare.nodes(); ++row) {
    const_cast<EdgeOffset&>(wide.offsets[graph.nodes() + row]) =
        graph.neighbors.size() + row / SpareRoom::kRowsEach * SpareRoom::kEdgesEach;
  }
  return wide;
}

}  // namespace

HeldModel::Table::Table(const PredictionTask& task, const PredictionTask& training,
                        std::uint32_t place)
    : columns(task.card.encodings[place], task.parts.tables[place]->shape.feature_type),
      drift(task.card.encodings[place], *training.parts.tables[place],
            training_end(task.shape.topology), task.shape.topology.tables[place].hidden) {
  const Topology::Table& table = task.shape.topology.tables[place];
  if (table.of_edges && place != task.tables[0]) return;
  names.emplace(*task.parts.tables[place], table.name).sort_ids(/*copies=*/true);
  if (task.samples()) times = row_times(*task.parts.tables[place]);
}

HeldModel::HeldModel(const SafetensorsFile& weights, Dataset dataset,
                     const std::optional<Dataset>& trained_on, int workers,
                     const MemoryBudget& budget, const importers::Work& work)
    : dataset_(std::move(dataset)),
      task_(task_for(weights, dataset_, work.threads)),
      plan_(plan_serving(task_, workers, budget)),
      inference_(task_, {{kSizeCeiling, ""}}, std::nullopt, {}, {}) {
  std::optional<PredictionTask> training;
  try {
    if (trained_on) training = task_for(weights, *trained_on, work.threads);
  } catch (const Error&) {
    training.reset();  // Another dataset has taken its place.
  }
  if (!training)
    task_.warnings.emplace_back(
        "the dataset that the run was trained on is not here, so drift is measured from this one");
  for (std::uint32_t place = 0; place < topology().tables.size(); ++place)
    tables_.emplace_back(task_, training ? *training : task_, place);
  const std::vector<Schema::Relation>& stored = dataset_.schema().relations;
  for (std::size_t r = 0; const Topology::Relation& relation : topology().relations) {
    const auto own = std::ranges::find(stored, relation.name, &Schema::Relation::name);
    const bool timed = own != stored.end() && own->timed;
    const bool undirected = task_.parts.relations[r++]->manifest.undirected == "true";
    relations_.push_back({timed && task_.samples(), undirected && !timed && !relation.edge_table});
  }
  inference_.hold(weights, plan_.spare, work);
  for (const Graph& graph : inference_.graphs())
    graphs_.push_back(with_spare_room(graph, plan_.spare));
  check_unchanged(dataset_);
}

Time HeldModel::time_after(Time event) const {
  const bool of_events = topology().links.has_value() || task_.predicts_events();
  return std::max(event, dataset_.schema().times.value_or(TimeSpan()).last) + (of_events ? 1 : 0);
}

NodeId HeldModel::find(std::uint32_t table, const RequestJson& id) const {
  const std::optional<NodeNames>& names = tables_[table].names;
  if (!id.is_string() && !id.is_number())
    fail(Kind::kInvalid, "{} stands where an id is wanted.", shown(id));
  if (const auto node = names ? names->find(cell_of(id), '.') : std::nullopt) return *node;
  const std::string& type = topology().tables[table].name;
  fail(Kind::kNotFound, "{} has no id {}.", type.empty() ? "the dataset" : excerpt(type),
       shown(id));
}

AnswerJson HeldModel::id_of(std::uint32_t table, NodeId node) const {
  const std::optional<NodeNames>& names = tables_[table].names;
  if (!names || node >= topology().tables[table].rows) return nullptr;
  if (names->type() == NodeNames::Type::kText) return names->text(node);
  const importers::Integer number = names->number(node);
  if (number < 0) return static_cast<std::int64_t>(number);
  return static_cast<std::uint64_t>(number);
}

}  // namespace millrace
