#include "base/text.h"
#include "engine/dataset/contents.h"
#include "store/job_loader.h"

namespace millrace {

void JobLoader::labels_and_splits() {
  DatasetShape& shape = job_->shared.shape;
  for (const JobArray& array : arrays_for(*config_, shape, ArraySpec::kLabels)) {
    if (array.spec != &arrays::kSplitNodes) {
      share(array, *subject_, {});
      continue;
    }
    const Contents& seeds =
        in_memory(array.name, array.bytes, [&](const Mapping& out, Contents& loaded) {
          loaded.splits = load_splits(*subject_, job_->shared.map(arrays::kLabelTable).as<Label>(),
                                      out.as<NodeId>(), stop_);
        });
    shape.splits = seeds.splits.sizes;
    job_->warnings = seeds.splits.warnings;
  }
  if (!subject_->has_labels()) shape.splits[kValidSplit] = shape.splits[kTestSplit] = 0;
  check_labels();
  if (config_->downsample) downsample(*config_->downsample);
}

void JobLoader::check_labels() {
  const Mapping labels = job_->shared.map(arrays::kLabelTable);
  const Mapping targets = job_->shared.map(arrays::kTargets);
  const Mapping seeds = job_->shared.map(arrays::kSplitNodes);
  const DatasetShape& shape = job_->shared.shape;
  const LabelledNodes labelled{{labels.as<Label>(), targets.as<float>()},
                               seeds.as<NodeId>().first(shape.seeds()),
                               shape.splits};
  const bool evaluates = !config_->no_eval;
  if (config_->revision >= 2 && subject_->has_labels()) {
    if (evaluates) check_splits_are_apart(*subject_, labelled);
    for (const std::string& warning : check_training_labels(*subject_, labelled))
      job_->warnings.push_back(warning);
    if (subject_->manifest.imported) check_no_label_among_features(*subject_, labelled, stop_);
    if (const auto warning = check_test_size(*subject_, labelled); warning && evaluates)
      job_->warnings.push_back(*warning);
    if (evaluates && !config_->init_from.empty()) leave_out_trained(labelled);
  }
  add_label_facts(*config_, *subject_, labelled, facts_);
  if (topology_.timing) record_training_end(labelled.nodes);
  if (!topology_.forecasts()) {
    record_trained_nodes(*config_, *subject_, labelled, topology_.tables[topology_.seeds[0]].name,
                         std::move(trained_), stop_, facts_);
  }
  if (subject_->has_labels() && shape.task->labels == LabelKind::kClass && shape.classes == 2)
    job_->positive_class = class_names_of(*subject_).at(facts_.positive);
}

/// Gives the job splits of its own, if validation or the test has any of those nodes.
void JobLoader::leave_out_trained(const LabelledNodes& labelled) {
  const std::string& table = topology_.tables[topology_.seeds[0]].name;
  std::vector<bool> seen(subject_->shape.nodes);
  if (trained_.size() > 0 && !topology_.forecasts()) {
    for_each_id_hash(*subject_, stop_, [&](NodeId node, std::uint64_t hash) {
      seen[node] = trained_.contains(hash_in(table, hash));
    });
  }
  // An event among the training ones, by a split of the user's own, is no forecast.
  const Mapping times = job_->shared.map(arrays::kRowTimes);
  const Time own_end =
      topology_.forecasts() ? kAlways : topology_.timing.value_or(Timing()).training_end;
  for (std::size_t i = 0; i < times.as<Time>().size(); ++i)
    seen[i] = seen[i] || (times.as<Time>()[i] > own_end && times.as<Time>()[i] <= trained_until_);
  const auto is_seen = [&](NodeId node) { return seen[node]; };
  const std::uint64_t valid = std::ranges::count_if(labelled.of(kValidSplit), is_seen);
  const std::uint64_t test = std::ranges::count_if(labelled.of(kTestSplit), is_seen);
  if (valid + test == 0) return;
  shrink_splits(valid, test, topology_.forecasts() ? "example" : "node");
  const Mapping own = create_own(*job_, job_->shared.name_of(arrays::kSplitNodes),
                                 job_->shared.shape.seeds() * sizeof(NodeId), stop_);
  const auto next = std::ranges::copy(labelled.of(kTrainSplit), own.as<NodeId>().begin()).out;
  std::ranges::remove_copy_if(labelled.nodes.subspan(labelled.sizes[kTrainSplit]), next, is_seen);
}

/// By so many examples that the first model trained on.
void JobLoader::shrink_splits(std::uint64_t valid, std::uint64_t test, const std::string& example) {
  SplitSizes& sizes = job_->shared.shape.splits;
  job_->warnings.push_back(fmt::format(
      "the --init-from model trained on {} of the {} and {} of the {}, so those are left out.{}",
      commas(test), counted(sizes[kTestSplit], "test " + example), commas(valid),
      counted(sizes[kValidSplit], "validation " + example),
      test == sizes[kTestSplit] ? " Nothing is left to test on." : ""));
  sizes[kValidSplit] -= valid;
  sizes[kTestSplit] -= test;
}

/// Leaves an epoch only `share` of the commonest class.
void JobLoader::downsample(double share) {
  std::uint64_t& size = job_->shared.shape.splits[kTrainSplit];
  const Mapping label_table = job_->shared.map(arrays::kLabelTable);
  const Mapping splits = job_->shared.map(arrays::kSplitNodes);
  const std::span labels = label_table.as<Label>();
  const std::span nodes = splits.as<NodeId>().first(size);
  const std::vector counts = count_classes(labels, subject_->shape.classes, nodes);
  const auto common = static_cast<Label>(std::ranges::max_element(counts) - counts.begin());
  const Mapping memory = create_own(*job_, kByClass, (size + 1) * sizeof(NodeId), stop_);
  const std::span out = memory.as<NodeId>();
  out[0] = static_cast<NodeId>(size - counts[common]);
  std::ranges::partition_copy(nodes, out.begin() + 1, out.begin() + 1 + out[0],
                              [&](NodeId node) { return labels[node] != common; });
  size =
      out[0] + static_cast<std::uint64_t>(std::ceil(share * static_cast<double>(counts[common])));
  facts_.class_shares.assign(counts.size(), 1);
  facts_.class_shares[common] =
      static_cast<double>(size - out[0]) / static_cast<double>(counts[common]);
}

}  // namespace millrace
