#include "cli/job_text.h"

#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "cli/status_line.h"
#include "services/common/job_json.h"
#include "services/common/job_spec.h"
#include "services/common/messages.h"
#include "worker/meter.h"

namespace millrace {
namespace {

template <class... Args>
std::string row(std::string_view title, fmt::format_string<Args...> format, Args&&... args) {
  return fmt::format("{:<10}{}\n", title, fmt::format(format, std::forward<Args>(args)...));
}

std::string percent(double share) {
  return fmt::format("{:.1f}%", 100 * share);
}

double per(double amount, std::uint64_t count) {
  return count == 0 ? 0 : amount / static_cast<double>(count);
}

/// Evaluation is timed as the forward half of the batches so far.
double seconds_left(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  const v1::Work& work = progress.trainers();
  const auto steps = static_cast<double>(progress.total_steps() - progress.steps());
  const double evaluations =
      std::max(0.0, static_cast<double>(progress.total_batches() - work.batches()) -
                        steps * per(static_cast<double>(work.train_batches()), progress.steps()));
  double forward = 0;
  for (const Stage stage : {kWait, kGather, kForward})
    forward += seconds_in(work, kStageNames.at(stage));
  return steps * per(progress.step_seconds(), progress.steps()) +
         evaluations * per(forward, work.batches() * job.spec().trainers());
}

std::string shares(const v1::Work& work, std::string_view waiting_for) {
  double total = 0;
  for (const auto& [stage, seconds] : work.stage_seconds()) total += seconds;
  const auto share = [&](std::string_view stage) {
    return 100 * seconds_in(work, stage) / std::max(total, 1e-9);
  };
  std::string text;
  for (const std::string_view stage : std::span(kStageNames).subspan(kWait + 1)) {
    if (work.stage_seconds().contains(stage))
      text += fmt::format("{} {:.0f}%, ", stage, share(stage));
  }
  return text + fmt::format("waiting for {} {:.0f}%", waiting_for, share(kStageNames[kWait]));
}

using Names = google::protobuf::RepeatedPtrField<std::string>;

/// "cpu" if they all are, and else each one.
std::string device_list(const Names& devices) {
  return std::ranges::count(devices, "cpu") == devices.size()
             ? "cpu"
             : fmt::to_string(fmt::join(devices, ","));
}

std::string workers_text(const v1::JobSpec& spec, const v1::Plan& plan) {
  std::string samplers = counted(spec.samplers(), "sampler");
  if (spec.max_samplers() > spec.samplers())
    samplers += fmt::format(" (up to {})", spec.max_samplers());
  std::string trainers = counted(spec.trainers(), "trainer");
  if (!plan.gpus().empty()) samplers += " on " + device_list(spec.sampler_devices());
  if (const std::string devices = device_list(spec.trainer_devices()); devices != "cpu") {
    trainers += fmt::format(" on {}, in {}", devices, name_of(from_message(spec.precision())));
  } else {
    trainers += fmt::format(" with {}{}, on the CPU with {}", counted(spec.threads(), "thread"),
                            spec.trainers() > 1 ? " each" : "", plan.matrix_library());
  }
  std::string text = row("workers", "{}, {}", samplers, trainers);
  if (plan.provisional()) text += row("", "a first guess, until a few batches have been timed");
  for (const std::string_view line : absl::StrSplit(plan.reason(), '\n', absl::SkipEmpty()))
    text += row("", "{}", line);
  return text;
}

std::string item_rows(const google::protobuf::RepeatedPtrField<v1::Plan::Item>& items) {
  std::string text;
  for (const v1::Plan::Item& item : items) {
    text += row("", "{:<9}{:>8}  {}", item.name(), human_bytes(item.bytes()), item.detail());
  }
  return text;
}

std::string gpus_text(const v1::Plan& plan) {
  std::string text;
  for (const v1::Plan::GpuUse& use : plan.gpus()) {
    text += row(use.gpu().device(), "at most {}, of {} free on this {}",
                human_bytes(use.needed_bytes()), human_bytes(use.gpu().free_bytes()),
                use.gpu().name()) +
            item_rows(use.memory());
  }
  return text;
}

}  // namespace

std::string shape_text(const DatasetShape& shape) {
  return row("", "{}, {}, {} in {}, {}", counted(shape.nodes, "node"), counted(shape.edges, "edge"),
             counted(shape.feature_dim, "feature"), name_of(shape.feature_type),
             counted(shape.classes, "class", "classes")) +
         row("", "{} to train, {} to validate, {} to test", commas(shape.splits[kTrainSplit]),
             commas(shape.splits[kValidSplit]), commas(shape.splits[kTestSplit]));
}

std::string plan_text(const v1::JobSpec& spec, const v1::Plan& plan) {
  const DatasetShape dataset = from_message(plan.dataset());
  const ModelShape model = model_shape(to_config(spec), dataset);
  std::vector widths{model.features};
  for (std::uint64_t layer = 0; layer < model.layers; ++layer)
    widths.push_back(model.outputs(layer));

  std::string text = row("dataset", "{}", spec.dataset()) + shape_text(dataset);
  text +=
      row("model", "GraphSAGE {}, fanout {}, dropout {}, {}", fmt::join(widths, " > "),
          fmt::join(spec.fanout(), " "), spec.dropout(), counted(parameter_count(model), "weight"));
  text += row("training", "{}, {} of {} a step, lr {}, weight decay {}, seed {}",
              spec.has_max_steps() ? "up to " + counted(spec.max_steps(), "step")
                                   : counted(spec.epochs(), "epoch"),
              counted(spec.batches_per_step(), "batch", "batches"), commas(spec.batch_size()),
              spec.learning_rate(), spec.weight_decay(), spec.seed());
  text += workers_text(spec, plan);
  text += row("memory", "at most {}, of {} {}", human_bytes(plan.needed_bytes()),
              human_bytes(plan.available_bytes()), plan.available_source());
  text += item_rows(plan.memory()) + gpus_text(plan);
  text += row("output", "{}", spec.out_dir());
  for (const std::string& warning : plan.warnings()) text += fmt::format("warning: {}\n", warning);
  return text;
}

std::string placed_text(const v1::JobSpec& spec, const v1::Plan& plan) {
  if (plan.reason().empty()) return workers_text(spec, plan);  // It was moved, and not timed.
  const std::string trainers = device_list(spec.trainer_devices());
  return workers_text(spec, plan) +
         row("repeat",
             "--samplers {} --sampler-devices {} --trainers {} --trainer-devices {} "
             "--batches-per-step {}{}",
             spec.samplers(), device_list(spec.sampler_devices()), spec.trainers(), trainers,
             spec.batches_per_step(),
             trainers == "cpu" ? fmt::format(" --threads {}", spec.threads()) : "") +
         gpus_text(plan);
}

std::string rebalanced_text(const v1::JobEvent::Rebalanced& change) {
  return row("samplers", "now {}: {}", change.samplers(), change.reason());
}

std::string process_text(const v1::Process& process) {
  const bool worker = process.role() == "sampler" || process.role() == "trainer";
  return row("process", "{:<12} pid {:<8} {}http://{}/metrics",
             worker ? fmt::format("{} {}", process.role(), process.rank()) : process.role(),
             process.pid(), process.device().starts_with("cuda") ? process.device() + "  " : "",
             process.metrics_address());
}

std::string epoch_text(const v1::Epoch& epoch, std::uint64_t epochs) {
  std::string text = fmt::format("epoch {:>{}}/{}  loss {:.4f}", epoch.epoch(),
                                 std::to_string(epochs).size(), epochs, epoch.train_loss());
  if (epoch.has_train_accuracy())
    text += fmt::format("  train {:>6}", percent(epoch.train_accuracy()));
  if (epoch.has_valid_accuracy())
    text += fmt::format("  valid {:>6}", percent(epoch.valid_accuracy()));
  return text +
         fmt::format("  {:>7}{}\n", human_seconds(epoch.seconds()), epoch.best() ? "  best" : "");
}

std::string progress_text(const v1::Job& job, std::size_t bar_width) {
  const v1::Progress& progress = job.progress();
  if (job.state() != v1::JOB_STATE_RUNNING) {
    return fmt::format("loading and checking the dataset{}, {}",
                       job.plan().provisional() ? ", and timing the workers" : "",
                       human_seconds(progress.seconds()));
  }
  if (progress.steps() == 0) return "starting the first step";
  const double share =
      per(static_cast<double>(progress.trainers().batches()), progress.total_batches());
  std::string doing = fmt::format("loss {:.3f}", progress.loss());
  if (progress.phase() == v1::PHASE_VALID) doing = "validating";
  if (progress.phase() == v1::PHASE_TEST) doing = "testing";
  return fmt::format(
      "{}{:3.0f}%  step {}/{}  {:.1f} steps/s  {} left  {}", bar(share, bar_width),
      std::floor(100 * share), commas(progress.steps()), commas(progress.total_steps()),
      1 / per(progress.step_seconds(), progress.steps()), human_seconds(seconds_left(job)), doing);
}

std::string saved_text(const v1::Job& job) {
  if (!job.has_model()) return "";
  return row("saved", "{}/model.safetensors (epoch {}, step {})", job.spec().out_dir(),
             job.model().epoch(), commas(job.model().steps()));
}

std::string summary_text(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  const v1::SavedModel& model = job.model();
  const v1::Work& trained = progress.trainers();
  std::vector<std::string> scores;
  if (model.has_test_accuracy()) scores.push_back("test " + percent(model.test_accuracy()));
  if (model.has_valid_accuracy()) {
    scores.push_back(fmt::format("validation {} (best, at epoch {})",
                                 percent(model.valid_accuracy()), model.epoch()));
  }
  std::string text = scores.empty() ? "" : row("accuracy", "{}", fmt::join(scores, ", "));
  text += row("time", "{}, of which {} loading and {} in {} ({:.1f} ms each, {} edges a batch)",
              human_seconds(progress.seconds()), human_seconds(progress.load_seconds()),
              human_seconds(progress.step_seconds()), counted(progress.steps(), "step"),
              1000 * per(progress.step_seconds(), progress.steps()),
              commas(trained.train_edges() / std::max<std::uint64_t>(1, trained.train_batches())));
  text += row("trainers", "{}", shares(trained, "batches"));
  text += row("samplers", "{}", shares(progress.samplers(), "free slots"));
  if (const std::optional<double> rate = hit_rate(trained)) {
    text += row("cache", "served {} of the reads; {} came from the tier below", percent(*rate),
                human_bytes(trained.moved_bytes()));
  }
  text +=
      row("limit", "{}",
          limiting_side(progress) == "samplers"
              ? "the samplers: trainers waited for batches. Try more --samplers or --queue-slots."
              : "the trainers: the samplers kept ahead of them.");
  return text + saved_text(job);
}

}  // namespace millrace
