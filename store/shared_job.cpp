#include "store/shared_job.h"

#include <fcntl.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/held_out.h"
#include "engine/dataset/id_hashes.h"
#include "engine/features/cache.h"
#include "engine/features/encode.h"
#include "engine/features/load.h"
#include "engine/features/ranking.h"
#include "job/schedule.h"
#include "job/shapes.h"
#include "shm/batch_queue.h"
#include "store/examples.h"
#include "store/job_facts.h"

namespace millrace {
namespace {

void adopt(LoadedJob& job, std::string_view name, UniqueFd fd) {
  job.shared.descriptors[std::string(name)] = fd.get();
  job.owned[std::string(name)] = std::move(fd);
}

Mapping create_own(LoadedJob& job, std::string_view name, std::uint64_t bytes,
                   const std::stop_token& stop) {
  adopt(job, name, {});  // An earlier one's memory goes first.
  adopt(job, name, create_segment(std::string(name), bytes, stop));
  job.segment_bytes[std::string(name)] = bytes;
  return {job.shared.descriptor(name), Access::kWrite};
}

UniqueFd share_file(const InputFile& file) {
  UniqueFd copy(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0));
  if (copy.get() < 0) fail_errno(Kind::kFailed, "share", file.path().native());
  return copy;
}

/// Gives a job the dataset's arrays, and reads those that no other job has.
class ArrayLoader {
 public:
  ArrayLoader(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs,
              LoadedJob& job, std::stop_token stop)
      : dataset_(&dataset),
        inputs_(&inputs),
        job_(&job),
        stop_(std::move(stop)),
        facts_(facts_of(config, dataset, inputs)) {}

  void labels_and_splits(const JobConfig& config) {
    DatasetShape& shape = job_->shared.shape;
    for (const ArraySpec* const array : arrays_for(config, shape, ArraySpec::kLabels)) {
      if (array != &arrays::kSplitNodes) {
        share(*array);
        continue;
      }
      const Contents& seeds =
          in_memory(*array, array->loaded_bytes(shape), [&](const Mapping& out, Contents& loaded) {
            loaded.splits =
                load_splits(*dataset_, job_->shared.map(arrays::kLabelTable).as<Label>(),
                            out.as<NodeId>(), stop_);
          });
      shape.splits = seeds.splits.sizes;
      job_->warnings = seeds.splits.warnings;
    }
    if (!dataset_->has_labels()) shape.splits[kValidSplit] = shape.splits[kTestSplit] = 0;
  }

  /// Checks the labels, and keeps the nodes that a first model was `trained` on out of the figures.
  void check_labels(const JobConfig& config, NodeSet trained) {
    const Mapping labels = job_->shared.map(arrays::kLabelTable);
    const Mapping targets = job_->shared.map(arrays::kTargets);
    const Mapping seeds = job_->shared.map(arrays::kSplitNodes);
    const DatasetShape& shape = job_->shared.shape;
    const LabelledNodes labelled{{labels.as<Label>(), targets.as<float>()},
                                 seeds.as<NodeId>().first(shape.seeds()),
                                 shape.splits};
    if (config.revision >= 2 && dataset_->has_labels()) {
      if (!config.no_eval) check_splits_are_apart(*dataset_, labelled);
      for (const std::string& warning : check_training_labels(*dataset_, labelled))
        job_->warnings.push_back(warning);
      if (dataset_->manifest.imported) check_no_label_among_features(*dataset_, labelled, stop_);
      if (const auto warning = check_test_size(*dataset_, labelled); warning && !config.no_eval)
        job_->warnings.push_back(*warning);
      if (!config.no_eval && trained.size() > 0) leave_out(trained, labelled);
    }
    add_label_facts(config, *dataset_, labelled, std::move(trained), stop_, facts_);
    if (dataset_->has_labels() && shape.task->labels == LabelKind::kClass && shape.classes == 2)
      job_->positive_class = class_names_of(*dataset_).at(facts_.positive);
  }

