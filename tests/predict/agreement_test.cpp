#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "engine/dataset/contents.h"
#include "engine/dataset/generate.h"
#include "engine/dataset/labels.h"
#include "engine/dataset/meta.h"
#include "engine/sampling/methods.h"
#include "job/evaluation.h"
#include "job/schedule.h"
#include "job/shapes.h"
#include "predict/predict.h"
#include "store/examples.h"
#include "tests/support/configs.h"
#include "tests/support/files.h"
#include "tests/support/variants.h"
#include "worker/runner/fork.h"
#include "worker/runner/local_job.h"

namespace millrace {
namespace {

constexpr std::uint64_t kNodes = 150;
constexpr std::uint64_t kOutputs = 3;

template <class T>
std::vector<T> last_values(const Path& path, std::uint64_t count) {
  const InputFile file(path);
  std::vector<T> values(count);
  file.read(file.size() / sizeof(T) - count, std::span(values));
  return values;
}

double logistic_loss(double logit, bool labels) {
  return std::max(0.0, labels ? -logit : logit) + std::log1p(std::exp(-std::abs(logit)));
}

/// A graph in which the edges within a class are the heavy ones, and some weigh nothing.
class Agreement : public testing::TestWithParam<const Task*> {
 protected:
  Agreement() {
    generate_dataset({.nodes = kNodes,
                      .degree = 8,
                      .feature_dim = 4,
                      .classes = kOutputs,
                      .split = {0.4, 0.3, 0}},
                     dir_ / "graph", {});
    const Dataset dataset = open_dataset(dir_ / "graph");
    neighbors_.resize(dataset.shape.edges);
    load_offsets(dataset, offsets_, {});
    load_neighbors(dataset, neighbors_, {});
    load_labels(dataset, labels_, {});
    valid_ = last_values<NodeId>(dir_ / "graph/valid_set.bin", dataset.shape.splits[kValidSplit]);
    for (NodeId node = 0; node < kNodes; ++node) {
      for (EdgeOffset e = offsets_[node]; e < offsets_[node + 1]; ++e)
        weights_.push_back(labels_[neighbors_[e]] == labels_[node] ? 50
                                                                   : static_cast<float>(e % 3));
    }
    write_values(dir_ / "graph/edge_weight.bin", weights_);
    base_.dataset = dir_ / "graph";
    base_.out_dir = dir_.path();
    base_.task = GetParam();
    base_.fanout = {2, 3};
    base_.batch_size = 16;
    base_.hidden = 8;
    base_.max_steps = 3;
    base_.learning_rate = 0.03;
    base_.seed = 5;
    if (GetParam()->on_links()) {
      hold_out(dataset);
    } else if (GetParam()->labels != LabelKind::kClass) {
      write_targets();
    }
  }

