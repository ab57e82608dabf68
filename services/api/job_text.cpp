#include "services/api/job_text.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "artifacts/resume.h"
#include "base/text.h"
#include "job/checks.h"
#include "job/evaluation.h"
#include "job/shapes.h"
#include "services/api/job_spec.h"
#include "services/api/job_state.h"
#include "services/api/messages.h"
#include "services/api/plain_text.h"
#include "services/api/spec_fields.h"

namespace millrace {
namespace {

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
    trainers += fmt::format(" on {}, in {}", devices, name_of(to_config(spec).precision));
  } else {
    trainers += fmt::format(" with {}{}, on the CPU with {}{}", counted(spec.threads(), "thread"),
                            spec.trainers() > 1 ? " each" : "", plan.matrix_library(),
                            spec.precision() == v1::PRECISION_BF16 ? ", in bf16" : "");
  }
  std::string text = row("workers", "{}{}, {}",
                         spec.hosts() > 1 ? fmt::format("on each of {} hosts, ", spec.hosts()) : "",
                         samplers, trainers);
  if (plan.provisional()) text += row("", "a first guess, until a few batches have been timed");
  for (const std::string_view line : absl::StrSplit(plan.reason(), '\n', absl::SkipEmpty()))
    text += row("", "{}", line);
  return text;
}

