#include "evaluation/evaluate.h"

#include <boost/algorithm/string/replace.hpp>
#include <filesystem>

#include "base/text.h"
#include "engine/dataset/parts.h"
#include "evaluation/importance.h"
#include "evaluation/without_graph.h"
#include "job/checks.h"
#include "job/evaluation.h"
#include "job/options.h"
#include "job/shapes.h"

namespace millrace {
namespace {

/// The run's options, for one sampler and one trainer on the CPU.
JobConfig config_of(const Figures& result, const EvaluationRequest& request) {
  JobConfig config;
  for (const Option& option : options()) {
    const Figures& value = part_at(result, "/options/" + option.result_key());
    if (value.empty() || !(option.shapes_model() || option.key == "precision")) continue;
    Words words;
    for (const Figures& item : value.is_array() ? value : Figures::array({value}))
      words.push_back(text_at(item, ""));
    option.check(words);
    option.write(config, words);
  }
  if (config.precision == Precision::kTf32) config.precision = Precision::kF32;
  config.no_eval = false;
  config.samplers = config.trainers = 1;
  config.batches_per_step = std::max<std::uint64_t>(1, config.batches_per_step);
  config.queue_slots = 3;
  config.keep_checkpoints = 0;
  config.threads = request.threads;
  config.memory_limit_bytes = request.memory_limit;
  if (request.importance) config.feature_store = FeatureStore::kMemory;
  return config;
}

void add_measures(const std::string& split, const Evaluator::Measured& measured, const Task& task,
                  Figures& out) {
  const Baseline& baseline = measured.baseline;
  const std::optional<bool> beats = baseline.beaten_by(measured.metrics);
  out.update({{split + "_measures", by_name<Figures>(measured.metrics)},
              {split + "_baseline", by_name<Figures>(baseline.metrics)},
              {split + "_adamic_adar", by_name<Figures>(baseline.adamic_adar)},
              {"beats_baseline", beats ? Figures(*beats) : Figures()},
              {"baseline", baseline.name(task)},
              {"judged_by", kMetricNames.at(baseline.judged)},
              {"diagnostics", Figures::parse(measured.diagnostics)}});
}

class Evaluation {
 public:
  Evaluation(const EvaluationRequest& request, std::stop_token stop, const OnProgress& on_progress)
      : request_(&request),
        stop_(std::move(stop)),
        on_progress_(&on_progress),
        result_(read_result(request.run)),
        model_(model_file(request.run)),
        saved_(card_of(SafetensorsFile(InputFile(model_)))),
        card_(read_model_card(saved_)),
        dataset_(open_dataset(request.dataset.empty() ? dataset_of(model_) : request.dataset)),
        config_(config_of(result_, request)) {
    config_.revision = std::min(card_.config.revision, kRevision);
    config_.dataset = dataset_.folder;
    config_.init_from = model_;
    config_.out_dir = model_.parent_path();
    config_.feature_dtype = prediction_feature_type(config_, common_feature_type(dataset_));
  }

  Figures run() {
    out_ = {{"format_version", 1},
            {"state", "succeeded"},
            {"error", nullptr},
            {"run", std::filesystem::absolute(model_).lexically_normal().parent_path()},
            {"dataset", dataset_.folder},
            {"warnings", check_model_suits(saved_, dataset_)}};
    check_suitability(config_, dataset_);
    const JobInputs inputs = plan_inputs(config_, dataset_, saved_);
    const DatasetShape shape = shape_for(config_, inputs.shape);
    if (inputs.inherited_layers < model_shape(config_, shape).layers)
      fail(Kind::kInvalid,
           "{} has other classes or targets than the model predicts. Import it with the same "
           "labels.",
           dataset_.folder.native());
    warn(inputs.warnings);
    if (config_.revision < 2)
      warn(
          {"the model does not record what it trained on. If this dataset's validation or test has "
           "any of that, the results read too high."});
    if (!measure(inputs, shape)) quote_the_run();
    if (request_->baselines) add_baseline(inputs.split_seed);
    return out_;
  }