  /// The same classes, as a column each.
  void write_targets() const {
    std::vector<float> targets(kNodes * kOutputs);
    for (NodeId node = 0; node < kNodes; ++node) targets[node * kOutputs + labels_[node]] = 1;
    write_values(dir_ / "graph/targets.bin", targets);
    std::filesystem::remove(dir_ / "graph/label.bin");
    write_text(dir_ / "graph/manifest.json",
               fmt::format(R"({{"format": "millrace-dataset", "format_version": 1,
                                "requires": ["targets"], "task": "{}"}})",
                           default_task(GetParam()->labels)->name));
  }

  /// `predict` uses every edge that it is given, so it gets those that evaluation had.
  void hold_out(const Dataset& dataset) {
    const LoadedJob job =
        load_job(base_, dataset, plan_inputs(base_, dataset), {},
                 plan_memory(base_, shape_for(base_, dataset.shape), true, {1ULL << 40, ""}), {});
    const Schedule schedule(base_, job.shared.shape.splits);
    for (std::uint64_t i = 0; i < schedule.batches_in(Phase::kValid, 0); ++i)
      pairs_.push_back(Examples(base_, job.shared).pairs({Phase::kValid, 0, i}));
    hold_out_edges(base_.edge_split, base_.seed, job.shared.map(kNodeKeys).as<std::uint32_t>(),
                   {offsets_, neighbors_, weights_}, {});
    neighbors_.resize(offsets_.back());
    weights_.resize(offsets_.back());
    known_ = dir_ / "known";
    write_text(
        known_ / "meta.txt",
        format_meta({.nodes = kNodes, .edges = offsets_.back(), .feature_dim = 4, .classes = 2}));
    write_values(known_ / "indptr64.bin", offsets_);
    write_values(known_ / "indices.bin", neighbors_);
    write_values(known_ / "edge_weight.bin", weights_);
    std::filesystem::copy_file(dir_ / "graph/feat.bin", known_ / "feat.bin");
  }

  /// In a fork, since the next job's workers cannot be forked from a user of OpenMP.
  std::vector<float> predicted() const {
    const Task* const task = GetParam();
    PredictOptions options;
    options.run = dir_.path();
    options.dataset = known_;
    options.out = dir_ / "out.npy";
    options.overwrite = true;
    options.device = "cpu";
    if (task->labels == LabelKind::kClass || task->labels == LabelKind::kFlags)
      options.output = Output::kRaw;
    EXPECT_TRUE(Fork([&] {
                  importers::Progress progress;
                  predict(options, {&progress, {}, 1, kListBufferBytes},
                          [](const std::string& /*warning*/) {});
                }).succeeded());
    return last_values<float>(options.out, kNodes * (task->on_links() ? base_.hidden : kOutputs));
  }

  /// Validation's loss, or for a regression its mean absolute error.
  double error_of(std::span<const float> rows) const {
    const std::uint64_t width = rows.size() / kNodes;
    double sum = 0;
    double count = 0;
    for (const std::vector<Link>& batch : pairs_) {
      for (std::size_t i = 0; i < batch.size(); ++i, ++count) {
        const std::span row = rows.subspan(batch[i].source * width, width);
        sum += logistic_loss(
            std::inner_product(row.begin(), row.end(), &rows[batch[i].target * width], 0.0),
            2 * i < batch.size());
      }
    }
    if (GetParam()->on_links()) return sum / count;
    for (const NodeId node : valid_)
      sum += error_of(rows.subspan(node * width, width), labels_[node]);
    return sum / static_cast<double>(valid_.size());
  }

  static double error_of(std::span<const float> row, std::size_t label) {
    double sum = 0;
    for (std::size_t i = 0; i < kOutputs; ++i) {
      if (GetParam()->labels == LabelKind::kClass) sum += std::exp(double{row[i]} - row[label]);
      if (GetParam()->labels == LabelKind::kFlags) sum += logistic_loss(row[i], i == label);
      if (GetParam()->labels == LabelKind::kValues)
        sum += std::abs(row[i] - (i == label ? 1.0 : 0.0));
    }
    return GetParam()->labels == LabelKind::kClass ? std::log(sum) : sum / kOutputs;
  }

  void expect_agreement(JobConfig config, bool by_default) const {
    const DatasetShape shape = shape_for(config, open_dataset(config.dataset).shape);
    config.eval_fanout = by_default ? default_eval_fanout(config, shape) : Fanout{4, 2};
    std::filesystem::remove(dir_ / kModelFile);
    const Metrics valid = run_local_job(config).epochs.back().valid;
    const double measured =
        valid[GetParam()->labels == LabelKind::kValues ? kMae : kLoss].value_or(NAN);
    EXPECT_NEAR(error_of(predicted()), measured, 1e-4 * measured)
        << config.model->name << ", "
        << kReduceNames.at(static_cast<std::size_t>(config.aggregation)) << ", "
        << config.sample_type->name << (by_default ? "" : ", --eval-fanout");
  }

  const JobConfig& base() const { return base_; }

 private:
  TempDir dir_;
  Path known_ = dir_ / "graph";
  JobConfig base_ = least_config();
  std::vector<EdgeOffset> offsets_ = std::vector<EdgeOffset>(kNodes + 1);
  std::vector<NodeId> neighbors_;
  std::vector<float> weights_;
  std::vector<Label> labels_ = std::vector<Label>(kNodes);
  std::vector<NodeId> valid_;
  std::vector<std::vector<Link>> pairs_;  ///< Of each validation batch.
};

TEST_P(Agreement, PredictComputesWhatEvaluationMeasuredForEveryModelAndSampler) {
  for (const auto& [model, reduce] : every_model()) {
    std::size_t turn = std::ranges::find(kTaskTypes, GetParam()) - kTaskTypes.begin();
    for (const SamplerType* const method : kSamplerTypes) {
      ++turn;
      JobConfig config = base();
      config.model = model;
      config.aggregation = reduce;
      config.sample_type = method;
      const EdgeValues values = sampling_of(config).values;
      if (method->walks && (values == EdgeValues::kSum || values == EdgeValues::kGcn))
        continue;  // Refused.
      // Each model and sampler has the default for two tasks, and a given fanout for the others.
      expect_agreement(config, turn % 2 == 1);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Tasks, Agreement, testing::ValuesIn(kTaskTypes));

}  // namespace
}  // namespace millrace
