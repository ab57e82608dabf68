#include "plan/placement.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "plan/gpu_plan.h"

namespace millrace {
namespace {

using Devices = std::vector<Device>;

/// Samplers on cores get this much more capacity than the trainers need, since batches vary.
constexpr double kHeadroom = 1.25;

/// Predictions this close count as equal.
constexpr double kTie = 0.98;

enum Arrangement : std::uint8_t { kOnCores, kOnOwnGpus, kSharing };
constexpr std::array<std::string_view, 3> kArrangementNames{
    "samplers on CPU cores", "samplers on their own GPUs", "shared GPUs"};

struct GpuSplit {
  Arrangement arrangement = kOnCores;
  Devices trainers;
  Devices samplers;
  MemoryPressure pressure = MemoryPressure::kNone;
  double rate = 0;  ///< Predicted batches a second.
  std::vector<std::uint32_t> shares = {};

  std::size_t gpus() const {
    std::set all(trainers.begin(), trainers.end());
    all.insert(samplers.begin(), samplers.end());
    return all.size() - all.count(kCpu);
  }
};

int count_of(const Devices& devices) {
  return static_cast<int>(devices.size());
}

bool has(const Devices& devices, Device device) {
  return std::ranges::count(devices, device) > 0;
}

/// A trainer on a GPU keeps a core busy. One on the CPU leaves its cores idle whenever it waits,
/// which is just when more samplers are wanted.
int cores_for_samplers(const Host& host, const Devices& trainers) {
  return std::max(1, host.cores - (has_gpu(trainers) ? count_of(trainers) : 0));
}

/// The free GPUs that could have a sampler, smallest first, which leaves the larger ones to the
/// caches. If any can hold the graph, only those count.
Devices sampling_gpus(const JobConfig& config, const DatasetShape& dataset, const Host& host,
                      const Devices& in_use) {
  std::vector<GpuPlan> plans;
  for (const Gpu& gpu : host.gpus.gpus) {
    const GpuPlan plan = plan_gpu(config, dataset, gpu, {.samplers = 1});
    if (!gpu.taken && !has(in_use, gpu.device) && plan.fits()) plans.push_back(plan);
  }
  std::ranges::stable_sort(plans, {}, [](const GpuPlan& plan) {
    return std::pair(plan.graph_location, plan.gpu.free_bytes);
  });
  Devices devices;
  for (const GpuPlan& plan : plans) {
    if (plan.graph_location == plans.front().graph_location) devices.push_back(plan.gpu.device);
  }
  return devices;
}

std::string milliseconds(double seconds) {
  return fmt::format("{:.{}f} ms", 1000 * seconds, seconds < 0.01 ? 2 : 0);
}

std::string rate_text(double rate) {
  return rate < 10 ? fmt::format("{:.2f}", rate) : commas(std::llround(rate));
}

class Placer {
 public:
  Placer(const PlacementConstraints& constraints, const JobConfig& config,
         const DatasetShape& dataset, const Host& host, const PressureOf& pressure,
         const std::optional<StageTimes>& times)
      : constraints_(&constraints),
        config_(&config),
        dataset_(&dataset),
        host_(&host),
        pressure_(&pressure),
        times_(times),
        samplers_(constraints.samplers) {
    const Devices& named = constraints.sampler_devices;
    if (!samplers_ && (has_gpu(named) || named.size() > 1)) samplers_ = named.size();
  }

  Placement run() {
    for (const Devices* named : {&constraints_->trainer_devices, &constraints_->sampler_devices}) {
      for (const Device device : *named) require_free(device);
    }
    if (!constraints_->trainer_shares.empty() && config_->hosts > 1)
      fail(Kind::kInvalid, "--trainer-shares is for a job on one host. Leave it out.");
    const bool on_gpu = trains_on_gpu();
    if (on_gpu) {
      list_gpu_splits();
    } else {
      list_cpu_split();
    }
    drop_strained_splits();
    const GpuSplit& chosen = choose();
    Placement placement{chosen.trainers, chosen.samplers, most_samplers(chosen), reason(chosen)};
    if (on_gpu && config_->hosts == 1) placement.batches_per_step = step();
    placement.trainer_shares = chosen.shares;
    const bool open = splits_.size() > 1 || (!samplers_ && chosen.arrangement == kOnCores) ||
                      may_share_unevenly(chosen);
    placement.provisional = !times_ && open && (on_gpu || constraints_->timed);
    if (placement.provisional) placement.reason.clear();
    for (const GpuSplit& split : splits_) {
      if (!placement.provisional || placement.trial_sampler.is_gpu()) break;
      placement.trial_sampler = std::ranges::max(split.samplers);
    }
    return placement;
  }