  /// Leaves an epoch only `share` of the commonest class.
  void downsample(double share) {
    std::uint64_t& size = job_->shared.shape.splits[kTrainSplit];
    const Mapping label_table = job_->shared.map(arrays::kLabelTable);
    const Mapping splits = job_->shared.map(arrays::kSplitNodes);
    const std::span labels = label_table.as<Label>();
    const std::span nodes = splits.as<NodeId>().first(size);
    const std::vector counts = count_classes(labels, dataset_->shape.classes, nodes);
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

  /// The job's own graph, without the edges that it is validated and tested on.
  void graph_and_held_out(const JobConfig& config) {
    DatasetShape& shape = job_->shared.shape;
    const std::vector used = arrays_for(config, shape, ArraySpec::kGraph);
    ArraySet own;
    for (const ArraySpec* const array : used) {
      const auto memory = std::make_shared<Mapping>(
          create_own(*job_, array->name, array->loaded_bytes(shape), stop_));
      own.set(*array, memory->bytes(), memory);
      own.read(*dataset_, *array, stop_);
    }
    const Graph graph = own.graph();
    const std::uint64_t keyed = config.revision >= 2 ? shape.nodes : 0;
    const Mapping keys = create_own(*job_, kNodeKeys, keyed * sizeof(std::uint32_t), stop_);
    const Mapping sides = create_own(*job_, kSides, keyed * sizeof(Side), stop_);
    if (keyed > 0) {
      load_node_keys(*dataset_, keys.as<std::uint32_t>(), stop_);
      find_sides(graph, sides.as<Side>(), stop_);
    }
    const auto [valid, test] =
        hold_out_edges(config.edge_split, inputs_->split_seed, keys.as<std::uint32_t>(),
                       own.as<EdgeOffset>(arrays::kOffsets), own.as<NodeId>(arrays::kNeighbors),
                       own.as<float>(arrays::kWeights), stop_);
    shape.splits = {graph.offsets.back(), valid.size(), test.size()};
    if (shape.splits[kTrainSplit] == 0)
      fail(Kind::kInvalid, "--edge-split leaves none of the {} to train on. Raise its first share.",
           counted(shape.edges, "edge"));
    if (valid.empty() && config.edge_split[kValidSplit] > 0)
      job_->warnings.emplace_back(
          "--edge-split drew no validation edge, so the last weights are saved. Raise its second "
          "share.");
    for (const ArraySpec* const array : used) own.derive(*array, stop_);
    const Mapping held = create_own(*job_, arrays::kSplitNodes.name,
                                    (valid.size() + test.size()) * sizeof(Link), stop_);
    std::ranges::copy(test, std::ranges::copy(valid, held.as<Link>().begin()).out);
    const Examples checked(config, job_->shared);  // It refuses a graph that has no false pair.
    for (const ArraySpec* const array : used)
      job_->shared.fingerprint[std::string(array->name)] =
          digest_of(own.as<std::byte>(*array), stop_);
  }

  /// A model of links trains on no label, and keeps the record of the model that it started from.
  void pass_on(const NodeSet& trained) {
    if (trained.size() > 0) facts_.card[kTrainedNodes] = trained.text();
  }

  void share_facts() {
    const std::string text = serialize(facts_);
    const Mapping out = create_own(*job_, kFacts, text.size(), stop_);
    std::ranges::copy(text, out.as<char>().begin());
    job_->segment_bytes.erase(std::string(kFacts));  // The plan counts it with the trainers.
  }

  void graph(const JobConfig& config, bool mapped) {
    for (const ArraySpec* const array : arrays_for(config, dataset_->shape, ArraySpec::kGraph)) {
      if (array != &arrays::kNeighbors || !mapped) {
        share(*array);
        continue;
      }
      get(*array, [&] {
        load_neighbors(*dataset_, {}, stop_);
        return Contents{share_file(dataset_->neighbors()), 0, {}};
      });
      job_->shared.stamps[std::string(array->name)] =
          dataset_->neighbors().write_stamp_when_opened();
    }
  }

  /// A table that is to be mapped goes to a file in or above `scratch`.
  void encoded_features(bool mapped, FeatureType type, const Path& scratch) {
    const std::uint64_t bytes = dataset_->shape.nodes * inputs_->shape.encoded_dim * size_of(type);
    const Mapping offsets = job_->shared.map(arrays::kOffsets);
    const auto encode = [&](const Mapping& out, Contents& /*array*/) {
      encode_features(inputs_->encoding, *dataset_, offsets.as<EdgeOffset>(), type, out.bytes(),
                      stop_);
    };
    job_->shared.fingerprint["encoders"] = inputs_->form;
    if (!mapped) {
      in_memory(arrays::kFeatureTable, bytes, encode);
      return;
    }
    Contents file{
        create_scratch_file(bytes, scratch, "the encoded features, which are not held in memory"),
        0,
        {}};
    encode(Mapping(file.fd.get(), Access::kWrite), file);
    adopt(*job_, arrays::kFeatureTable.name, std::move(file.fd));
  }

  void features(bool mapped, FeatureType type) {
    const DatasetShape& shape = dataset_->shape;
    const InputFile* const file = dataset_->features();
    if (mapped && file) {
      adopt(*job_, arrays::kFeatureTable.name, share_file(*file));
      job_->shared.stamps[std::string(arrays::kFeatureTable.name)] =
          file->write_stamp_when_opened();
      return;
    }
    job_->shared.shape.feature_type = type;
    in_memory(arrays::kFeatureTable, shape.nodes * shape.feature_dim * size_of(type),
              [&](const Mapping& out, Contents& /*array*/) {
                if (file) {
                  load_features(*file, shape.feature_dim, shape.feature_type, type, out.bytes(),
                                stop_);
                } else {
                  random_features(type, out.bytes(), stop_);
                }
              });
  }

  /// What is mapped is not read as a whole, and must still be told from other data.
  void sample_files() {
    const DatasetShape& shape = dataset_->shape;
    Fingerprint& parts = job_->shared.fingerprint;
    parts["counts"] = fmt::format("{} {} {} {} {}", shape.nodes, shape.edges, shape.feature_dim,
                                  shape.classes, fmt::join(shape.splits, " "));
    parts["indices.bin"] = sampled_digest_of(dataset_->neighbors(), stop_);
    const InputFile* const features = dataset_->features();
    parts["feat.bin"] = features ? sampled_digest_of(*features, stop_) : "none";
    if (dataset_->columns()) parts["columns.bin"] = sampled_digest_of(*dataset_->columns(), stop_);
  }

 private:
  using Contents = SharedArray::Contents;

  /// Gives the job splits of its own, if validation or the test has any of those nodes.
  void leave_out(const NodeSet& trained, const LabelledNodes& labelled) {
    std::vector<bool> seen(dataset_->shape.nodes);
    for_each_id_hash(*dataset_, stop_,
                     [&](NodeId node, std::uint64_t hash) { seen[node] = trained.contains(hash); });
    const auto is_seen = [&](NodeId node) { return seen[node]; };
    const std::uint64_t valid = std::ranges::count_if(labelled.of(kValidSplit), is_seen);
    const std::uint64_t test = std::ranges::count_if(labelled.of(kTestSplit), is_seen);
    if (valid + test == 0) return;
    SplitSizes& sizes = job_->shared.shape.splits;
    job_->warnings.push_back(fmt::format(
        "the --init-from model trained on {} of the {} and {} of the {}, so those are left out.",
        commas(test), counted(sizes[kTestSplit], "test node"), commas(valid),
        counted(sizes[kValidSplit], "validation node")));
    sizes[kValidSplit] -= valid;
    sizes[kTestSplit] -= test;
    const Mapping own = create_own(*job_, arrays::kSplitNodes.name,
                                   job_->shared.shape.seeds() * sizeof(NodeId), stop_);
    const auto next = std::ranges::copy(labelled.of(kTrainSplit), own.as<NodeId>().begin()).out;
    std::ranges::remove_copy_if(labelled.nodes.subspan(sizes[kTrainSplit]), next, is_seen);
  }

  void share(const ArraySpec& array) {
    in_memory(array, array.loaded_bytes(dataset_->shape),
              [&](const Mapping& out, Contents& /*loaded*/) {
                ArraySet loaded = job_->shared.map_all(array.role);
                loaded.set(array, out.bytes(), nullptr);
                loaded.read(*dataset_, array, stop_);
                loaded.derive(array, stop_);
              });
  }

  const Contents& get(const ArraySpec& array, const std::function<Contents()>& load) {
    const std::string name(array.name);
    std::shared_ptr<SharedArray>& shared = job_->arrays[name];
    if (!shared) shared = std::make_shared<SharedArray>();
    const Contents& contents = shared->get(stop_, load);
    job_->shared.descriptors[name] = contents.fd.get();
    job_->segment_bytes[name] = contents.bytes;
    if (!contents.digest.empty()) job_->shared.fingerprint[name] = contents.digest;
    return contents;
  }

  const Contents& in_memory(const ArraySpec& array, std::uint64_t bytes,
                            const std::function<void(const Mapping&, Contents&)>& fill) {
    return get(array, [&] {
      Contents contents{create_segment(std::string(array.name), bytes, stop_), bytes, {}};
      const Mapping memory(contents.fd.get(), Access::kWrite);
      fill(memory, contents);
      contents.digest = digest_of(memory.bytes(), stop_);
      return contents;
    });
  }

  const Dataset* dataset_;
  const JobInputs* inputs_;
  LoadedJob* job_;
  std::stop_token stop_;
  JobFacts facts_;
};

void rank_rows(const JobConfig& config, const Dataset& dataset, const MemoryPlan& plan,
               const SharedJob& job, std::span<std::uint32_t> ranks, const std::stop_token& stop) {
  const CachePolicy& policy = cache_policy(config);
  if (const std::optional<InputFile> file =
          open_ranking(dataset.folder, policy, ranks.size(), dataset.root)) {
    read_ranking(*file, ranks, stop);
    return;
  }
  const Examples examples(config, job);
  const Graph graph = examples.graph();
  const auto sample = [&](const std::function<void(const Batch&)>& visit) {
    presample(config, job.shape, examples, plan.presample_threads, stop, visit);
  };
  policy.rank({graph, config.seed, sample, stop}, ranks);
}

void load_cache(const JobConfig& config, const MemoryPlan& plan, LoadedJob& job,
                const std::stop_token& stop) {
  const DatasetShape& shape = job.shared.shape;
  const Mapping ranks = job.shared.map(kRanks);
  const Mapping file = job.shared.map(arrays::kFeatureTable);
  const RowTable table = feature_table(config, shape, file.bytes());
  const Mapping cache =
      create_own(job, kFeatureCache, plan.cache_rows * table.cached_row_bytes(), stop);
  if (plan.cache_rows > 0)
    fill_cache(table, ranks.as<std::uint32_t>(), cache.bytes(), config.dataset / "feat.bin", stop);
}

}  // namespace

Mapping SharedJob::map(std::string_view name, bool to_pin) const {
  if (!descriptors.contains(name)) return {};
  return {descriptor(name), to_pin || name == kBatchQueue ? Access::kWrite : Access::kRead};
}

ArraySet SharedJob::map_all(ArraySpec::Role role, bool to_pin) const {
  ArraySet all;
  for (const ArraySpec* const array : arrays::kAll) {
    if (array->role != role) continue;
    const auto memory = std::make_shared<Mapping>(map(*array, to_pin));
    all.set(*array, memory->bytes(), memory);
  }
  return all;
}

void SharedJob::check_unchanged() const {
  for (const auto& [name, stamp] : stamps) millrace::check_unchanged(descriptor(name), stamp);
}

void SharedJob::check_contents() const {
  check_unchanged();
  for (const ArraySpec* const array : arrays::kAll) {
    if (!stamps.contains(array->name)) continue;
    const int fd = descriptor(array->name);
    if (sampled_digest_of(InputFile(array->file, fd), {}) !=
        fingerprint.at(std::string(array->file)))
      refuse_changed(fd);
  }
}

void renew_queue(const JobConfig& config, LoadedJob& job, std::uint64_t steps) {
  const DatasetShape& shape = job.shared.shape;
  const Schedule schedule(config, shape.splits);
  const QueueShape queue{config.queue_slots, slot_bytes(config, shape), schedule.tickets(),
                         schedule.ticket_after(steps)};
  BatchQueue::create(create_own(job, kBatchQueue, BatchQueue::bytes_needed(queue), {}).bytes(),
                     queue);
}

BySegment<std::string> dataset_segments(const JobConfig& config, const JobInputs& inputs,
                                        const MemoryPlan& plan) {
  BySegment<std::string> segments;
  if (!plan.features_mapped)
    segments.emplace(arrays::kFeatureTable.name,
                     std::string(name_of(plan.feature_type)) + inputs.form);
  for (const ArraySpec* const array : plan.shared_arrays(config, inputs.shape))
    segments.emplace(array->name,
                     array == &arrays::kNeighbors && plan.graph_mapped ? "mapped" : "");
  return segments;
}

LoadedJob load_job(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs,
                   std::optional<InputFile> initial_model, const MemoryPlan& plan,
                   const std::stop_token& stop, DatasetArrays cached) {
  LoadedJob job;
  job.shared.shape = shape_for(config, inputs.shape);
  job.arrays = std::move(cached);
  ArrayLoader load(config, dataset, inputs, job, stop);
  // The small files first, so that a fault in one is reported without a long wait.
  NodeSet trained;
  if (initial_model) {
    adopt(job, kInitialModel, share_file(*initial_model));
    job.shared.fingerprint["--init-from model"] = sampled_digest_of(*initial_model, stop);
    const SafetensorsFile first(std::move(*initial_model));
    first.verify();
    trained = trained_nodes_of(first);
  }
  if (plan.owns_graph) {
    load.graph_and_held_out(config);
    load.pass_on(trained);
  } else {
    load.labels_and_splits(config);
    load.check_labels(config, std::move(trained));
    if (config.downsample) load.downsample(*config.downsample);
    load.graph(config, plan.graph_mapped);
  }
  const Mapping ranks =
      create_own(job, kRanks, plan.ranked ? dataset.shape.nodes * sizeof(std::uint32_t) : 0, stop);
  if (plan.ranked) rank_rows(config, dataset, plan, job.shared, ranks.as<std::uint32_t>(), stop);
  if (inputs.encodes()) {
    load.encoded_features(plan.features_mapped, plan.feature_type, config.out_dir);
  } else {
    load.features(plan.features_mapped, plan.feature_type);
  }
  load.share_facts();
  load.sample_files();
  load_cache(config, plan, job, stop);
  check_unchanged(dataset);
  renew_queue(config, job);
  return job;
}

}  // namespace millrace
