#include "store/shared_job.h"

#include "job/schedule.h"
#include "job/shapes.h"
#include "shm/batch_queue.h"
#include "store/examples.h"
#include "store/job_loader.h"

namespace millrace {
namespace {

void add_digests(const JobConfig& config, LoadedJob& job) {
  const SharedJob& shared = job.shared;
  std::string files;
  for (const auto& [name, digest] : shared.fingerprint) {
    if (Topology::kind_of(name).ends_with(".bin")) files += name + digest;
  }
  job.data_digest = digest_of(std::as_bytes(std::span(files)));
  if (shared.shape.splits[kValidSplit] == 0) return;
  const Mapping classes = shared.map(arrays::kLabelTable);
  const Mapping values = shared.map(arrays::kTargets);
  job.validation_digest =
      Examples(config, shared).validation_digest({classes.as<Label>(), values.as<float>()});
}

}  // namespace

Mapping SharedJob::map(std::string_view name, bool to_pin) const {
  if (!descriptors.contains(name)) return {};
  return {descriptor(name),
          to_pin || name == kBatchQueue || name == kEmbeddings ? Access::kWrite : Access::kRead};
}

ArraySet SharedJob::map_relation(std::size_t relation, bool to_pin) const {
  ArraySet all;
  for (const ArraySpec* const array : arrays::kAll) {
    if (array->role != ArraySpec::kGraph) continue;
    const auto memory = std::make_shared<Mapping>(
        map(Topology::name_of(array->name, shape.typed.relations[relation].name), to_pin));
    all.set(*array, memory->bytes(), memory);
  }
  return all;
}

SharedGraphs SharedJob::map_graphs(bool to_pin) const {
  SharedGraphs graphs;
  for (std::size_t r = 0; r < shape.typed.relations.size(); ++r)
    graphs.views.push_back(graphs.memory.emplace_back(map_relation(r, to_pin)).graph());
  return graphs;
}

bool SharedJob::graph_in_memory() const {
  return is_segment(
      descriptor(Topology::name_of(arrays::kNeighbors.name, shape.typed.relations[0].name)));
}

SharedJob SharedJob::for_refit() const {
  SharedJob whole = *this;
  for (const auto& [name, fd] : descriptors) {
    if (name.starts_with(kRefitPrefix)) whole.descriptors[name.substr(kRefitPrefix.size())] = fd;
  }
  return whole;
}

void SharedJob::check_unchanged() const {
  for (const auto& [name, stamp] : stamps) millrace::check_unchanged(descriptor(name), stamp);
}

void SharedJob::check_contents() const {
  check_unchanged();
  for (const auto& [name, stamp] : stamps) {
    const std::string_view kind = Topology::kind_of(name);
    const std::string_view file = (*std::ranges::find(arrays::kAll, kind, &ArraySpec::name))->file;
    const int fd = descriptor(name);
    if (sampled_digest_of(InputFile(file, fd), {}) !=
        fingerprint.at(std::string(file) + name.substr(kind.size())))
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
  for (const Topology::Table& table : inputs.shape.topology().tables) {
    if (!plan.features_mapped && (table.width > 0 || table.encoded))
      segments.emplace(Topology::name_of(arrays::kFeatureTable.name, table.name),
                       std::string(name_of(plan.feature_type)) + inputs.form);
  }
  for (const JobArray& array : plan.shared_arrays(config, inputs.shape))
    segments.emplace(array.name, plan.maps(array) ? "mapped" : "");
  return segments;
}

LoadedJob load_job(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs,
                   std::optional<InputFile> initial_model, const MemoryPlan& plan,
                   const std::stop_token& stop, DatasetArrays cached) {
  LoadedJob job;
  job.shared.shape = shape_for(config, inputs.shape);
  job.arrays = std::move(cached);
  JobLoader load(config, dataset, inputs, plan, job, stop);
  // The small files first, so that a fault in one is reported without a long wait.
  if (initial_model) load.initial_model(std::move(*initial_model));
  if (plan.owns_graph) {
    load.graph_and_held_out();
  } else if (config.on_links()) {
    load.graph();
    load.events();
  } else {
    load.labels_and_splits();
    load.graph();
  }
  load.dates();
  load.ranks();
  load.features();
  load.embeddings();
  load.share_facts();
  load.sample_files();
  load.cache();
  check_unchanged(dataset);
  add_digests(config, job);
  renew_queue(config, job);
  return job;
}

}  // namespace millrace