 private:
  void require_free(Device device) const {
    if (!device.is_gpu() || !host_->gpus.at(device).taken) return;
    fail(Kind::kNoRoom, "{} is held by another Millrace job. Wait for it, or name another GPU.",
         host_->gpus.at(device).title());
  }

  bool trains_on_gpu() const {
    if (!constraints_->trainer_devices.empty()) return has_gpu(constraints_->trainer_devices);
    if (constraints_->device == DeviceChoice::kCuda && host_->gpus.gpus.empty()) {
      fail(Kind::kInvalid, "--device is cuda, and {}\n--device auto trains on the CPU instead.",
           host_->gpus.why_none);
    }
    return constraints_->device != DeviceChoice::kCpuOnly && !host_->gpus.gpus.empty();
  }

  /// The number of CPU trainers decides the model's rounding, so no timing may choose it.
  void list_cpu_split() {
    const Devices trainers(
        constraints_->trainers.value_or(std::max(1, count_of(constraints_->trainer_devices))),
        kCpu);
    if (has_gpu(constraints_->sampler_devices)) {
      add(kOnOwnGpus, trainers, named_samplers());
    } else {
      add_on_cores(trainers);
    }
  }

  void list_gpu_splits() {
    find_training_gpus();
    if (constraints_->single_gpu) {
      if (constraints_->trainers.value_or(1) > 1 || constraints_->trainer_devices.size() > 1 ||
          !constraints_->sampler_devices.empty()) {
        fail(Kind::kInvalid,
             "--single-gpu puts one trainer and its samplers on one GPU, so it cannot go with more "
             "trainers or with --sampler-devices.");
      }
      const Devices one{training_gpus_.front()};
      add(kSharing, one, Devices(samplers_.value_or(1), one.front()));
    } else if (has_gpu(constraints_->sampler_devices)) {
      const Devices samplers = named_samplers();
      const bool apart = !pick_trainers(samplers, constraints_->trainers.value_or(1)).empty();
      const Devices reserved = apart ? samplers : Devices();
      add(apart ? kOnOwnGpus : kSharing, choose_trainers(reserved, samplers), samplers);
    } else {
      const Devices trainers = choose_trainers({}, Devices(samplers_.value_or(1), kCpu));
      add_on_cores(trainers);
      if (constraints_->sampler_devices.empty() && (!times_ || times_->gpu_sample))
        add_gpu_samplers(trainers);
    }
  }

  /// The batches that one host's trainers would have in a step if all its GPUs were idle.
  std::uint64_t default_step() const {
    if (!constraints_->trainer_devices.empty()) return constraints_->trainer_devices.size();
    if (constraints_->trainers || constraints_->single_gpu)
      return constraints_->trainers.value_or(1);
    const std::uint64_t gpus = std::ranges::count_if(host_->gpus.gpus, [&](const Gpu& gpu) {
      return !has(constraints_->sampler_devices, gpu.device);
    });
    return std::clamp<std::uint64_t>(batches_in_epoch(), 1,
                                     gpus > 0 ? gpus : host_->gpus.gpus.size());
  }

  std::uint64_t batches_in_epoch() const {
    return ceil_div(dataset_->splits[kTrainSplit], config_->batch_size);
  }

  std::uint64_t step() const { return constraints_->batches_per_step.value_or(default_step()); }