 private:
  /// The loader speaks of a job that trains, and that starts from the model.
  void warn(const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
      if (warning.find("the last weights") == std::string::npos)
        out_["warnings"].push_back(
            boost::replace_all_copy(warning, "the --init-from model", "the model"));
    }
  }

  std::function<void(double)> begin(const std::string& stage) const {
    (*on_progress_)(stage, 0);
    return [this, stage](double share) { (*on_progress_)(stage, share); };
  }

  /// Returns false if the dataset has nothing to measure on.
  bool measure(const JobInputs& inputs, const DatasetShape& shape) {
    begin("loading");
    const LoadedJob job = load_here(config_, dataset_, inputs, stop_);
    const auto [train, valid, test] = job.shared.shape.splits;
    const Topology topology = job.shared.shape.topology();
    out_["plan"] = {{"nodes", topology.nodes()},
                    {"edges", topology.edges()},
                    {"inputs", job.shared.shape.feature_dim},
                    {"topology", topology.typed() ? Figures::parse(to_json(topology)) : Figures()}};
    if (card_.positive) out_["positive_class"] = card_.class_names.at(*card_.positive);
    if (valid + test == 0) return false;
    warn(job.warnings);
    begin("measuring");
    Evaluator evaluator(config_, job.shared, card_, stop_);
    if (valid > 0) add_measures("valid", evaluator.measure(Phase::kValid), *shape.task, out_);
    if (test > 0) add_measures("test", evaluator.measure(Phase::kTest), *shape.task, out_);
    out_["examples"] = {{"valid", valid}, {"test", test}};
    if (request_->importance)
      out_["importance"] =
          measure_importance(config_, job.shared, inputs, evaluator,
                             valid > 0 ? Phase::kValid : Phase::kTest, begin("shuffling"));
    return true;
  }

  /// Whether a job with the run's options gets the run's data and validation from this dataset.
  bool has_the_runs_data() const {
    JobConfig afresh = config_;
    afresh.init_from.clear();
    const LoadedJob job = load_here(afresh, dataset_, plan_inputs(afresh, dataset_), stop_);
    return text_at(result_, "/data_digest") == job.data_digest &&
           text_at(result_, "/validation_digest") == job.validation_digest;
  }

  /// A refitted model has trained on all of its own dataset.
  void quote_the_run() {
    if (text_at(result_, "/refitted") != "true" || !has_the_runs_data())
      fail(Kind::kInvalid,
           "{} has no validation or test example that the model has not trained on. Give --dataset "
           "with newer ones{}.",
           dataset_.folder.native(), config_.refit ? ", or train with --refit=false" : "");
    if (request_->importance)
      fail(Kind::kInvalid,
           "--importance needs examples that the model has not trained on, and it was refitted on "
           "all of {}. Leave that flag out, give --dataset with newer data, or train with "
           "--refit=false.",
           dataset_.folder.native());
    config_.init_from.clear();
    for (const std::string key :
         {"valid_measures", "test_measures", "valid_baseline", "test_baseline", "valid_adamic_adar",
          "test_adamic_adar", "beats_baseline", "baseline", "judged_by", "refitted"})
      out_[key] = part_at(result_, "/" + key);
    warn(
        {"the saved model has trained on all of this dataset, so these are the run's own figures. "
         "To measure it, give --dataset with newer data."});
  }

  void add_baseline(std::uint64_t split_seed) {
    const SplitMetrics plain = train_without_graph(config_, dataset_, split_seed, stop_,
                                                   begin("training without the graph"));
    out_["valid_without_graph"] = by_name<Figures>(plain.valid);
    out_["test_without_graph"] = by_name<Figures>(plain.test);
  }

  const EvaluationRequest* request_;
  std::stop_token stop_;
  const OnProgress* on_progress_;
  Figures result_;
  Path model_;
  SavedCard saved_;
  ModelCard card_;
  Dataset dataset_;
  JobConfig config_;
  Figures out_;
};

}  // namespace

Figures evaluate(const EvaluationRequest& request, const std::stop_token& stop,
                 const OnProgress& on_progress) {
  return Evaluation(request, stop, on_progress).run();
}

}  // namespace millrace
