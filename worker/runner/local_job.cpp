#include "worker/runner/local_job.h"

#include <array>
#include <list>
#include <thread>

#include "job/schedule.h"
#include "job/shapes.h"
#include "worker/runner/fork.h"
#include "worker/sampler_loop.h"

namespace millrace {
namespace {

using Text = std::array<char, 512>;

void store(const std::string& text, Text& out) {
  text.copy(out.data(), out.size() - 1);
}

void print_warning(const std::string& text) {
  fmt::print(stderr, "warning: {}\n", text);
}

/// Throws as soon as one has failed. The others die with their list.
void wait_for_all(std::list<Fork>& workers) {
  while (!workers.empty()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    workers.remove_if([](Fork& worker) {
      if (!worker.ended()) return false;
      if (!worker.succeeded()) fail(Kind::kFailed, "a worker failed");
      return true;
    });
  }
}

}  // namespace

GpuList list_gpus_in_a_fork() {
  struct Row {
    Text name;
    std::uint64_t total_bytes;
    std::uint64_t free_bytes;
  };
  struct Listing {
    std::size_t count;
    std::array<Row, 64> rows;
    Text why_none;
  };
  const Mapping memory = shared_memory(sizeof(Listing));
  Listing& listing = memory.as<Listing>().front();
  Fork lister([&] {
    const GpuList found = list_gpus();
    store(found.why_none, listing.why_none);
    for (const Gpu& gpu : found.gpus) {
      Row& row = listing.rows.at(listing.count++) = {{}, gpu.total_bytes, gpu.free_bytes};
      store(gpu.name, row.name);
    }
  });
  if (!lister.succeeded()) fail(Kind::kFailed, "the GPUs could not be listed");
  GpuList list{{}, listing.why_none.data()};
  for (const Row& row : std::span(listing.rows).first(listing.count)) {
    const Device device{static_cast<int>(list.gpus.size())};
    list.gpus.push_back({device, row.name.data(), "", row.total_bytes, row.free_bytes});
  }
  return list;
}

LocalResult run_local_job(const JobConfig& config, const GpuList& gpus) {
  const Dataset dataset = open_dataset(config.dataset);
  const JobInputs inputs = plan_inputs(config, dataset);
  const MemoryPlan plan = plan_memory(config, shape_for(config, inputs.shape), inputs.can_be_mapped,
                                      available_memory(), gpus);
  const LoadedJob job = load_job(config, dataset, inputs, {}, plan, {});

  const std::uint64_t epochs = Schedule(config, job.shared.shape.splits).epochs();
  const Mapping reports = shared_memory(epochs * sizeof(EpochReport));
  const Mapping accuracy = shared_memory(sizeof(std::optional<double>));
  const Mapping stats_list =
      shared_memory((config.trainers + config.samplers) * sizeof(WorkerStats));
  const std::span trainers = stats_list.as<WorkerStats>().first(config.trainers);
  const std::span samplers = stats_list.as<WorkerStats>().last(config.samplers);
  std::optional<double>& tested = *std::construct_at(accuracy.as<std::optional<double>>().data());

  const ForkRendezvous rendezvous(config.trainers);
  std::list<Fork> workers;
  Meter meter;
  for (int rank = 0; rank < config.trainers; ++rank) {
    workers.emplace_back([&] {
      // NCCL refuses two ranks on one GPU of one host, so each then claims a host of its own.
      if (const Device device = device_of(config.trainer_devices, rank);
          device.is_gpu() && std::ranges::count(config.trainer_devices, device) > 1)
        setenv("NCCL_HOSTID", fmt::format("rank-{}", rank).c_str(), 1);  // NOLINT(*-mt-unsafe)
      run_trainer(config, job.shared,
                  plan.placement_of(rank, device_of(config.trainer_devices, rank)), meter,
                  {.allgather = rendezvous.join(rank),
                   .on_epoch =
                       [&](const EpochReport& report) {
                         reports.as<EpochReport>()[report.epoch - 1] = report;
                       },
                   .on_saved = [](const SavedModel& /*saved*/) {},
                   .on_tested = [&](const Metrics& test,
                                    const Baseline& /*baseline*/) { tested = test[kAccuracy]; },
                   .on_checkpoint = [](std::uint64_t /*steps*/, double /*seconds*/) {},
                   .on_warning = print_warning});
      trainers[rank] = meter.read();
    });
  }
  for (int rank = 0; rank < config.samplers; ++rank) {
    workers.emplace_back([&] {
      run_sampler(config, job.shared,
                  plan.placement_of(rank, device_of(config.sampler_devices, rank)), meter,
                  print_warning);
      samplers[rank] = meter.read();
    });
  }
  wait_for_all(workers);
  return {{reports.as<EpochReport>().begin(), reports.as<EpochReport>().end()},
          tested,
          {trainers.begin(), trainers.end()},
          {samplers.begin(), samplers.end()}};
}

}  // namespace millrace
