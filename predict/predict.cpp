#include "predict/predict.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include <cmath>
#include <cstring>
#include <map>
#include <queue>

#include <numeric>
#include "base/text.h"
#include "engine/gpu/leases.h"
#include "predict/example_times.h"
#include "predict/inference.h"
#include "predict/outputs.h"
#include "predict/prediction_file.h"
#include "predict/suggestions.h"

namespace millrace {
namespace {

/// The GPUs to choose from. Empty for the CPU.
GpuList gpus_for(const PredictOptions& options) {
  if (options.device == "cpu") return {};
  const GpuList list = options.is_job ? list_gpus() : survey_gpus();
  if (options.device != "auto" && options.device != "cuda")
    return {{list.at(parse_device(options.device, "--device"))}, {}};
  return predicts_on_gpu(options.device == "cuda" ? DeviceChoice::kCuda : DeviceChoice::kAny, list)
             ? list
             : GpuList();
}

/// The rows with the highest values in `column`, the highest first, and of equal ones the earlier.
std::vector<std::uint64_t> top_rows(const Predictions& all, std::size_t column,
                                    std::uint64_t count) {
  using Ranked = std::pair<double, std::uint64_t>;
  std::priority_queue<Ranked> best;  // Of negated values, so the worst is on top.
  std::vector<double> values(all.value_columns.size());
  for (std::uint64_t row = 0; row < all.rows; ++row) {
    all.fill(row, values);
    // One that is not a number must reach the writer, which refuses it.
    best.emplace(std::isnan(values[column]) ? -HUGE_VAL : -values[column], row);
    if (best.size() > count) best.pop();
  }
  std::vector<std::uint64_t> rows(best.size());
  for (; !best.empty(); best.pop()) rows[best.size() - 1] = best.top().second;
  return rows;
}

Predictions only(const Predictions& all, const std::vector<std::uint64_t>& rows) {
  Predictions some = all;
  some.rows = rows.size();
  some.node = [&](std::uint64_t row, std::size_t column) { return all.node(rows[row], column); };
  if (all.time) some.time = [&](std::uint64_t row) { return all.time(rows[row]); };
  some.fill = [&](std::uint64_t row, std::span<double> values) {
    return all.fill(rows[row], values);
  };
  return some;
}

void check_time_column(const PredictOptions& options, const PredictionTask& task) {
  if (options.list.time.columns.empty() || options.list.time.is_none()) return;
  if (task.predicts_events())
    fail(Kind::kInvalid,
         "--time-column has no effect, since the model scores each event at its own time. Leave it "
         "out.");
  if (options.pairs.empty() && options.nodes.empty())
    fail(Kind::kInvalid, "--time-column needs --nodes or --pairs. Leave it out.");
}

/// The user's ids of each table's rows, read when they are first needed.
class TableNames {
 public:
  explicit TableNames(const PredictionTask& task) : task_(&task) {}

  NodeNames* of(std::uint32_t table) {
    return &names_
                .try_emplace(table, *task_->parts.tables[table],
                             task_->shape.topology.tables[table].name)
                .first->second;
  }

  /// One for each of the task's tables.
  std::vector<const NodeNames*> of_examples() {
    std::vector<const NodeNames*> all;
    all.reserve(task_->tables.size());
    for (const std::uint32_t table : task_->tables) all.push_back(of(table));
    return all;
  }

 private:
  const PredictionTask* task_;
  std::map<std::uint32_t, NodeNames> names_;
};

/// Without times, no nodes stand for all.
NodeList examples_of(const PredictOptions& options, const PredictionTask& task,
                     const Dataset& dataset, TableNames& names, const importers::Work& work,
                     const Warn& warn) {
  const bool pairs = !options.pairs.empty();
  std::optional<TimeUnit> unit;
  if (task.samples() && !task.predicts_events())
    unit = task.shape.topology.timing.value_or(Timing()).unit;
  NodeList examples;
  if (const std::string& list = pairs ? options.pairs : options.nodes; !list.empty())
    examples = names.of(task.tables[0])
                   ->read_list(list, pairs ? names.of(task.tables[1]) : nullptr, unit, options.list,
                               work, warn);
  if (task.samples()) set_example_times(task, dataset, options.at, names.of_examples(), examples);
  return examples;
}

/// Computes the examples' rows, and then reads them as a table.
class Results {
 public:
  Results(const PredictionTask& task, const NodeList& examples, Inference& inference)
      : task_(&task),
        examples_(&examples),
        inference_(&inference),
        outputs_(task, task.output, inference.width()) {}

