#include "plan/prediction_plan.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "base/text.h"
#include "engine/dataset/weights.h"
#include "engine/features/drift.h"
#include "engine/features/encode.h"
#include "engine/sampling/cpu/sampler.h"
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
constexpr std::uint64_t kWritingBytes = 64 * kMiB;

Output output_for(const ModelCard& card, std::optional<Output> asked, bool pairs) {
  using enum Output;
  const Task* const task = card.objective.task;
  if (pairs && !task->on_links())
    fail(Kind::kInvalid,
         "--pairs needs a model that was trained with --task link, and this one's task is {}.",
         task->name);
  std::vector<Output> offered = pairs ? std::vector{kScores} : task->outputs();
  if (!task->on_links() && card.config.fanout.size() == 1) std::erase(offered, kEmbeddings);
  if (!pairs) offered.push_back(kInputs);
  const Output output = asked.value_or(offered[0]);
  if (std::ranges::count(offered, output) > 0) return output;
  std::vector<std::string_view> names(offered.size());
  std::ranges::transform(offered, names.begin(), [](Output each) { return name_of(each); });
  fail(Kind::kInvalid, "--output is {}, and this model gives {}.{}", name_of(output),
       fmt::join(names, ", "),
       task->on_links() ? " It gives scores with --pairs, and embeddings without." : "");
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
                         std::optional<Output> asked, bool pairs, bool ranked, int threads) {
  ModelCard card = read_model_card(saved);
  const Output output = output_for(card, asked, pairs);
  if (ranked && !can_rank(card, output))
    fail(Kind::kInvalid,
         "--top needs one number to rank by: the probability of a class, one value, or the score "
         "of a pair. Leave it out.");
  std::vector<std::string> warnings = check_model_suits(saved, dataset);
  const bool encodes = !is_encoded(card.encoding, dataset, saved.name);
  if (encodes)
    std::ranges::copy(follow_drift(card.encoding, dataset), std::back_inserter(warnings));
  JobConfig& config = card.config;
  config.threads = threads;
  if (config.sample_type->weighted) require_weights(dataset);
  ModelShape shape = model_shape(config, dataset.shape);
  shape.layer_wise = true;
  shape.classes = card.objective.outputs;
  shape.features = card.encoding.inputs();
  const bool hidden = output == Output::kEmbeddings && !card.objective.task->on_links();
  const std::size_t layers = output == Output::kInputs ? 0 : shape.layers - (hidden ? 1 : 0);
  return {card, shape, layers, encodes, output, std::move(warnings)};
}

InferencePlan plan_inference(const PredictionTask& task, const DatasetShape& dataset,
                             const InferenceSite& site, std::uint64_t most_edges) {
  const JobConfig& config = task.card.config;
  const ModelShape& shape = task.shape;
  const std::uint64_t rows = std::clamp<std::uint64_t>(
      kBatchValues / std::max({shape.features, shape.hidden, shape.classes}), 1,
      std::min(kBatchRows, dataset.nodes));
  const std::uint64_t edges = std::max(rows * kEdgesPerRow, most_edges);
  InferencePlan plan;
  plan.bounds = {std::vector<BatchBounds::Layer>(shape.layers, {rows, edges}),
                 /*weighted=*/true};
  std::uint64_t model = learner_bytes(shape, plan.bounds, config.threads);
  if (site.on_gpu) {
    model = kGpuTrainerOverhead + weight_bytes(shape) +
            edges * std::max(shape.features, shape.hidden) * sizeof(float);
    plan.gpu_bytes = kTrainerOnGpu + gpu_learner_bytes(shape, plan.bounds);
  }
  plan.items = {
      {"graph", loaded_bytes(config, dataset, ArraySpec::kGraph) - dataset.edges * sizeof(NodeId),
       "with its edges mapped from the file"},
      {"model", kPredictorOverhead + model, "and a batch"},
      {"nodes",
       site.list_bytes + dataset.nodes * kBytesPerName + kWritingBytes + plan.bounds.bytes() +
           CpuSampler::memory_needed(dataset.nodes, plan.bounds, false) +
           task.layers * dataset.nodes / 8,
       "their ids and lists"}};
  if (total_of(plan.items) > site.budget.bytes) {
    fail(Kind::kNoRoom, "this prediction needs {} of memory, and there is {} {}.{}",
         human_bytes(total_of(plan.items)), human_bytes(site.budget.bytes), site.budget.source,
         items_text(plan.items));
  }

  // The edges are read through the page cache, which gets a quarter.
  const std::uint64_t left = (site.budget.bytes - total_of(plan.items)) / 4 * 3;
  const auto kept = [&](std::size_t layer) {
    return layer + 1 == task.layers && task.keeps_only_classes() ? kValuesPerClass
                                                                 : shape.outputs(layer);
  };
  std::uint64_t widest = kept(0);
  for (std::size_t layer = 1; layer < task.layers; ++layer)
    widest = std::max(widest, shape.inputs(layer) + kept(layer));
  plan.rows_in_memory = dataset.nodes * widest * sizeof(float) <= left;
  const std::uint64_t column = plan.rows_in_memory ? dataset.nodes * sizeof(float) : 0;
  const std::uint64_t first =
      column * kept(0) + dataset.nodes * shape.features * size_of(held_type(config, dataset));
  plan.features_in_memory = first <= left;
  plan.items.push_back({"rows", std::max(column * widest, plan.features_in_memory ? first : 0),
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
