#include "predict/predict.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "predict/inference.h"
#include "predict/prediction_file.h"
#include "worker/gpu_leases.h"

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
  check_prediction_files(files, options.overwrite);
  const SafetensorsFile weights{InputFile(model_file(options.run))};
  read_model_card(card_of(weights));  // A wrong model is the likelier cause of a missing result.
  const Dataset dataset =
      open_dataset(dataset_of(options, weights.file().path()), options.data_root);
  const bool pairs = !options.pairs.empty();
  const PredictionTask task =
      fit_model(card_of(weights), dataset, options.output, pairs, work.threads);
  const ModelCard& card = task.card;
  const Output output = task.output;
  if (!options.is_job) std::ranges::for_each(task.warnings, warn);

  const GpuList gpus = gpus_for(options);
  InferenceSite site{available_memory().within(options.memory_limit), !gpus.gpus.empty()};
  const std::uint64_t gpu_bytes = plan_inference(task, dataset.shape, site).gpu_bytes;
  std::optional<Gpu> gpu;
  GpuLeases leases;
  if (site.on_gpu) {
    gpu = gpus_with_room(gpus, gpu_bytes).front();
    if (!options.is_job) leases.take(*gpu);
  }

  work.progress->begin("reading the ids");
  NodeNames names(dataset);
  const std::string& list = pairs ? options.pairs : options.nodes;
  const std::vector<NodeId> wanted =
      list.empty() ? std::vector<NodeId>() : names.read_list(list, pairs, options.list, work, warn);
  site.list_bytes = wanted.capacity() * sizeof(NodeId);
  Inference inference(task, dataset, site, gpu, files[0].parent_path(), warn);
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
  return {dataset.folder,   name_of(gpu ? gpu->device : kCpu), output,
          predictions.rows, predictions.value_columns,         files};
}

}  // namespace millrace