  /// Largest first, for the largest caches.
  void find_training_gpus() {
    training_gpus_ = constraints_->trainer_devices;
    if (!training_gpus_.empty()) return;
    std::vector<Gpu> free = host_->gpus.gpus;
    std::erase_if(free, [](const Gpu& gpu) { return gpu.taken; });
    if (free.empty()) {
      fail(Kind::kNoRoom,
           "every GPU of this host is held by another Millrace job. Wait for it, or use --device "
           "cpu.");
    }
    std::ranges::stable_sort(free, std::greater(), &Gpu::free_bytes);
    const int wanted = constraints_->trainers.value_or(1);
    if (wanted > std::ssize(free)) {
      fail(Kind::kInvalid,
           "--trainers is {}, each needs a GPU of its own, and this host has {} free.\n"
           "Lower it (--batches-per-step {} keeps the same steps), or use --device cpu.",
           wanted, commas(free.size()), wanted);
    }
    for (const Gpu& gpu : free) {
      const int place = count_of(training_gpus_);
      const GpuPlan plan = plan_gpu(*config_, *dataset_, gpu,
                                    {true, config_->hosts * std::max(wanted, place + 1) > 1});
      if (place < wanted) require_fit(plan, place > 0 ? "lower --trainers" : "");
      if (plan.fits()) training_gpus_.push_back(gpu.device);
    }
  }

  /// That many trainers, or those that are named, unless they need a GPU of `reserved`.
  Devices pick_trainers(const Devices& reserved, int count) const {
    Devices left = training_gpus_;
    std::erase_if(left, [&](Device device) { return has(reserved, device); });
    if (!constraints_->trainer_devices.empty()) return left == training_gpus_ ? left : Devices();
    if (count_of(left) < count) return {};
    left.resize(count);
    std::ranges::sort(left);
    return left;
  }

  /// Their number decides the model's rounding, so no timing may choose it. Of those that strain
  /// the host least, it is the lowest that gets through a step in the fewest rounds.
  Devices choose_trainers(const Devices& reserved, const Devices& samplers) const {
    Devices best = pick_trainers(reserved, constraints_->trainers.value_or(1));
    if (constraints_->trainers || !constraints_->trainer_devices.empty()) return best;
    const std::uint64_t batches = std::min(step(), batches_in_epoch());
    const MemoryPressure least = pressure_of(best, samplers);
    for (int count = 2; count <= kMaxWorkers && least != MemoryPressure::kNoRoom; ++count) {
      const Devices more = pick_trainers(reserved, count);
      if (more.empty() || pressure_of(more, samplers) > least) break;
      // Several hosts each take as many as the one with fewest.
      const bool helps = config_->hosts > 1
                             ? more.size() <= batches
                             : ceil_div(batches, more.size()) < ceil_div(batches, best.size());
      if (helps) best = more;
    }
    return best;
  }

  Devices named_samplers() const {
    const Devices& named = constraints_->sampler_devices;
    Devices dealt(samplers_.value_or(1));
    for (std::size_t i = 0; i < dealt.size(); ++i) dealt[i] = named[i % named.size()];
    return dealt;
  }

  int sampler_limit() const { return constraints_->max_samplers.value_or(kMaxWorkers); }

  void add_on_cores(const Devices& trainers) {
    double wanted = has_gpu(trainers) ? static_cast<double>(trainers.size()) : 1;
    if (times_)
      wanted = std::ceil(kHeadroom * training_rate(trainers, *times_) * times_->cpu_sample);
    const double most = std::min(cores_for_samplers(*host_, trainers), sampler_limit());
    Devices samplers(samplers_.value_or(static_cast<int>(std::clamp(wanted, 1.0, most))), kCpu);
    const MemoryPressure least = pressure_of(trainers, {kCpu});
    while (!samplers_ && samplers.size() > 1 && pressure_of(trainers, samplers) > least)
      samplers.pop_back();
    add(kOnCores, trainers, samplers);
  }

  MemoryPressure pressure_of(const Devices& trainers, const Devices& samplers) const {
    return (*pressure_)({trainers, samplers, std::nullopt, ""});
  }

  /// If none has room, the first stays, which is the smallest: its plan will say what is lacking.
  void drop_strained_splits() {
    const MemoryPressure least = std::ranges::min(splits_, {}, &GpuSplit::pressure).pressure;
    if (least == MemoryPressure::kNoRoom) splits_.resize(1);
    std::erase_if(splits_, [&](const GpuSplit& split) { return split.pressure > least; });
  }

