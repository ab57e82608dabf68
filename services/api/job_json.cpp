#include "services/api/job_json.h"

#include <google/protobuf/util/time_util.h>

#include <nlohmann/json.hpp>

#include <fmt/ranges.h>

#include "base/version.h"
#include "job/options.h"
#include "services/api/job_spec.h"
#include "services/api/job_state.h"
#include "services/api/messages.h"
#include "services/api/spec_fields.h"
#include "worker/meter.h"

namespace millrace {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;

Json value_if(bool present, const Json& value) {
  return present ? value : Json();
}

Json header(std::string_view state) {
  return {{"format_version", kFormatVersion}, {"millrace_version", version()}, {"state", state}};
}

std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json describe(const MetricMap& metrics) {
  return by_name<Json>(from_message(metrics));
}

/// Null if it has no value, or the job has no use for it.
Json describe(const Option& option, const JobConfig& config) {
  Json items = Json::array();
  for (const std::string& word : option.read(config)) {
    if (option.type == Option::kNumber) {
      items.push_back(Json::parse(word).get<double>());
    } else {
      items.push_back(option.type == Option::kFlag || option.type == Option::kInteger
                          ? Json::parse(word)
                          : Json(word));
    }
  }
  if (option.type == Option::kDevice) return items;
  if (items.empty() || (option.type != Option::kFlag && !option.applies_to(config))) return {};
  return option.is_list ? items : items[0];
}

Json text_or_null(const std::string& text) {
  return value_if(!text.empty(), text);
}

Json prediction_options(const v1::JobSpec& spec) {
  const v1::PredictionSpec& asked = spec.prediction();
  return {{"dataset", spec.dataset()},
          {"out", spec.out_dir()},
          {"model_job", text_or_null(asked.job_id())},
          {"model_path", text_or_null(asked.model_path())},
          {"nodes", text_or_null(asked.nodes())},
          {"pairs", text_or_null(asked.pairs())},
          {"output", text_or_null(asked.output())},
          {"type", text_or_null(asked.type())},
          {"at", text_or_null(asked.at())},
          {"format", text_or_null(asked.format())},
          {"top", value_if(asked.has_top(), asked.top())},
          {"top_k", value_if(asked.has_top_k(), asked.top_k())},
          {"threads", spec.threads()},
          {"memory_limit", value_if(spec.has_memory_limit_bytes(), spec.memory_limit_bytes())},
          {"max_restarts", spec.max_restarts()},
          {"stall_seconds", spec.stall_seconds()}};
}

Json describe(const v1::Predictions& written) {
  return {{"output", written.output()},
          {"rows", written.rows()},
          {"columns", std::vector(written.columns().begin(), written.columns().end())},
          {"files", std::vector(written.files().begin(), written.files().end())},
          {"device", written.device()}};
}

Json options_json(const v1::JobSpec& spec) {
  if (spec.has_prediction()) return prediction_options(spec);
  const JobConfig config = to_config(spec);
  Json json;
  for (const Option& option : options()) {
    if (option.in_results) json[option.result_key()] = describe(option, config);
  }
  json["cache_policy"] = cache_policy(config).name;
  return json;
}

/// The words of a command that trains the same model. It spells out what was chosen.
Words command_of(const v1::JobSpec& spec) {
  const JobConfig config = to_config(spec);
  Words words{"millrace", "train", spec.dataset()};
  for (const Option& option : options()) {
    const Words value = option.get(config);
    const bool matters = option.shapes_model() || option.key == "defaults" ||
                         option.key == "precision" || option.key == "timing_only";
    const bool is_off = value == Words{"false"} && option.default_text.empty();
    if (!matters || is_off || get_words(spec, option).empty() || !option.applies_to(config))
      continue;
    const std::string joined = fmt::to_string(fmt::join(value, ","));
    words.push_back(joined == "true" && option.type == Option::kFlag
                        ? option.flag()
                        : fmt::format("{}={}", option.flag(), joined));
  }
  return words;
}

Json describe(const google::protobuf::RepeatedPtrField<v1::Plan::Item>& items) {
  Json memory = Json::object();
  for (const v1::Plan::Item& item : items) memory[item.name()] = item.bytes();
  return memory;
}

Json describe(const v1::Plan& plan) {
  Json gpus = Json::array();
  for (const v1::Plan::GpuUse& use : plan.gpus()) {
    gpus.push_back({{"device", use.gpu().device()},
                    {"name", use.gpu().name()},
                    {"cache_rows", use.cache_rows()},
                    {"holds_graph", use.holds_graph()},
                    {"memory_bytes", describe(use.memory())},
                    {"needed_bytes", use.needed_bytes()},
                    {"available_bytes", use.gpu().free_bytes()}});
  }
  const Topology topology = from_message(plan.dataset()).topology();
  return {{"nodes", topology.nodes()},
          {"edges", topology.edges()},
          {"topology", topology.typed() ? Json::parse(to_json(topology)) : Json()},
          {"feature_dim", plan.dataset().feature_dim()},
          {"inputs", plan.dataset().encoded_dim() > 0 ? plan.dataset().encoded_dim()
                                                      : plan.dataset().feature_dim()},
          {"classes", plan.dataset().classes()},
          {"feature_dtype", name_of(from_message(plan.feature_dtype()))},
          {"feature_store", plan.features_mapped() ? "mapped" : "memory"},
          {"graph_store", plan.graph_mapped() ? "mapped" : "memory"},
          {"slot_bytes", plan.slot_bytes()},
          {"matrix_library", plan.matrix_library()},
          {"memory_bytes", describe(plan.memory())},
          {"needed_bytes", plan.needed_bytes()},
          {"available_bytes", plan.available_bytes()},
          {"cache_rows", plan.cache_rows()},
          {"gpus", gpus},
          {"provisional", plan.provisional()},
          {"reason", text_or_null(plan.reason())}};
}

Json describe(const v1::Work& work) {
  Json seconds = Json::object();
  for (const std::string_view stage : kStageNames) {
    if (work.stage_seconds().contains(stage)) seconds[stage] = seconds_in(work, stage);
  }
  return {{"batches", work.batches()},
          {"seeds", work.seeds()},
          {"edges", work.edges()},
          {"feature_bytes", work.feature_bytes()},
          {"moved_bytes", work.moved_bytes()},
          {"stage_seconds", seconds}};
}

Json ratio(double amount, std::uint64_t count) {
  return count > 0 ? Json(amount / static_cast<double>(count)) : Json();
}

/// What a server knows of a job besides its result.
Json standing(const v1::Job& job) {
  const auto time = [](bool known, const google::protobuf::Timestamp& stamp) {
    return value_if(known, google::protobuf::util::TimeUtil::ToString(stamp));
  };
  return {{"name", text_or_null(job.spec().display_name())},
          {"request_id", text_or_null(job.request_id())},
          {"node", text_or_null(job.node())},
          {"nodes", std::vector(job.nodes().begin(), job.nodes().end())},
          {"waiting_for", text_or_null(job.waiting_for())},
          {"cancel_requested", job.cancel_requested()},
          {"total_steps", value_if(job.progress().total_steps() > 0, job.progress().total_steps())},
          {"create_time", time(job.has_create_time(), job.create_time())},
          {"start_time", time(job.has_start_time(), job.start_time())},
          {"end_time", time(job.has_end_time(), job.end_time())}};
}

Json describe(const v1::Node& node) {
  Json gpus = Json::array();
  for (const v1::Gpu& gpu : node.gpus()) {
    gpus.push_back({{"device", gpu.device()},
                    {"name", gpu.name()},
                    {"total_bytes", gpu.total_bytes()},
                    {"free_bytes", gpu.free_bytes()},
                    {"taken", gpu.taken()}});
  }
  Json datasets = Json::array();
  for (const v1::LoadedDataset& loaded : node.datasets())
    datasets.push_back({{"dataset", loaded.dataset()},
                        {"bytes", loaded.size_bytes()},
                        {"in_use", loaded.in_use()}});
  return {{"name", node.name()},
          {"ready", node.ready()},
          {"cores", node.cores()},
          {"used_cores", node.used_cores()},
          {"memory_bytes", node.memory_bytes()},
          {"used_memory_bytes", node.used_memory_bytes()},
          {"gpus", gpus},
          {"job_ids", std::vector(node.job_ids().begin(), node.job_ids().end())},
          {"datasets", datasets},
          {"metrics_address", node.metrics_address()}};
}

Json result(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  const v1::Work& trained = progress.trainers();
  const v1::SavedModel& model = job.model();
  const auto limit = limiting_side(progress);
  Json json = header(name_of(job.state()));
  json.update(Json{
      {"error", value_if(job.has_failure(), job.failure().message())},
      {"job_id", job.id()},
      {"kind", job.spec().has_prediction() ? "prediction" : "training"},
      {"steps", progress.steps()},
      {"epochs", progress.epoch()},
      {"best_epoch", value_if(from_message(model.valid_measures()) != Metrics(), model.epoch())},
      {"valid_accuracy", value_if(model.has_valid_accuracy(), model.valid_accuracy())},
      {"test_accuracy", value_if(model.has_test_accuracy(), model.test_accuracy())},
      {"valid_measures", describe(model.valid_measures())},
      {"test_measures", describe(model.test_measures())},
      {"valid_baseline", describe(model.valid_baseline())},
      {"test_baseline", describe(model.test_baseline())},
      {"valid_adamic_adar", describe(model.valid_adamic_adar())},
      {"test_adamic_adar", describe(model.test_adamic_adar())},
      {"beats_baseline", value_if(model.has_beats_baseline(), model.beats_baseline())},
      {"baseline", text_or_null(model.baseline())},
      {"judged_by", text_or_null(model.judged_by())},
      {"selected_by", text_or_null(model.selected_by())},
      {"data_digest", text_or_null(model.data_digest())},
      {"validation_digest", text_or_null(model.validation_digest())},
      {"positive_class", text_or_null(model.positive_class())},
      {"model", value_if(job.has_model(), job.spec().out_dir() + "/model.safetensors")},
      {"model_steps", value_if(job.has_model(), model.steps())},
      {"refitted", value_if(job.has_model(), model.refitted())},
      {"predictions", value_if(job.has_predictions(), describe(job.predictions()))},
      {"edges_per_batch",
       ratio(static_cast<double>(trained.train_edges()), trained.train_batches())},
      {"checkpoint_step", value_if(job.checkpoint_step() > 0, job.checkpoint_step())},
      {"restarts", job.restarts()},
      {"rebalances", job.rebalances()},
      {"cache_hit_rate", value_if(hit_rate(trained).has_value(), hit_rate(trained).value_or(0))},
      {"seconds", progress.seconds()},
      {"load_seconds", progress.load_seconds()},
      {"seconds_per_step", ratio(progress.step_seconds(), progress.timed_steps())},
      {"limited_by", value_if(limit.has_value(), limit.value_or(""))},
      {"samplers", describe(progress.samplers())},
      {"trainers", describe(trained)},
      {"options", options_json(job.spec())},
      {"chosen", std::vector(job.spec().chosen().begin(), job.spec().chosen().end())},
      {"command", job.spec().has_prediction() ? Json() : Json(command_of(job.spec()))},
      {"plan", value_if(job.has_plan(), describe(job.plan()))},
      {"warnings", std::vector(job.warnings().begin(), job.warnings().end())}});
  return json;
}

std::string list_json(const char* key, Json items, const Json& more = Json::object()) {
  Json json = header("succeeded");
  json["error"] = nullptr;
  json.update(more);
  json[key] = std::move(items);
  return text_of(json, 2);
}

}  // namespace

