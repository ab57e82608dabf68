#include "plan/prediction_plan.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "base/text.h"
#include "engine/dataset/weights.h"
#include "engine/features/drift.h"
#include "engine/features/encode.h"
#include "engine/nn/embedding_file.h"
#include "engine/ranking/ranker.h"
#include "engine/sampling/sampler.h"
#include "job/evaluation.h"
#include "job/links.h"
#include "job/shapes.h"
#include "plan/overheads.h"

namespace millrace {
namespace {

// A batch's size. It has fewer rows if they are wide, and more edges if one node has.
constexpr std::uint64_t kBatchRows = 4096;
constexpr std::uint64_t kBatchValues = 1 << 22;
constexpr std::uint64_t kEdgesPerRow = 32;

// To find a node by the user's id, and to encode the file.
constexpr std::uint64_t kBytesPerName = 12;
// Its node, its time and that of its row, in lists that may be twice their length.
constexpr std::uint64_t kBytesPerExample = 24;
constexpr std::uint64_t kWritingBytes = 64 * kMiB;

void check_top_k(const ModelCard& card, const PredictionRequest& request) {
  if (!request.top_k) {
    if (request.output == Output::kSuggestions)
      fail(Kind::kInvalid, "--output suggestions needs their number, as in --top-k 20.");
    return;
  }

  if (!card.objective.task->on_links())
    fail(Kind::kInvalid,
         "--top-k suggests links, and this model's task is {}. Train one with --task link. --top "
         "keeps the highest rows of any prediction.",
         card.objective.task->name);
  if (request.pairs || request.ranked || !request.type.empty() ||
      request.output.value_or(Output::kSuggestions) != Output::kSuggestions)
    fail(Kind::kInvalid,
         "--top-k writes suggestions, for every source or for --nodes. Leave out --pairs, --top, "
         "--type and --output.");
}

/// The tables that have embeddings are copied, with those beside their features.
std::uint64_t embedding_bytes(const PredictionTask& task) {
  std::uint64_t bytes = 0;
  for (std::uint32_t place = 0; const Topology::Table& table : task.shape.topology.tables) {
    const std::uint64_t row = task.shape.inputs(0, place++) * sizeof(float);
    bytes += table.learned > 0 && task.layers > 0 ? table.rows * row : 0;
  }
  return bytes;
}

/// Without what is kept until it is written.
std::uint64_t suggesting_bytes(const PredictionTask& task) {
  const Topology& topology = task.shape.topology;
  const bool reads_links =
      task.top_k > 0 || (task.tables.size() == 2 && scores_apart(task.card.config));
  return (reads_links ? UndirectedLinks::bytes_needed(
                            topology.nodes(), topology.relations[topology.links.value_or(0)].edges)
                      : 0) +
         (task.top_k > 0 ? Ranker::bytes_needed(task.sources_at_once(), task.top_k,
                                                topology.nodes(), task.card.config.threads) +
                               topology.nodes() * 2 * sizeof(std::uint64_t)
                         : 0);
}

Output output_for(const ModelCard& card, std::optional<Output> asked, bool pairs) {
  using enum Output;
  const Task* const task = card.objective.task;
  if (pairs && !task->on_links())
    fail(Kind::kInvalid,
         "--pairs needs a model that was trained with --task link, and this one's task is {}.",
         task->name);
  std::vector<Output> offered = pairs ? std::vector{kScores} : task->outputs();
  const bool has_hidden_layer = card.config.fanout.size() > 1 || card.topology.has_head();
  if (!task->on_links() &&
      (!has_hidden_layer || (card.topology.timing && card.topology.on_edges())))
    std::erase(offered, kEmbeddings);
  if (!pairs) offered.push_back(kInputs);
  const Output output = asked.value_or(offered[0]);
  if (std::ranges::count(offered, output) > 0) return output;
  std::vector<std::string_view> names(offered.size());
  std::ranges::transform(offered, names.begin(), [](Output each) { return name_of(each); });
  fail(Kind::kInvalid, "--output is {}, and this model gives {}.{}", name_of(output),
       fmt::join(names, ", "),
       task->on_links()
           ? " It gives scores with --pairs, suggestions with --top-k, and embeddings without."
           : "");
}

/// A head's edges have no embedding, and a model of two types' links has those of both.
std::uint32_t table_for(const PredictionTask& task, const std::string& type) {
  const Topology& topology = task.card.topology;
  const bool any_type = task.output == Output::kEmbeddings || task.output == Output::kInputs;
  std::vector<std::uint32_t> offered;
  if (task.output != Output::kScores) offered = topology.seeds;
  if (task.output == Output::kEmbeddings && !topology.timing)
    offered = topology.stages(task.shape.layers)[task.layers - 1].tables;
  if (task.output == Output::kInputs) {
    offered.clear();
    for (std::uint32_t table = 0; table < topology.tables.size(); ++table) {
      if (!topology.typed() || topology.tables[table].width > 0) offered.push_back(table);
    }
  }
  std::vector<std::string> names;
  for (const std::uint32_t table : offered) {
    if (type.empty() ? topology.seeds == std::vector{table} : type == topology.tables[table].name)
      return table;
    names.push_back(excerpt(topology.tables[table].name));
  }
  if (!topology.typed() || !any_type)
    fail(Kind::kInvalid,
         "--type is for the embeddings and the inputs of a model with node types. Leave it out.");
  fail(Kind::kInvalid, "this model has {} for {}{}. Choose one with --type.", name_of(task.output),
       fmt::join(names, ", "), type.empty() ? "" : ", and not for " + excerpt(type));
}

/// Gives the task the dataset's sizes, and the model's widths.
void fit_tables(const SavedCard& saved, const Dataset& dataset, PredictionTask& task) {
  Topology topology = task.card.topology;
  for (std::size_t place = 0; Encoding& encoding : task.card.encodings) {
    const Dataset& part = *task.parts.tables[place];
    Topology::Table& table = topology.tables[place++];
    table.rows = part.shape.nodes;
    table.width = encoding.inputs();
    table.encoded = table.width > 0 && !is_encoded(encoding, part, saved.name);
    if (table.encoded)
      std::ranges::copy(follow_drift(encoding, part), std::back_inserter(task.warnings));
  }
  for (std::size_t r = 0; Topology::Relation& relation : topology.relations) {
    const Dataset& part = *task.parts.relations[r++];
    relation.edges = part.shape.edges;
    relation.max_degree = std::min(part.manifest.max_degree, part.shape.edges);
    if (task.card.config.sample_type->weighted && relation.weighted) require_weights(part);
  }
  task.dataset = dataset.shape;
  if (topology.typed()) task.dataset.typed = topology;
  task.shape = model_shape(task.card.config, task.dataset);
  task.shape.topology = topology;
  task.shape.layer_wise = !topology.timing;
  task.shape.frozen = true;
  task.shape.on_links = task.card.objective.task->on_links();
  task.shape.classes = task.card.objective.outputs;
  task.shape.features = topology.tables[0].width;
}

/// Takes as many examples at once as keep the workspace small.
void bound_sampled_batch(const PredictionTask& task, InferencePlan& plan) {
  constexpr std::uint64_t kMostWorkspace = 256 * kMiB;
  const Sampling sampling = sampling_of(task.card.config, task.dataset);
  for (plan.examples = 1024;; plan.examples /= 2) {
    plan.bounds = bound_batch(plan.examples * task.tables.size(), sampling).within(kMaxBatchBytes);
    plan.bounds.pairs = task.tables.size() == 2 ? plan.examples : 0;
    if (plan.examples == 1 ||
        plan.bounds.bytes() + workspace_bytes(task.shape, plan.bounds, 1) <= kMostWorkspace)
      return;
  }
}

/// What is kept of a layer's outputs.
std::uint64_t layer_bytes(const PredictionTask& task, const InferenceSite& site,
                          std::size_t layer) {
  const Topology& topology = task.shape.topology;
  const bool is_last = layer + 1 == task.layers;
  const std::uint64_t width =
      is_last && task.keeps_only_classes() ? kValuesPerClass : task.shape.outputs(layer);
  // Suggestions are kept beside the last layer.
  const std::uint64_t suggestions =
      is_last ? std::max(topology.tables[task.tables[0]].rows, site.list_bytes / sizeof(NodeId)) *
                    task.top_k * kBytesPerSuggestion
              : 0;
  if (task.samples() && task.top_k > 0)
    return is_last ? topology.nodes() * width * sizeof(float) + suggestions : 0;
  if (task.samples()) {
    const std::uint64_t examples =
        std::max(topology.tables[task.tables[0]].rows, site.list_bytes / sizeof(Time));
    const std::uint64_t each = task.tables.size() == 2 ? 1 : width;
    return is_last ? examples * each * sizeof(float) : 0;
  }
  std::uint64_t sum = suggestions;
  for (const std::uint32_t table : task.stages[layer].tables)
    sum += topology.tables[table].rows * width * sizeof(float);
  return sum;
}

bool can_rank(const ModelCard& card, Output output) {
  if (output == Output::kClasses) return card.positive || card.objective.outputs != 2;
  if (output == Output::kProbabilities && card.positive) return true;
  return output == Output::kScores || (card.objective.outputs == 1 && output <= Output::kValues);
}

}  // namespace

std::optional<Output> parse_output(const std::string& name) {
  if (name.empty()) return std::nullopt;
  const auto* const found = std::ranges::find(kOutputNames, boost::to_lower_copy(name));
  if (found == kOutputNames.end())
    fail(Kind::kInvalid, "--output is {}, and this release has {}.", excerpt(name),
         fmt::join(kOutputNames, ", "));
  return static_cast<Output>(found - kOutputNames.begin());
}

std::string prediction_format(const Path& out) {
  const std::string ending = boost::to_lower_copy(out.extension().native());
  if (ending != ".csv" && ending != ".parquet" && ending != ".npy")
    fail(Kind::kInvalid, "--out is {}, and must end in .csv, .parquet or .npy.",
         excerpt(out.filename().native()));
  return ending.substr(1);
}

std::vector<Path> prediction_files(const Path& out) {
  if (prediction_format(out) != "npy") return {out};
  return {out, Path(out).replace_extension(".rows.csv")};
}

void check_prediction_files(const std::vector<Path>& files, bool overwrite) {
  check_writable(files[0].parent_path());
  for (const Path& file : files) {
    if (std::error_code absent; std::filesystem::is_directory(file, absent))
      fail(Kind::kInvalid, "{} is a folder. Choose another --out.", file.native());
    if (!overwrite && entry_exists(file))
      fail(Kind::kInvalid, "{} exists. Choose another --out, or add --overwrite.", file.native());
  }
}

PredictionTask fit_model(const SavedCard& saved, const Dataset& dataset,
                         const PredictionRequest& request, int threads) {
  PredictionTask task{read_model_card(saved)};
  ModelCard& card = task.card;
  card.config.threads = threads;
  card.config.feature_dtype = prediction_feature_type(card.config, common_feature_type(dataset));
  check_top_k(card, request);
  task.top_k = request.top_k.value_or(0);
  task.output =
      request.top_k ? Output::kSuggestions : output_for(card, request.output, request.pairs);
  if (request.ranked && !can_rank(card, task.output))
    fail(Kind::kInvalid,
         "--top needs one number to rank by: the probability of a class, one value, or the score "
         "of a pair. Leave it out.");
  if (request.names_time && !card.topology.timing)
    fail(Kind::kInvalid,
         "--at and --time-column need a model that was trained with times, and {} was not. Leave "
         "them out.",
         saved.name);
  task.parts = parts_of(card.topology, dataset, saved.name);
  task.warnings = check_model_suits(saved, dataset);
  fit_tables(saved, dataset, task);
  const bool hidden = task.output == Output::kEmbeddings && !card.objective.task->on_links();
  task.layers = task.output == Output::kInputs ? 0 : task.shape.layers - (hidden ? 1 : 0);
  Topology written = card.topology;
  const bool has_two_ends = request.pairs || task.top_k > 0;
  if (!has_two_ends || !request.type.empty()) written.seeds = {table_for(task, request.type)};
  task.tables = {written.seeds.front()};
  if (has_two_ends) task.tables.push_back(written.seeds.back());
  task.stages = written.stages(task.layers);
  return task;
}

InferencePlan plan_inference(const PredictionTask& task, const InferenceSite& site,
                             std::uint64_t most_edges) {
  const JobConfig& config = task.card.config;
  const ModelShape& shape = task.shape;
  const Topology& topology = shape.topology;
  const std::uint64_t nodes = topology.rows();
  const std::uint64_t features =
      std::ranges::max(topology.tables, {}, &Topology::Table::width).width +
      topology.embedding_width();
  // Each relation may have all of a batch's edges.
  const std::uint64_t rows = std::clamp<std::uint64_t>(
      std::min(kBatchRows, kBatchValues / std::max({features, shape.hidden, shape.classes})) /
          ceil_div(topology.relations.size(), 4),
      1, nodes);
  const std::uint64_t edges = std::max(rows * kEdgesPerRow, most_edges);
  InferencePlan plan;
  plan.bounds = {.layers = std::vector<BatchBounds::Layer>(shape.layers, {rows, edges}),
                 .weighted = true,
                 .pairs = shape.pair_features > 0 ? kBatchRows : 0,
                 .topology = topology};
  if (task.samples()) bound_sampled_batch(task, plan);
  plan.bounds.pair_features = shape.pair_features;
  std::uint64_t model = learner_bytes(shape, plan.bounds, config.threads);
  if (site.on_gpu) {
    model = kGpuTrainerOverhead + weight_bytes(shape) +
            plan.bounds.layers[0].edges * std::max(features, shape.hidden) * sizeof(float);
    plan.gpu_bytes = kTrainerOnGpu + gpu_learner_bytes(shape, plan.bounds);
  }
  plan.items = {
      {"graph",
       loaded_bytes(config, task.dataset, ArraySpec::kGraph) + topology.date_bytes() -
           loaded_bytes(config, task.dataset, ArraySpec::kGraph, &arrays::kNeighbors),
       "with its edges mapped from the file"},
      {"model", kPredictorOverhead + model, "and a batch"},
      {"nodes",
       site.list_bytes * (shape.pair_features > 0 ? 3 : 2) / 2 +
           (task.samples() ? topology.tables[task.tables[0]].rows * kBytesPerExample : 0) +
           nodes * kBytesPerName +
           topology.embeddings() * (sizeof(std::uint64_t) + kBytesToMatchAnId) +
           suggesting_bytes(task) + kWritingBytes + plan.bounds.bytes() +
           cpu_sampler_bytes(plan.bounds, false) + task.layers * nodes / 8,
       "their ids and lists"}};
  if (total_of(plan.items) > site.budget.bytes) {
    fail(Kind::kNoRoom, "this prediction needs {} of memory, and there is {} {}.{}",
         human_bytes(total_of(plan.items)), human_bytes(site.budget.bytes), site.budget.source,
         items_text(plan.items));
  }

  // The edges are read through the page cache, which gets a quarter.
  const std::uint64_t left = (site.budget.bytes - total_of(plan.items)) / 4 * 3;
  const auto bytes_of = [&](std::size_t layer) { return layer_bytes(task, site, layer); };
  const FeatureType held = held_type(config, task.dataset);
  std::uint64_t of_edges = 0;  // Their features stay to the end.
  for (const Topology::Table& table : topology.tables)
    of_edges += table.of_edges ? table.rows * held_row_bytes(table, held) : 0;
  std::uint64_t most = task.layers > 0 ? bytes_of(0) : 0;
  const std::uint64_t first_rows = task.samples() ? UINT64_MAX : most;
  for (std::size_t layer = 1; layer < task.layers; ++layer)
    most = std::max(most, bytes_of(layer - 1) + bytes_of(layer));
  plan.rows_in_memory = most <= left;
  if (!plan.rows_in_memory) most = 0;
  const std::uint64_t with_features =
      std::max(std::min(most, first_rows) + held_bytes(topology, held) + embedding_bytes(task),
               most + of_edges);
  plan.features_in_memory = with_features <= left;
  plan.items.push_back({"rows", plan.features_in_memory ? with_features : most,
                        fmt::format("features {}, layers in {}",
                                    plan.features_in_memory ? "in memory" : "mapped from the file",
                                    plan.rows_in_memory ? "memory" : "scratch files")});
  return plan;
}

bool predicts_on_gpu(DeviceChoice choice, const GpuList& gpus) {
  if (choice == DeviceChoice::kCuda && gpus.gpus.empty())
    fail(Kind::kInvalid, "--device is cuda, and there is no GPU: {}", gpus.why_none);
  return choice != DeviceChoice::kCpuOnly && !gpus.gpus.empty();
}

std::vector<Gpu> gpus_with_room(const GpuList& list, std::uint64_t bytes) {
  std::vector<Gpu> gpus = list.gpus;
  std::erase_if(gpus, [&](const Gpu& gpu) { return gpu.taken || gpu.free_bytes < bytes; });
  if (gpus.empty())
    fail(Kind::kNoRoom,
         "this prediction needs {} on a GPU that no other job holds, and there is none. Use "
         "--device cpu.",
         human_bytes(bytes));
  std::ranges::stable_sort(gpus, std::greater(), &Gpu::free_bytes);
  return gpus;
}

}  // namespace millrace