  const Outputs& outputs() const { return outputs_; }

  void compute(const SafetensorsFile& weights, const importers::Work& work) {
    const auto keep_class = [&](std::span<const float> row, std::span<float> kept) {
      double probability = 0;
      kept[0] = static_cast<float>(outputs_.of_node(row, {&probability, 1}));
      std::memcpy(&kept[1], &probability, sizeof probability);
    };
    std::optional<Inference::Reduction> reduction;
    if (task_->keeps_only_classes()) reduction = {kValuesPerClass, keep_class};
    if (task_->samples()) {
      inference_->run_at(weights, examples_->nodes, examples_->times, reduction, work);
      return;
    }
    inference_->run(weights, examples_->nodes, reduction, work);
    if (!of_pairs() || task_->shape.pair_features == 0) return;
    work.progress->begin("scoring the pairs");
    const std::vector<NodeId>& ends = examples_->nodes;
    pair_scores_ = inference_->scorer(
        weights, 0, work)({reinterpret_cast<const Link*>(ends.data()), ends.size() / 2});
  }

  Predictions table(TableNames& names) const {
    const Topology& topology = task_->shape.topology;
    const std::vector<NodeId>& wanted = examples_->nodes;
    Predictions all;
    all.rows = wanted.empty() ? topology.tables[task_->tables[0]].rows
                              : wanted.size() / task_->tables.size();
    all.id_columns =
        of_pairs() ? std::vector<std::string>{"source", "target"} : std::vector<std::string>{"id"};
    all.names = names.of_examples();
    if (topology.on_edges() && task_->tables == topology.seeds) {
      all.id_columns = {"id", "source", "target"};
      for (const Topology::Relation& end : std::span(topology.relations).last(2))
        all.names.push_back(names.of(end.source));
    }
    all.node = std::bind_front(&Results::node, this);
    all.time_unit = topology.timing.value_or(Timing()).unit;
    if (task_->samples()) all.time = [this](std::uint64_t row) { return examples_->times[row]; };
    if (outputs_.has_class()) all.class_names = task_->card.class_names;
    all.value_columns = outputs_.columns();
    all.wide = outputs_.need_f64();
    all.fill = std::bind_front(&Results::fill, this);
    return all;
  }

 private:
  bool of_pairs() const { return task_->tables.size() == 2; }

  NodeId node(std::uint64_t row, std::size_t column) const {
    const std::size_t ends = task_->tables.size();
    const NodeId listed = examples_->nodes.empty() ? static_cast<NodeId>(row)
                                                   : examples_->nodes[row * ends + column % ends];
    return column < ends ? listed : inference_->end_of(listed, column == 2);
  }

  std::size_t fill(std::uint64_t row, std::span<double> values) const {
    const std::span first = task_->samples() ? inference_->row_at(row)
                                             : inference_->row_of(task_->tables[0], node(row, 0));
    if (task_->keeps_only_classes()) {
      std::memcpy(values.data(), &first[1], sizeof(double));
      return static_cast<std::size_t>(first[0]);
    }
    if (!of_pairs()) return outputs_.of_node(first, values);
    float score = first[0];
    if (!task_->samples()) {
      const std::span second = inference_->row_of(task_->tables[1], node(row, 1));
      score = task_->card.link_score(
          std::inner_product(first.begin(), first.end(), second.begin(), 0.0F),
          pair_scores_.empty() ? 0 : pair_scores_[row]);
    }
    Outputs::of_pair(score, values);
    return 0;
  }