std::string result_json(const v1::Job& job) {
  return text_of(result(job), 2);
}

std::string job_json(const v1::Job& job) {
  Json json = result(job);
  json.update(standing(job));
  return text_of(json, 2);
}

std::string jobs_json(const v1::ListJobsResponse& list) {
  Json jobs = Json::array();
  for (const v1::Job& job : list.jobs()) {
    const Json whole = result(job);
    Json brief{{"job_id", job.id()}, {"dataset", job.spec().dataset()}};
    for (const char* const key :
         {"kind", "state", "error", "steps", "valid_accuracy", "test_accuracy", "valid_measures",
          "test_measures", "valid_baseline", "test_baseline", "beats_baseline", "positive_class",
          "restarts"})
      brief[key] = whole.at(key);
    brief.update(standing(job));
    jobs.push_back(std::move(brief));
  }
  return list_json("jobs", std::move(jobs), {{"total", list.total_size()}});
}

std::string nodes_json(const v1::ListNodesResponse& list) {
  Json nodes = Json::array();
  for (const v1::Node& node : list.nodes()) nodes.push_back(describe(node));
  return list_json("nodes", std::move(nodes));
}

std::string log_json(const v1::ListLogEntriesResponse& list) {
  Json entries = Json::array();
  for (const v1::LogEntry& entry : list.log_entries()) {
    entries.push_back({{"sequence", entry.sequence()},
                       {"time", google::protobuf::util::TimeUtil::ToString(entry.log_time())},
                       {"text", entry.text()}});
  }
  return list_json("entries", std::move(entries));
}

