#include "cli/service_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>
#include <vector>

#include "base/text.h"
#include "cli/job_display.h"
#include "report/html.h"
#include "services/api/job_state.h"
#include "services/api/job_text.h"

namespace millrace {
namespace {

std::string local_time(const google::protobuf::Timestamp& stamp) {
  const std::time_t seconds = stamp.seconds();
  std::tm local{};
  localtime_r(&seconds, &local);
  return fmt::format("{:%Y-%m-%d %H:%M:%S}", local);
}

std::string state_text(const v1::Job& job) {
  return job.cancel_requested() && !is_final(job.state()) ? "stopping" : name_of(job.state());
}

/// The one thing most worth knowing of a job in its state.
std::string remark(const v1::Job& job) {
  const v1::SavedModel& model = job.model();
  if (!job.waiting_for().empty()) return "waits for " + job.waiting_for();
  if (is_active(job.state())) return progress_text(job, 0);
  if (job.has_failure())
    return job.failure().message().substr(0, job.failure().message().find('\n'));
  if (job.state() == v1::JOB_STATE_SUCCEEDED && job.has_predictions())
    return predictions_text(job.predictions());
  if (const std::optional<std::string> score = score_text(job)) return *score;
  return job.has_model() ? "a model of " + counted(model.steps(), "step") : "";
}

}  // namespace

std::string status_text(const v1::Job& job) {
  std::string text = row("job", "{}", job.id());
  if (!job.spec().display_name().empty()) text += row("name", "{}", job.spec().display_name());
  text += row("dataset", "{}", job.spec().dataset());
  text +=
      row("state", "{}{}", state_text(job),
          job.nodes().empty() ? ""
                              : fmt::format(", on {} {}", job.nodes_size() > 1 ? "nodes" : "node",
                                            fmt::join(job.nodes(), ", ")));
  text += row("submitted", "{}", local_time(job.create_time()));
  if (job.has_start_time()) text += row("started", "{}", local_time(job.start_time()));
  if (job.has_end_time()) text += row("ended", "{}", local_time(job.end_time()));
  if (job.restarts() > 0 && job.state() != v1::JOB_STATE_SUCCEEDED)
    text += row("restarts", "{}: `millrace logs {}` says why", job.restarts(), job.id());
  if (!job.waiting_for().empty()) {
    text += row("waiting", "for {}", job.waiting_for());
  } else if (is_active(job.state())) {
    text += row("progress", "{}", absl::StripAsciiWhitespace(progress_text(job, 0)));
  }
  text += job.state() == v1::JOB_STATE_SUCCEEDED ? summary_text(job) : saved_text(job);
  for (const std::string& warning : job.warnings()) text += fmt::format("warning: {}\n", warning);
  if (job.has_failure()) text += fmt::format("error: {}\n", job.failure().message());
  return text;
}

std::string jobs_table(const v1::ListJobsResponse& list) {
  std::vector<Cells> rows{{"JOB", "NAME", "DATASET", "STATE", "NODE", "SUBMITTED", "DETAIL"}};
  for (const v1::Job& job : list.jobs()) {
    rows.push_back(
        {job.id(), job.spec().display_name(), job.spec().dataset(), state_text(job),
         job.node() + (job.nodes_size() > 1 ? fmt::format(" +{}", job.nodes_size() - 1) : ""),
         local_time(job.create_time()), std::string(absl::StripAsciiWhitespace(remark(job)))});
  }
  return TextTable{rows}.text();
}

std::string nodes_table(const v1::ListNodesResponse& list) {
  std::vector<Cells> rows{
      {"NODE", "STATE", "JOBS", "CORES USED", "MEMORY USED", "GPUS USED", "LOADED DATASETS"}};
  for (const v1::Node& node : list.nodes()) {
    Cells datasets;
    for (const v1::LoadedDataset& loaded : node.datasets())
      datasets.push_back(
          fmt::format("{} ({})", loaded.dataset(), human_bytes(loaded.size_bytes())));
    rows.push_back(
        {node.name(), node.ready() ? "ready" : "not ready", std::to_string(node.job_ids_size()),
         fmt::format("{} of {}", node.used_cores(), node.cores()),
         human_bytes(node.used_memory_bytes()) +
             (node.ready() ? " of " + human_bytes(node.memory_bytes()) : ""),
         node.gpus().empty()
             ? ""
             : fmt::format("{} of {}", std::ranges::count_if(node.gpus(), &v1::Gpu::taken),
                           node.gpus_size()),
         fmt::to_string(fmt::join(datasets, ", "))});
  }
  return TextTable{rows}.text();
}

std::string log_text(const v1::ListLogEntriesResponse& list) {
  std::string text;
  for (const v1::LogEntry& entry : list.log_entries()) {
    for (const std::string_view line : absl::StrSplit(entry.text(), '\n'))
      text += fmt::format("{}  {}\n", local_time(entry.log_time()), line);
  }
  return text;
}

}  // namespace millrace