  void add_gpu_samplers(const Devices& trainers) {
    const Devices sampling =
        sampling_gpus(*config_, *dataset_, *host_, constraints_->trainer_devices);
    const int most = std::min(count_of(sampling), samplers_.value_or(sampler_limit()));
    for (int count = samplers_.value_or(1); count <= most; ++count) {
      Devices samplers(sampling.begin(), sampling.begin() + count);
      std::ranges::sort(samplers);
      if (const Devices beside = pick_trainers(samplers, count_of(trainers)); !beside.empty())
        add(kOnOwnGpus, beside, samplers);
    }

    const int each = count_of(trainers);
    // The timing is of a sampler with a GPU to itself, and says nothing of one that reads the graph
    // from elsewhere.
    const auto location_on = [&](Device device) {
      return plan_gpu(*config_, *dataset_, host_->gpus.at(device), {.samplers = 1}).graph_location;
    };
    const GraphLocation best_location =
        std::ranges::min(trainers | std::views::transform(location_on));
    const auto can_share = [&](Device device) {
      const Gpu& gpu = host_->gpus.at(device);
      const GpuPlan shared =
          plan_gpu(*config_, *dataset_, gpu, {true, config_->hosts * each > 1, 1});
      return shared.fits() && shared.graph_location == best_location;
    };
    Devices shared;
    std::ranges::copy_if(trainers, std::back_inserter(shared), can_share);
    const int count = samplers_.value_or(std::min(count_of(shared), sampler_limit()));
    if (count == 0 || count > count_of(shared)) return;
    shared.erase(shared.begin(), shared.end() - count);
    if (count == each || may_share_unevenly({kSharing, trainers, shared}))
      add(kSharing, trainers, shared);
  }

  /// Whether only some of the trainers' GPUs sample, and a step has enough batches to spare those.
  bool may_share_unevenly(const GpuSplit& split) const {
    const auto samples = [&](Device device) { return has(split.samplers, device); };
    return split.arrangement == kSharing && config_->hosts == 1 && step() > split.trainers.size() &&
           constraints_->trainer_shares.empty() && !std::ranges::all_of(split.trainers, samples);
  }

  /// As GNNLab's standby trainers do, a GPU that samples trains in the time that this leaves it.
  /// Each trainer gets one batch, and each further batch goes to the one that would finish it
  /// first.
  void share_unevenly(GpuSplit& split, double sampling_rate, double train) const {
    const auto batches = static_cast<double>(step());
    std::vector<double> busy;
    for (const Device device : split.trainers)
      busy.push_back(train + (has(split.samplers, device) ? batches / sampling_rate : 0));
    split.shares.assign(busy.size(), 1);
    for (std::uint64_t dealt = busy.size(); dealt < step(); ++dealt) {
      const auto first = std::ranges::min_element(busy);
      *first += train;
      ++split.shares[first - busy.begin()];
    }
    split.rate = batches / std::ranges::max(busy);
  }

  /// A step lasts as long as its busiest trainer's batches.
  double training_rate(const Devices& trainers, const StageTimes& times) const {
    const std::uint64_t batches =
        has_gpu(trainers) ? step() : constraints_->batches_per_step.value_or(trainers.size());
    return static_cast<double>(batches) /
           (static_cast<double>(ceil_div(batches, trainers.size())) * times.train);
  }

  void add(Arrangement arrangement, const Devices& trainers, const Devices& samplers) {
    GpuSplit& split = splits_.emplace_back(GpuSplit{arrangement, trainers, samplers,
                                                    pressure_of(trainers, samplers), 0,
                                                    constraints_->trainer_shares});
    if (!times_) return;
    const auto on_cores = static_cast<int>(std::ranges::count(samplers, kCpu));
    const auto on_gpus = static_cast<double>(GpuSplit{arrangement, {}, samplers}.gpus());
    const double sampling =
        std::min(on_cores, cores_for_samplers(*host_, trainers)) / times_->cpu_sample +
        on_gpus / times_->gpu_sample.value_or(times_->cpu_sample);
    const double training = training_rate(trainers, *times_);
    // Processes that share a GPU take turns on it.
    split.rate =
        arrangement == kSharing ? 1 / (1 / sampling + 1 / training) : std::min(sampling, training);
    if (may_share_unevenly(split)) share_unevenly(split, sampling, times_->train);
  }