std::string names_json(const char* key, const std::vector<std::string>& names) {
  return list_json(key, names);
}

std::string plan_json(const v1::JobSpec& spec, const v1::Plan& plan) {
  Json json = header("planned");
  json["options"] = options_json(spec);
  json["chosen"] = std::vector(spec.chosen().begin(), spec.chosen().end());
  json["plan"] = describe(plan);
  json["warnings"] = std::vector(plan.warnings().begin(), plan.warnings().end());
  return text_of(json, 2);
}

std::string error_json(const Error& error) {
  Json json = header(name_of(ending_with(error).ended().state()));
  json["error"] = error.what();
  return text_of(json, 2);
}

std::string epoch_json(const v1::Epoch& epoch) {
  return text_of({{"format_version", kFormatVersion},
                  {"epoch", epoch.epoch()},
                  {"steps", epoch.steps()},
                  {"train_loss", epoch.train_loss()},
                  {"train_accuracy", value_if(epoch.has_train_accuracy(), epoch.train_accuracy())},
                  {"valid_loss", value_if(epoch.has_valid_loss(), epoch.valid_loss())},
                  {"valid_accuracy", value_if(epoch.has_valid_accuracy(), epoch.valid_accuracy())},
                  {"valid_measures", describe(epoch.valid_measures())},
                  {"positive_class", text_or_null(epoch.positive_class())},
                  {"seconds", epoch.seconds()}},
                 -1);
}

}  // namespace millrace
