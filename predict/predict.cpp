#include "predict/predict.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/text.h"
#include "predict/inference.h"
#include "predict/prediction_file.h"
#include "worker/model_card.h"

namespace millrace {
namespace {

void check_destination(const std::vector<Path>& files, bool overwrite) {
  const Path folder = files[0].parent_path();
  if (access((folder / ".").c_str(), W_OK | X_OK) != 0)
    fail_errno(Kind::kInvalid, "use --out, since nothing can be written in", folder.native());
  for (const Path& file : files) {
    if (std::error_code absent; std::filesystem::is_directory(file, absent))
      fail(Kind::kInvalid, "{} is a folder. Choose another --out.", file.native());
    if (!overwrite && entry_exists(file))
      fail(Kind::kInvalid, "{} exists. Choose another --out, or add --overwrite.", file.native());
  }
}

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

Output output_for(const PredictOptions& options, const ModelCard& card) {
  using enum Output;
  const Task task = card.objective.task;
  if (!options.pairs.empty() && task != Task::kLink)
    fail(Kind::kInvalid,
         "--pairs needs a model that was trained with --task link, and this one's task is {}.",
         name_of(task));
  const std::array<std::vector<Output>, 4> by_task{
      {{kClasses, kProbabilities, kEmbeddings, kRaw},
       {kProbabilities, kEmbeddings, kRaw},
       {kValues, kEmbeddings, kRaw},
       {options.pairs.empty() ? kEmbeddings : kScores}}};
  std::vector<Output> offered = by_task.at(static_cast<std::size_t>(task));
  if (task != Task::kLink && card.config.fanout.size() == 1) std::erase(offered, kEmbeddings);
  const Output output = options.output.value_or(offered[0]);
  if (std::ranges::count(offered, output) > 0) return output;
  std::vector<std::string_view> names(offered.size());
  std::ranges::transform(offered, names.begin(), [](Output each) {
    return kOutputNames.at(static_cast<std::size_t>(each));
  });
  fail(Kind::kInvalid, "--output is {}, and this model gives {}.{}",
       kOutputNames.at(static_cast<std::size_t>(output)), fmt::join(names, ", "),
       task == Task::kLink ? " It gives scores with --pairs, and embeddings without." : "");
}

std::optional<Gpu> gpu_for(const std::string& device) {
  if (device == "cpu") return std::nullopt;
  const GpuList list = list_gpus();
  if (device != "auto" && device != "cuda") return list.at(parse_device(device, "--device"));
  if (!list.gpus.empty()) return std::ranges::max(list.gpus, {}, &Gpu::free_bytes);
  if (device == "cuda")
    fail(Kind::kInvalid, "--device is cuda, and there is no GPU: {}", list.why_none);
  return std::nullopt;
}

float sigmoid(float logit) {
  return 1 / (1 + std::exp(-logit));
}

/// Returns the likeliest class. One value is that class's probability.
std::size_t softmax(std::span<const float> logits, std::span<float> values) {
  const auto top = std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - *top);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>((values.size() == 1 ? 1 : std::exp(logits[i] - *top)) / total);
  return top - logits.begin();
}

/// Turns a node's outputs into its row's numbers, and returns its class if it has one.
std::size_t interpret(Output output, const Objective& objective, std::span<const float> row,
                      std::span<float> values) {
  if (output == Output::kClasses ||
      (output == Output::kProbabilities && objective.task == Task::kClassification))
    return softmax(row, values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = output == Output::kProbabilities ? sigmoid(row[i]) : row[i];
    if (output == Output::kValues)
      values[i] = row[i] * objective.deviations[i] + objective.means[i];
  }
  return 0;
}

std::vector<std::string> value_columns(Output output, const ModelCard& card, std::uint64_t width) {
  if (output == Output::kClasses) return {"probability"};
  if (output == Output::kScores) return {"score", "probability"};
  if (output != Output::kEmbeddings) return card.class_names;
  std::vector<std::string> names;
  while (names.size() < width) names.push_back(fmt::format("e{}", names.size()));
  return names;
}

}  // namespace

Predicted predict(const PredictOptions& options, const importers::Work& work, const Warn& warn) {
  const std::vector<Path> files = prediction_files(std::filesystem::absolute(options.out));
  check_destination(files, options.overwrite);
  const SafetensorsFile weights{InputFile(model_file(options.run))};
  ModelCard card = read_model_card(weights);
  card.config.threads = work.threads;
  const Output output = output_for(options, card);
  const Dataset dataset = open_dataset(dataset_of(options, weights.file().path()));
  if (!dataset.features)
    fail(Kind::kInvalid,
         "{} has no feat.bin, and predictions from random features would mean nothing.",
         dataset.folder.native());
  check_same_features(weights, dataset.folder, dataset.shape, dataset.terms);

  work.progress->begin("reading the ids");
  NodeNames names(dataset);
  const bool pairs = output == Output::kScores;
  const std::string& list = pairs ? options.pairs : options.nodes;
  const std::vector<NodeId> wanted =
      list.empty() ? std::vector<NodeId>() : names.read_list(list, pairs, options.list, work, warn);

  constexpr std::uint64_t kWritingBytes = 64 * kMiB;
  InferenceSite site{available_memory(),
                     names.bytes() + wanted.capacity() * sizeof(NodeId) + kWritingBytes,
                     files[0].parent_path(), gpu_for(options.device), warn};
  if (options.memory_limit && *options.memory_limit < site.budget.bytes)
    site.budget = {*options.memory_limit, "allowed by --memory-limit"};
  ModelShape shape = model_shape(card.config, dataset.shape);
  shape.classes = card.objective.outputs;
  const bool hidden = output == Output::kEmbeddings && card.objective.task != Task::kLink;
  Inference inference(card.config, shape, shape.layers - (hidden ? 1 : 0), dataset, site);
  const std::span<const float> table = inference.run(weights, wanted, work);

  const std::uint64_t width = inference.width();
  const std::size_t ends = pairs ? 2 : 1;
  Predictions predictions;
  predictions.names = &names;
  predictions.rows = wanted.empty() ? dataset.shape.nodes : wanted.size() / ends;
  predictions.id_columns =
      pairs ? std::vector<std::string>{"source", "target"} : std::vector<std::string>{"id"};
  predictions.node = [&](std::uint64_t row, std::size_t column) {
    return wanted.empty() ? static_cast<NodeId>(row) : wanted[row * ends + column];
  };
  if (card.objective.task == Task::kClassification &&
      (output == Output::kClasses || output == Output::kProbabilities))
    predictions.class_names = card.class_names;
  predictions.value_columns = value_columns(output, card, width);
  predictions.fill = [&](std::uint64_t row, std::span<float> values) -> std::size_t {
    const std::span first = table.subspan(predictions.node(row, 0) * width, width);
    if (!pairs) return interpret(output, card.objective, first, values);
    values[0] = std::inner_product(first.begin(), first.end(),
                                   &table[predictions.node(row, 1) * width], 0.0F);
    values[1] = sigmoid(values[0]);
    return 0;
  };
  write_predictions(files[0], predictions, work, warn);
  return {dataset.folder,
          name_of(site.gpu ? site.gpu->device : kCpu),
          output,
          predictions.rows,
          predictions.value_columns,
          files};
}

}  // namespace millrace