  const PredictionTask* task_;
  const NodeList* examples_;
  Inference* inference_;
  Outputs outputs_;
  std::vector<float> pair_scores_;
};

struct Written {
  std::uint64_t rows = 0;
  std::vector<std::string> value_columns;
};

Written write_results(Results results, const PredictOptions& options,
                      const SafetensorsFile& weights, TableNames& names,
                      const importers::Work& work,
                      const std::function<Written(const Predictions&)>& write) {
  const Outputs& outputs = results.outputs();
  // Parquet's writer keeps a few kB for each column of each group of rows.
  if (constexpr std::size_t kWidest = 16'384;
      prediction_format(options.out) == "parquet" && outputs.columns().size() > kWidest)
    fail(Kind::kInvalid, "the output has {} columns, and Parquet may have {}. Write it as .npy.",
         commas(outputs.columns().size()), commas(kWidest));
  results.compute(weights, work);
  const Predictions predictions = results.table(names);
  if (!options.top) return write(predictions);
  return write(only(predictions, top_rows(predictions, outputs.ranking_column(), *options.top)));
}

}  // namespace

Predicted predict(const PredictOptions& options, const importers::Work& work, const Warn& warn) {
  const std::vector<Path> files = prediction_files(std::filesystem::absolute(options.out));
  check_prediction_files(files, options.overwrite);
  const SafetensorsFile weights{InputFile(model_file(options.run))};
  weights.verify();
  read_model_card(card_of(weights));  // A wrong model is the likelier cause of a missing result.
  const Dataset dataset = open_dataset(
      options.dataset.empty() ? dataset_of(weights.file().path()) : Path(options.dataset),
      options.data_root);
  const PredictionTask task =
      fit_model(card_of(weights), dataset,
                {options.output, !options.pairs.empty(), options.top.has_value(), options.type,
                 !options.at.empty() || !options.list.time.columns.empty(), options.top_k},
                work.threads);
  check_time_column(options, task);
  if (!options.is_job) std::ranges::for_each(task.warnings, warn);

  const GpuList gpus = gpus_for(options);
  InferenceSite site{available_memory().within(options.memory_limit), !gpus.gpus.empty()};
  const std::uint64_t gpu_bytes = plan_inference(task, site).gpu_bytes;
  std::optional<Gpu> gpu;
  GpuLeases leases;
  if (site.on_gpu) {
    gpu = gpus_with_room(gpus, gpu_bytes).front();
    if (!options.is_job) leases.take(*gpu);
  }

  work.progress->begin("reading the ids");
  TableNames names(task);
  names.of_examples();  // A damaged file of ids is refused before any slow work.
  const NodeList examples = examples_of(options, task, dataset, names, work, warn);
  site.list_bytes =
      examples.nodes.capacity() * sizeof(NodeId) + examples.times.capacity() * sizeof(Time);
  Inference inference(task, site, gpu, files[0].parent_path(), warn);
  const auto write = [&](const Predictions& predictions) {
    check_unchanged(dataset);
    write_predictions(files[0], options.overwrite, predictions, work, warn);
    return Written{predictions.rows, predictions.value_columns};
  };
  const Written written =
      task.top_k > 0
          ? write(Suggestions(task, examples, inference, weights, work).table(names.of_examples()))
          : write_results(Results(task, examples, inference), options, weights, names, work, write);
  const ModelCard& card = task.card;
  const std::vector<Time>& times = examples.times;
  const bool has_one_time = !times.empty() && std::ranges::min(times) == std::ranges::max(times);
  return {
      dataset.folder,
      name_of(gpu ? gpu->device : kCpu),
      task.output,
      written.rows,
      written.value_columns,
      files,
      card.positive ? card.class_names.at(*card.positive) : "",
      has_one_time ? time_text(times[0], task.shape.topology.timing.value_or(Timing()).unit) : ""};
}

}  // namespace millrace
