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

namespace millrace {
namespace {

/// The one that the run was trained on, unless another is given.
Path dataset_of(const PredictOptions& options, const Path& model) {
  if (!options.dataset.empty()) return options.dataset;
  const Path result = model.parent_path() / "result.json";
  if (entry_exists(result)) {
    const auto json = nlohmann::json::parse(InputFile(result).read_text(16 * kMiB), nullptr,
                                            /*allow_exceptions=*/false);
    const nlohmann::json::json_pointer key("/options/dataset");
    if (json.contains(key) && json[key].is_string()) {
      const Path folder = json[key].get<std::string>();
      if (folder.is_absolute() && entry_exists(folder)) return folder;
      fail(Kind::kInvalid, "the run was trained on {}, which is {}. Give --dataset.",
           folder.native(), folder.is_absolute() ? "not here" : "under its server's data root");
    }
  }
  fail(Kind::kInvalid, "no result.json beside {} names its dataset. Give --dataset.",
       model.native());
}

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

}  // namespace

Predicted predict(const PredictOptions& options, const importers::Work& work, const Warn& warn) {
  const std::vector<Path> files = prediction_files(std::filesystem::absolute(options.out));
  check_prediction_files(files, options.overwrite);
  const SafetensorsFile weights{InputFile(model_file(options.run))};
  weights.verify();
  read_model_card(card_of(weights));  // A wrong model is the likelier cause of a missing result.
  const Dataset dataset =
      open_dataset(dataset_of(options, weights.file().path()), options.data_root);
  const bool pairs = !options.pairs.empty();
  const PredictionTask task =
      fit_model(card_of(weights), dataset,
                {options.output, pairs, options.top.has_value(), options.type,
                 !options.at.empty() || !options.list.time.columns.empty()},
                work.threads);
  if (!options.list.time.columns.empty() && !options.list.time.is_none() &&
      (task.predicts_events() || (!pairs && options.nodes.empty())))
    fail(Kind::kInvalid, "--time-column {}. Leave it out.",
         task.predicts_events() ? "has no effect, since the model scores each event at its own time"
                                : "needs --nodes or --pairs");
  const ModelCard& card = task.card;
  const Output output = task.output;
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
  const Topology& topology = task.shape.topology;
  std::map<std::uint32_t, NodeNames> names;
  const auto names_of = [&](std::uint32_t table) {
    return &names.try_emplace(table, *task.parts.tables[table], topology.tables[table].name)
                .first->second;
  };
  const std::string& list = pairs ? options.pairs : options.nodes;
  std::vector<const NodeNames*> end_names;
  std::ranges::transform(task.tables, std::back_inserter(end_names), names_of);
  const TimeUnit unit = topology.timing.value_or(Timing()).unit;
  NodeList examples;
  if (!list.empty()) {
    examples = names_of(task.tables[0])
                   ->read_list(list, pairs ? names_of(task.tables[1]) : nullptr,
                               task.samples() && !task.predicts_events() ? std::optional(unit)
                                                                         : std::nullopt,
                               options.list, work, warn);
  }
  if (task.samples()) set_example_times(task, dataset, options.at, end_names, examples);
  const std::vector<NodeId>& wanted = examples.nodes;
  site.list_bytes = wanted.capacity() * sizeof(NodeId) + examples.times.capacity() * sizeof(Time);
  Inference inference(task, site, gpu, files[0].parent_path(), warn);
  const Outputs outputs(task, inference.width());
  // Parquet's writer keeps a few kB for each column of each group of rows.
  if (constexpr std::size_t kWidest = 16'384;
      prediction_format(files[0]) == "parquet" && outputs.columns().size() > kWidest)
    fail(Kind::kInvalid, "the output has {} columns, and Parquet may have {}. Write it as .npy.",
         commas(outputs.columns().size()), commas(kWidest));
  const auto keep_class = [&](std::span<const float> row, std::span<float> kept) {
    double probability = 0;
    kept[0] = static_cast<float>(outputs.of_node(row, {&probability, 1}));
    std::memcpy(&kept[1], &probability, sizeof probability);
  };
  std::optional<Inference::Reduction> reduction;
  if (task.keeps_only_classes()) reduction = {kValuesPerClass, keep_class};
  std::vector<float> pair_scores;
  if (task.samples()) {
    inference.run_at(weights, wanted, examples.times, reduction, work);
  } else {
    inference.run(weights, wanted, reduction, work);
    if (pairs && task.shape.pair_features > 0)
      pair_scores = inference.score_pairs(weights, wanted, work);
  }
  check_unchanged(dataset);

  const std::size_t ends = task.tables.size();
  Predictions predictions;
  predictions.rows = wanted.empty() ? topology.tables[task.tables[0]].rows : wanted.size() / ends;
  predictions.id_columns =
      pairs ? std::vector<std::string>{"source", "target"} : std::vector<std::string>{"id"};
  predictions.names = end_names;
  predictions.time_unit = unit;
  if (task.samples()) predictions.time = [&](std::uint64_t row) { return examples.times[row]; };
  if (topology.on_edges() && task.tables == topology.seeds) {
    predictions.id_columns = {"id", "source", "target"};
    for (const Topology::Relation& end : std::span(topology.relations).last(2))
      predictions.names.push_back(names_of(end.source));
  }
  predictions.node = [&](std::uint64_t row, std::size_t column) {
    const NodeId listed =
        wanted.empty() ? static_cast<NodeId>(row) : wanted[row * ends + column % ends];
    return column < ends ? listed : inference.end_of(listed, column == 2);
  };
  if (card.objective.task->labels == LabelKind::kClass &&
      (output == Output::kClasses || output == Output::kProbabilities))
    predictions.class_names = card.class_names;
  predictions.value_columns = outputs.columns();
  predictions.wide = outputs.need_f64();
  predictions.fill = [&](std::uint64_t row, std::span<double> values) -> std::size_t {
    const std::span first = task.samples()
                                ? inference.row_at(row)
                                : inference.row_of(task.tables[0], predictions.node(row, 0));
    if (task.keeps_only_classes()) {
      std::memcpy(values.data(), &first[1], sizeof(double));
      return static_cast<std::size_t>(first[0]);
    }
    if (!pairs) return outputs.of_node(first, values);
    const float score =
        task.samples()
            ? first[0]
            : std::inner_product(first.begin(), first.end(),
                                 inference.row_of(task.tables[1], predictions.node(row, 1)).begin(),
                                 0.0F);
    Outputs::of_pair(pair_scores.empty() ? score : score + pair_scores[row], values);
    return 0;
  };
  const std::vector<std::uint64_t> top =
      options.top ? top_rows(predictions, outputs.ranking_column(), *options.top)
                  : std::vector<std::uint64_t>();
  const Predictions written = options.top ? only(predictions, top) : predictions;
  write_predictions(files[0], options.overwrite, written, work, warn);
  return {dataset.folder,
          name_of(gpu ? gpu->device : kCpu),
          output,
          written.rows,
          written.value_columns,
          files,
          card.positive ? card.class_names.at(*card.positive) : ""};
}

}  // namespace millrace
