#include "services/node/node_gauges.h"

#include "base/host.h"
#include "services/api/job_state.h"
#include "services/api/messages.h"

namespace millrace {

void NodeGauges::show(const JobRun& run) {
  const v1::Job& job = run.job();
  const std::scoped_lock lock(mutex_);
  if (!is_final(job.state())) {
    jobs_[job.id()] = {job.progress(), job.spec().queue_slots(), run.own_bytes(),
                       run.own_planned_bytes(), run.devices()};
    return;
  }
  jobs_.erase(job.id());
  add_work(job.progress().samplers(), past_samplers_);
  add_work(job.progress().trainers(), past_trainers_);
}

void NodeGauges::collect(const DatasetCache& dataset_cache, Scrape& scrape) const {
  std::map<Device, int> workers{{kCpu, 0}};
  for (const Gpu& gpu : watching_gpus_ ? list_gpus().gpus : std::vector<Gpu>()) {
    const MetricLabels labels{{"device", name_of(gpu.device)}};
    scrape.gauge("gpu_memory_total_bytes", "Each GPU's memory.", gpu.total_bytes, labels);
    scrape.gauge("gpu_memory_free_bytes", "The part that no process has taken.", gpu.free_bytes,
                 labels);
    workers[gpu.device] = 0;
  }
  const MemoryBudget memory = available_memory();
  scrape.gauge("memory_limit_bytes", "The host's memory, or a cgroup's limit that leaves less.",
               memory.limit);
  scrape.gauge("memory_used_bytes", "The part in use, by any program, without the page cache.",
               memory.limit - std::min(memory.limit, memory.bytes));
  scrape.gauge("cores", "The cores that its jobs share.", cores_);
  const DatasetCache::Contents loaded = dataset_cache.contents();
  const std::scoped_lock lock(mutex_);
  v1::Work samplers = past_samplers_;
  v1::Work trainers = past_trainers_;
  std::uint64_t depth = 0;
  std::int64_t slots = 0;
  std::uint64_t planned = loaded.bytes - loaded.unused_bytes;
  for (const auto& [id, job] : jobs_) {
    add_work(job.progress.samplers(), samplers);
    add_work(job.progress.trainers(), trainers);
    depth += job.progress.queue_depth();
    slots += job.queue_slots;
    planned += job.planned_bytes;
    for (const Device device : job.devices) ++workers[device];
  }
  for (const auto& [device, count] : workers) {
    scrape.gauge("workers", "The workers on each device.", count, {{"device", name_of(device)}});
  }
  scrape.gauge("memory_planned_bytes", "The most that its jobs' plans take.", planned);
  scrape.gauge("memory_allowed_bytes",
               "What its jobs may take: --memory-limit, or the limit above.",
               std::min(allowed_bytes_.value_or(memory.limit), memory.limit));
  scrape.totals(samplers, trainers);
  scrape.gauge("jobs", "The jobs that it is running.", jobs_.size());
  scrape.gauge("queue_depth", "Batches that are ready and not yet taken.", depth);
  scrape.gauge("queue_slots", "The batches that the jobs' queues can hold.", slots);
  SegmentBytes segments;
  const auto add = [&](const SegmentBytes& more) {
    for (const auto& [name, bytes] : more) segments[std::string(Topology::kind_of(name))] += bytes;
  };
  add(loaded.by_segment);
  for (const std::string_view name : kJobSegments) segments.emplace(name, 0);
  for (const ArraySpec* const array : arrays::kAll) segments.emplace(array->name, 0);
  segments.erase("");
  for (const auto& [id, job] : jobs_) add(job.own_bytes);
  for (const auto& [name, bytes] : segments) {
    scrape.gauge("segment_bytes",
                 "The full size of the shared segments of each kind, counted once.", bytes,
                 {{"segment", name}});
  }
  scrape.gauge("unused_dataset_bytes", "The part of those that is kept only for later jobs.",
               loaded.unused_bytes);
}

}  // namespace millrace