  const GpuSplit& choose() const {
    const double best = std::ranges::max(splits_, {}, &GpuSplit::rate).rate;
    return *std::ranges::min_element(splits_, {}, [&](const GpuSplit& split) {
      return std::tuple(split.rate < kTie * best, split.gpus(), split.arrangement);
    });
  }

  std::optional<int> most_samplers(const GpuSplit& split) const {
    if (constraints_->max_samplers || samplers_ ||
        (constraints_->single_gpu && has_gpu(split.trainers)))
      return constraints_->max_samplers;
    const int on_gpus = has_gpu(split.trainers) && constraints_->sampler_devices.empty()
                            ? static_cast<int>(host_->gpus.gpus.size() - split.trainers.size())
                            : 0;
    return std::clamp(cores_for_samplers(*host_, split.trainers) + on_gpus,
                      count_of(split.samplers), kMaxWorkers);
  }

  std::string reason(const GpuSplit& chosen) const {
    if (!times_) {
      const bool fell_back = constraints_->device == DeviceChoice::kAny &&
                             !has_gpu(chosen.trainers) && constraints_->trainer_devices.empty();
      return fell_back ? "no GPU is used: " + host_->gpus.why_none : "";
    }
    std::string text = fmt::format("a batch takes {} to train, and to sample {} on a core",
                                   milliseconds(times_->train), milliseconds(times_->cpu_sample));
    if (times_->gpu_sample)
      text += fmt::format(" or {} on a GPU", milliseconds(*times_->gpu_sample));
    text += fmt::format(".\nPredicted: {} batches a second with {}", rate_text(chosen.rate),
                        kArrangementNames.at(chosen.arrangement));
    for (const Arrangement other : {kOnCores, kOnOwnGpus, kSharing}) {
      double best = 0;
      for (const GpuSplit& split : splits_) {
        if (split.arrangement == other) best = std::max(best, split.rate);
      }
      if (other == chosen.arrangement || best == 0) continue;
      text += fmt::format(", {} with {}", rate_text(best), kArrangementNames.at(other));
    }
    return text + ".";
  }

  const PlacementConstraints* constraints_;
  const JobConfig* config_;
  const DatasetShape* dataset_;
  const Host* host_;
  const PressureOf* pressure_;
  std::optional<StageTimes> times_;
  std::optional<int> samplers_;  ///< Their number, if the constraints fix it in one way or another.
  Devices training_gpus_;
  std::vector<GpuSplit> splits_;
};

}  // namespace

Placement place(const PlacementConstraints& constraints, const JobConfig& config,
                const DatasetShape& dataset, const Host& host, const PressureOf& pressure,
                const std::optional<StageTimes>& times) {
  check_constraints(constraints);
  return Placer(constraints, config, dataset, host, pressure, times).run();
}

std::optional<Device> place_another_sampler(const PlacementConstraints& constraints,
                                            const JobConfig& config, const DatasetShape& dataset,
                                            const Host& host, const PressureOf& pressure,
                                            const std::optional<StageTimes>& times,
                                            const Placement& now) {
  if (std::ssize(now.samplers) >= now.max_samplers.value_or(0)) return std::nullopt;
  const auto has_room = [&](Device device) {
    Placement grown = now;
    grown.samplers.push_back(device);
    return pressure(grown) != MemoryPressure::kNoRoom;
  };
  // Batches are read in order, so one slow sampler would hold all the others back.
  const bool gpus_keep_up = !times || times->gpu_sample.value_or(HUGE_VAL) <= times->cpu_sample;
  if (gpus_keep_up && has_gpu(now.trainers) && constraints.sampler_devices.empty() &&
      !constraints.single_gpu) {
    Devices in_use = now.trainers;
    in_use.insert(in_use.end(), now.samplers.begin(), now.samplers.end());
    for (const Device device : sampling_gpus(config, dataset, host, in_use)) {
      const GpuPlan plan = plan_gpu(config, dataset, host.gpus.at(device), {.samplers = 1});
      if (plan.graph_location == GraphLocation::kGpu && has_room(device)) return device;
    }
  }
  const bool core_free =
      std::ranges::count(now.samplers, kCpu) < cores_for_samplers(host, now.trainers);
  return (core_free || constraints.max_samplers) && has_room(kCpu) ? std::optional(kCpu)
                                                                   : std::nullopt;
}

}  // namespace millrace