std::string item_rows(const google::protobuf::RepeatedPtrField<v1::Plan::Item>& items) {
  std::size_t width = 8;
  for (const v1::Plan::Item& item : items) width = std::max(width, item.name().size());
  std::string text;
  for (const v1::Plan::Item& item : items) {
    text += row("", "{:<{}}{:>8}  {}", item.name(), width + 1, human_bytes(item.bytes()),
                item.detail());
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

/// The workers that a timing chose, why, and the flags that choose them again.
std::string placed_text(const v1::JobSpec& spec, const v1::Plan& plan) {
  if (plan.reason().empty()) return workers_text(spec, plan);  // It was moved, and not timed.
  const std::string trainers = device_list(spec.trainer_devices());
  return workers_text(spec, plan) +
         row("repeat",
             "--samplers {} --sampler-devices {} --trainers {} --trainer-devices {} "
             "--batches-per-step {}{}{}",
             spec.samplers(), device_list(spec.sampler_devices()), spec.trainers(), trainers,
             spec.batches_per_step(),
             spec.trainer_shares().empty()
                 ? ""
                 : fmt::format(" --trainer-shares {}", fmt::join(spec.trainer_shares(), ",")),
             trainers == "cpu" ? fmt::format(" --threads {}", spec.threads()) : "") +
         gpus_text(plan);
}

/// Nothing for a job that has only one.
std::string on_node(const std::string& node, const v1::JobSpec& spec) {
  return spec.hosts() > 1 && !node.empty() ? "  on " + node : "";
}

std::string process_text(const v1::Process& process, const v1::JobSpec& spec) {
  const bool worker = is_worker(process);
  return row("process", "{:<12} pid {:<8} {}http://{}/metrics{}",
             worker ? fmt::format("{} {}", process.role(), process.rank()) : process.role(),
             process.pid(), process.device().starts_with("cuda") ? process.device() + "  " : "",
             process.metrics_address(), on_node(process.node(), spec));
}

std::string epoch_text(const v1::Epoch& epoch, const v1::Job& job) {
  const std::uint64_t epochs = job.progress().total_epochs();
  std::string text =
      fmt::format("epoch {:>{}}{}  loss {:.4f}", epoch.epoch(), std::to_string(epochs).size(),
                  epochs > 0 ? fmt::format("/{}", epochs) : "", epoch.train_loss());
  if (epoch.has_train_accuracy())
    text += fmt::format("  train {:>6}", percent(epoch.train_accuracy()));
  const Metric metric = leading_metric(job);
  if (const auto value = from_message(epoch.valid_measures()).at(metric))
    text += fmt::format("  valid {}{:>6}{}",
                        metric == kAccuracy ? "" : fmt::format("{} ", kMetricNames.at(metric)),
                        value_text(metric, *value), for_positive(metric, epoch.positive_class()));
  text += fmt::format("  {:>7}{}\n", human_seconds(epoch.seconds()), epoch.best() ? "  best" : "");
  if (epoch.stops_early())
    text +=
        row("stopping", "early: no new best in {}", counted(job.spec().patience(), "validation"));
  return text;
}

std::string model_text(const v1::SavedModel& model, const v1::Job& job) {
  const Metric metric = leading_metric(job);
  if (const auto value = from_message(model.test_measures()).at(metric))
    return row("tested", "{} {}{}", kMetricNames.at(metric), value_text(metric, *value),
               for_positive(metric, model.positive_class()));
  return row("saved", "the model of epoch {}, step {}", model.epoch(), commas(model.steps()));
}

std::string memory_text(const v1::JobSpec& spec, const v1::Plan& plan) {
  std::string text = row("memory", "at most {}, of {} {}", human_bytes(plan.needed_bytes()),
                         human_bytes(plan.available_bytes()), plan.available_source());
  text += item_rows(plan.memory()) + gpus_text(plan);
  text += row("output", "{}", spec.out_dir());
  for (const std::string& warning : plan.warnings()) text += fmt::format("warning: {}\n", warning);
  return text;
}

std::string graph_row(const DatasetShape& dataset) {
  if (const Topology& topology = dataset.typed; topology.typed()) {
    const std::uint64_t types =
        std::ranges::count(topology.tables, false, &Topology::Table::of_edges);
    return row("", "{} of {}, {} in {}", counted(topology.nodes(), "node"), counted(types, "type"),
               counted(topology.edges(), "edge"),
               counted(topology.relations.size() - (topology.on_edges() ? 2 : 0), "relation"));
  }
  return row("", "{}, {}, {} in {}", counted(dataset.nodes, "node"), counted(dataset.edges, "edge"),
             counted(dataset.feature_dim, "feature"), name_of(dataset.feature_type));
}

std::string links_row(const JobConfig& config, const DatasetShape& dataset) {
  const Topology& topology = dataset.typed;
  Shares shares = config.edge_split;
  for (const Split split : std::span(kSplits).first(topology.timing ? kSplits.size() : 0))
    shares.at(split) =
        static_cast<double>(dataset.splits.at(split)) / static_cast<double>(dataset.seeds());
  const auto amount = [&](Split split) {
    const std::uint64_t listed = dataset.listed_links.at(split - 1);
    if (listed == 0) return percent(shares.at(split));
    return (shares.at(split) > 0 ? percent(shares.at(split)) + " and " : "") +
           counted(listed, "listed link");
  };
  return row("", "{} of the edges{} to train, {} to validate, {} to test", percent(shares[0]),
             topology.links
                 ? " of " + plain_text(topology.relations[*topology.links].name, kLongestName)
                 : "",
             amount(kValidSplit), amount(kTestSplit));
}

std::string embeddings_row(const Topology& topology) {
  std::vector<std::string> names;
  for (const Topology::Table& table : topology.tables) {
    if (table.learned > 0) names.push_back(plain_text(table.name, kLongestName));
  }
  if (names.empty()) return "";
  return row("learned", "{} for each of {}{}{}", counted(topology.embedding_width(), "value"),
             counted(topology.embeddings(), "node"), topology.typed() ? ": " : "",
             fmt::join(names, ", "));
}

std::string timing_row(const Topology& topology) {
  if (!topology.timing) return "";
  const Timing& timing = *topology.timing;
  const auto text = [&](Time time) { return time_text(time, timing.unit); };
  if (timing.examples == Timing::kLatest)
    return row("times", "the examples have none, and see all events up to {}",
               text(timing.training_end));
  const std::string_view sees = timing.examples == Timing::kEvents ? "before" : "up to";
  if (!topology.links)
    return row("times", "an example sees the events {} its time; training ends at {}", sees,
               text(timing.training_end));
  // An end is the last instant of its period.
  const auto end = [&](Time time) {
    return time % kSecond == kSecond - 1 ? "before " + text(time + 1) : "up to " + text(time);
  };
  return row("times",
             "an event sees those before it; training takes those {}, and validation those {}",
             end(timing.training_end), end(timing.validation_end));
}

/// A table that grows and lacks its times would show the future.
std::string untimed_row(const Topology& topology) {
  std::vector<std::string> names;
  for (const Topology::Table& table : topology.tables) {
    if (!table.timed && !table.of_edges) names.push_back(plain_text(table.name, kLongestName));
  }
  for (std::uint32_t r = 0; const Topology::Relation& relation : topology.relations) {
    if (!relation.timed && !topology.tables[relation.target].timed &&
        relation.reverse.value_or(r) >= r && !topology.is_end(r))
      names.push_back(plain_text(relation.name, kLongestName));
    ++r;
  }
  if (!topology.timing || names.empty()) return "";
  return row("", "without times, and so always seen: {}", fmt::join(names, ", "));
}

std::string prediction_plan_text(const v1::JobSpec& spec, const v1::Plan& plan) {
  const v1::PredictionSpec& asked = spec.prediction();
  const std::string list = asked.nodes() + asked.pairs();
  return row("dataset", "{}", spec.dataset()) + graph_row(from_message(plan.dataset())) +
         row("model", "{}",
             asked.has_job_id() ? "that of job " + asked.job_id() : asked.model_path()) +
         row("predict", "for {}, {}", list.empty() ? "every node" : "what " + list + " lists",
             spec.device() == v1::DEVICE_CUDA ? "on a GPU"
                                              : "with " + counted(spec.threads(), "thread")) +
         memory_text(spec, plan);
}

std::string caution_row(const v1::SavedModel& model, const Metrics& test) {
  const auto scores = by_name<std::map<std::string_view, double>>(test);
  const auto judged = scores.find(model.judged_by());
  if (judged == scores.end() || !model.beats_baseline()) return "";
  const std::string_view advice = leak_advice(judged->first, judged->second);
  return advice.empty() ? "" : row("check", "{}", advice);
}

/// Those of the test, if there was one.
std::string baselines_text(const v1::SavedModel& model, Metric metric) {
  const bool tested = !model.test_measures().empty();
  std::string text;
  if (const auto trivial =
          from_message(tested ? model.test_baseline() : model.valid_baseline()).at(metric))
    text += fmt::format("; {} {}", judges_suggestions(metric) ? "popularity" : "baseline",
                        value_text(metric, *trivial));
  if (const auto rule =
          from_message(tested ? model.test_adamic_adar() : model.valid_adamic_adar()).at(metric))
    text += ", Adamic-Adar " + value_text(metric, *rule);
  return text;
}

}  // namespace

std::string predictions_text(const v1::Predictions& written) {
  return fmt::format("{} of {}", counted(written.rows(), "row"), written.output());
}

std::string percent(double share) {
  return fmt::format("{:.1f}%", 100 * share);
}

std::string shape_text(const DatasetShape& shape) {
  std::string labels = counted(shape.classes, "class", "classes");
  if (shape.has_targets())
    labels = counted(shape.classes, shape.task->labels == LabelKind::kFlags ? "label" : "value") +
             (shape.typed.on_edges() ? " an edge" : " a node");
  const Topology& topology = shape.typed;
  return (topology.typed()
              ? graph_row(shape) +
                    row("target", "{}, for {}: {}", plain_text(topology.target, kLongestName),
                        plain_text(topology.tables[topology.seeds[0]].name, kLongestName), labels)
              : row("", "{}, {}, {} in {}, {}", counted(shape.nodes, "node"),
                    counted(shape.edges, "edge"), counted(shape.feature_dim, "feature"),
                    name_of(shape.feature_type), labels)) +
         row("", "{} to train, {} to validate, {} to test", commas(shape.splits[kTrainSplit]),
             commas(shape.splits[kValidSplit]), commas(shape.splits[kTestSplit]));
}

std::string plan_text(const v1::JobSpec& spec, const v1::Plan& plan) {
  if (spec.has_prediction()) return prediction_plan_text(spec, plan);
  const DatasetShape dataset = from_message(plan.dataset());
  const JobConfig config = to_config(spec);
  const ModelShape model = model_shape(config, shape_for(config, dataset));
  std::vector widths{dataset.typed.typed() ? "inputs" : fmt::to_string(model.inputs(0))};
  for (std::uint64_t layer = 0; layer < model.layers; ++layer)
    widths.push_back(fmt::to_string(model.outputs(layer)));

  std::string text = row("dataset", "{}", spec.dataset());
  text +=
      !config.on_links() ? shape_text(dataset) : graph_row(dataset) + links_row(config, dataset);
  if (config.snapshot)
    text += row("times",
                "training takes the earliest edges as one graph, and later new pairs are held out");
  text += timing_row(dataset.typed) + untimed_row(dataset.typed);
  const char* title = "inputs";
  for (const std::string_view line : absl::StrSplit(plan.inputs(), '\n', absl::SkipEmpty()))
    text += row(std::exchange(title, ""), "{}", line);
  text += embeddings_row(model.topology);
  text +=
      row("model", "{} {}, fanout {}, dropout {}, {}", model.type->title, fmt::join(widths, " > "),
          fmt::join(spec.fanout(), " "), spec.dropout(), counted(parameter_count(model), "weight"));
  if (const Settings unusual = unusual_settings(config); !unusual.empty()) {
    std::vector<std::string> flags;
    for (const auto& [name, value] : unusual)
      flags.push_back(value == "true" ? name : fmt::format("{} {}", name, value));
    text += row("", "{}", fmt::join(flags, ", "));
  }
  text += row("training", "{}, {} of {} a step, lr {}, weight decay {}, seed {}",
              spec.has_max_steps() ? "up to " + counted(spec.max_steps(), "step")
                                   : counted(spec.epochs(), "epoch"),
              counted(spec.batches_per_step(), "batch", "batches"), commas(spec.batch_size()),
              spec.learning_rate(), spec.weight_decay(), spec.seed());
  if (const std::string flags = choices_as_flags(spec); !flags.empty())
    text += row("chosen", "{}", flags);
  text += workers_text(spec, plan);
  return text + memory_text(spec, plan);
}

std::string EventFormatter::format(const v1::JobEvent& event, const v1::Job& job) {
  if (event.has_assigned()) spec_ = event.assigned().spec();
  const v1::JobSpec& spec = spec_ ? *spec_ : job.spec();
  switch (event.event_case()) {
    case v1::JobEvent::kAssigned:
      return event.assigned().nodes_size() > 1
                 ? row("nodes", "{}", fmt::join(event.assigned().nodes(), ", "))
                 : row("node", "{}", event.assigned().node());
    case v1::JobEvent::kPlanned:
      return plan_text(spec, event.planned());
    case v1::JobEvent::kPlaced:
      return placed_text(event.placed().spec(), event.placed().plan());
    case v1::JobEvent::kLoaded:
      return row("loaded", "in {}", human_seconds(event.loaded().load_seconds()));
    case v1::JobEvent::kProcess:
      return process_text(event.process(), spec);
    case v1::JobEvent::kRebalanced:
      return row("samplers", "now {}: {}{}", event.rebalanced().samplers(),
                 event.rebalanced().reason(), on_node(event.rebalanced().node(), spec));
    case v1::JobEvent::kEpoch:
      return epoch_text(event.epoch(), job);
    case v1::JobEvent::kSaved:
      return model_text(event.saved(), job);
    case v1::JobEvent::kPredicted:
      return row("predicted", "{}", predictions_text(event.predicted()));
    case v1::JobEvent::kWarning:
      return "warning: " + event.warning() + "\n";
    case v1::JobEvent::kOutput:
      return event.output() + "\n";
    case v1::JobEvent::kCancelling:
      return row("stopping", "on request");
    case v1::JobEvent::kRequeued:
      return row("queued", "again: {}", event.requeued().reason());
    case v1::JobEvent::kRestarted:
      return row("restart", "{} {}", absl::StrReplaceAll(event.restarted().reason(), {{"\n", " "}}),
                 event.restarted().rollback() ? "The workers start again." : "It is replaced.");
    case v1::JobEvent::kCheckpointed:
      return row("saved", "a checkpoint of step {}, in {}", commas(event.checkpointed().steps()),
                 human_seconds(event.checkpointed().seconds()));
    case v1::JobEvent::kResumed:
      return row("resumed", "from the checkpoint of step {}", commas(event.resumed()));
    case v1::JobEvent::kEnded:
      if (event.ended().has_failure())
        return row("failed", "{}", event.ended().failure().message());
      return name_of(event.ended().state()) + "\n";
    case v1::JobEvent::EVENT_NOT_SET:
      break;
  }
  return "";
}

std::string value_text(Metric metric, double value) {
  return metric == kAccuracy ? percent(value) : fmt::format("{:#.4g}", value);
}

std::string for_positive(Metric metric, const std::string& positive_class) {
  const bool ranks = metric == kRocAuc || metric == kPrAuc;
  return ranks && !positive_class.empty() ? " for " + excerpt(positive_class) : "";
}

Metric leading_metric(const v1::Job& job) {
  const JobConfig config = to_config(job.spec());
  return selected_metric(config, shape_for(config, from_message(job.plan().dataset())));
}

std::optional<std::string> score_text(const v1::Job& job) {
  const Metric metric = leading_metric(job);
  for (const auto& [split, value] :
       {std::pair("test", from_message(job.model().test_measures()).at(metric)),
        {"validation", from_message(job.model().valid_measures()).at(metric)}}) {
    if (value)
      return fmt::format("{} {} {}{}", split, kMetricNames.at(metric), value_text(metric, *value),
                         for_positive(metric, job.model().positive_class()));
  }
  return std::nullopt;
}

std::string scores_text(const v1::Job& job) {
  const Metric leading = leading_metric(job);
  const Metrics test = from_message(job.model().test_measures());
  const Metrics valid = from_message(job.model().valid_measures());

  std::string text;
  for (std::size_t i = 0; i < test.size(); ++i) {
    const auto metric = static_cast<Metric>(i);
    std::vector<std::string> scores;
    if (const auto value = test.at(i)) scores.push_back("test " + value_text(metric, *value));
    if (const auto value = valid.at(i)) {
      scores.push_back(
          "validation " + value_text(metric, *value) +
          (metric == leading ? fmt::format(" (best, at epoch {})", job.model().epoch()) : ""));
    }
    if (scores.empty() || (metric == kLoss && leading != kLoss)) continue;
    text += row(kMetricNames.at(i), "{}{}", fmt::join(scores, ", "),
                baselines_text(job.model(), metric));
  }
  if (text.empty()) return text;
  if (!job.model().positive_class().empty())
    text += row("positive", "{}", excerpt(job.model().positive_class()));
  if (job.model().has_beats_baseline()) {
    const Task& task = *shape_for(to_config(job.spec()), from_message(job.plan().dataset())).task;
    text += row("baseline", "{}, which the model {}",
                job.model().baseline().empty() ? task.baseline : job.model().baseline(),
                job.model().beats_baseline() ? "beats" : "does not beat");
    text += caution_row(job.model(), test);
  }
  if (job.model().refitted())
    text += row("refit",
                "these figures are of the first pass; the saved model was trained again on all the "
                "splits, for {}",
                counted(job.model().steps(), "step"));
  return text;
}

}  // namespace millrace
