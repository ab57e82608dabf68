#include "services/coordinator/services.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/strip.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <semaphore>
#include <string>

#include "base/version.h"
#include "millrace/v1/job_service.grpc.pb.h"
#include "services/api/job_state.h"
#include "services/api/job_text.h"
#include "services/api/plain_text.h"
#include "services/coordinator/admission.h"
#include "services/coordinator/paging.h"
#include "services/rpc/file_chunks.h"
#include "services/rpc/rpc.h"

namespace millrace {
namespace {

constexpr int kDefaultPage = 50;

/// Keeps a message well under the 4 MiB that clients accept by default.
constexpr int kEventsPerMessage = 500;

/// How soon a watcher notices that its client has gone, or that its job waits for something else.
constexpr std::chrono::milliseconds kWatchPeriod{250};

auto take_place(std::counting_semaphore<>& places, int limit, std::string_view what) {
  if (!places.try_acquire())
    fail(Kind::kNoRoom, "the server has {} {}, which is its limit. Try again later.", limit, what);
  return absl::Cleanup([&places] { places.release(); });
}

std::set<v1::JobState> states_in(const v1::ListJobsRequest& request) {
  std::set<v1::JobState> states;
  for (const int state : request.states()) {
    if (!v1::JobState_IsValid(state) || state == v1::JOB_STATE_UNSPECIFIED)
      fail(Kind::kInvalid, "states has {}, which no job of this release can be in.", state);
    states.insert(static_cast<v1::JobState>(state));
  }
  if (states.empty()) std::ranges::copy(job_states(), std::inserter(states, states.end()));
  return states;
}

v1::Node describe_node(NodeLink& link, const Ledger& ledger) {
  v1::Node node;
  node.set_name(link.name());
  node.set_cores(link.hello().cores());
  node.set_metrics_address(link.hello().metrics_address());
  node.set_used_cores(ledger.total().cores);
  node.set_used_memory_bytes(ledger.total().bytes());
  for (const std::string& id : ledger.job_ids()) node.add_job_ids(id);
  if (!link.ready()) return node;
  try {
    const v1::Survey survey = link.survey({});
    node.set_memory_bytes(survey.memory_bytes());
    *node.mutable_gpus() = survey.gpus().gpus();
    *node.mutable_datasets() = survey.loaded();
    node.set_ready(true);
  } catch (const Error& error) {
    spdlog::warn("node {} cannot describe itself: {}", link.name(), error.what());
  }
  return node;
}

/// The public API. Each call has a thread to itself, and holds no lock while it writes to its
/// client, so a slow client delays only itself.
class JobService final : public v1::JobService::Service {
 public:
  JobService(Cluster& cluster, JobTable& jobs, const Artifacts& artifacts, std::string token)
      : cluster_(&cluster),
        jobs_(&jobs),
        artifacts_(&artifacts),
        admission_(cluster, jobs, artifacts),
        token_(std::move(token)) {}

  grpc::Status GetServer(grpc::ServerContext* context, const v1::GetServerRequest* /*request*/,
                         v1::GetServerResponse* response) override {
    return serve_call(*context, token_, [&] {
      response->set_version(version());
      response->set_data_root(cluster_->policy().data_root.native());
    });
  }

  grpc::Status ValidateJob(grpc::ServerContext* context, const v1::ValidateJobRequest* request,
                           v1::ValidateJobResponse* response) override {
    return serve_call(*context, token_, [&] { *response = admission_.validate(request->spec()); });
  }

  grpc::Status SubmitJob(grpc::ServerContext* context, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override {
    return serve_call(*context, token_,
                      [&] { *response->mutable_job() = admission_.submit(*request); });
  }

  grpc::Status GetJob(grpc::ServerContext* context, const v1::GetJobRequest* request,
                      v1::GetJobResponse* response) override {
    return serve_call(*context, token_,
                      [&] { *response->mutable_job() = jobs_->get(request->job_id()); });
  }

  grpc::Status ListJobs(grpc::ServerContext* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    return serve_call(*context, token_, [&] {
      const std::set<v1::JobState> states = states_in(*request);
      const PageTokens tokens(
          fmt::format("jobs {}", fmt::join(std::vector<int>(states.begin(), states.end()), ",")));
      JobTable::Page page = jobs_->list(states, tokens.number(request->page_token(), INT64_MAX),
                                        page_size(request->page_size(), kDefaultPage));
      for (v1::Job& job : page.jobs) {
        job.clear_plan();
        job.clear_processes();
        job.clear_warnings();
        if (job.has_predictions()) job.mutable_predictions()->clear_columns();
        // A full page of long errors would pass the 4 MiB that clients accept by default.
        if (job.has_failure())
          job.mutable_failure()->set_message(plain_text(job.failure().message(), 1000));
        *response->add_jobs() = std::move(job);
      }
      if (page.next) response->set_next_page_token(tokens.make(std::to_string(*page.next)));
      response->set_total_size(static_cast<int>(page.total));
    });
  }

  grpc::Status WatchJob(grpc::ServerContext* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::WatchJobResponse>* stream) override {
    return serve_call(*context, token_, [&] {
      const auto place = take_place(watchers_, kMostWatchers, "watchers");
      const std::string& id = request->job_id();
      std::uint64_t sequence = request->after_sequence();
      std::optional<std::pair<std::uint64_t, std::string>> shown;
      while (!context->IsCancelled()) {
        const std::uint64_t revision = jobs_->revision(id);
        const v1::WatchJobResponse update = jobs_->history(id, sequence, kEventsPerMessage);
        const std::pair now(revision, update.job().waiting_for());
        const bool changed = std::exchange(shown, now) != now || !update.events().empty();
        if (changed && !stream->Write(update)) break;
        sequence += update.events_size();
        if (sequence < update.job().last_sequence()) continue;
        if (is_final(update.job().state())) return;
        jobs_->await_change(id, revision, Clock::now() + kWatchPeriod);
      }
      fail(Kind::kTimeout, "the stream was closed before the job ended.");
    });
  }

  grpc::Status CancelJob(grpc::ServerContext* context, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override {
    return serve_call(*context, token_, [&] {
      cluster_->cancel(request->job_id());
      *response->mutable_job() = jobs_->get(request->job_id());
    });
  }

  grpc::Status DeleteJob(grpc::ServerContext* context, const v1::DeleteJobRequest* request,
                         v1::DeleteJobResponse* /*response*/) override {
    return serve_call(*context, token_, [&] {
      const std::string& id = request->job_id();
      jobs_->erase(id, [&] { artifacts_->remove_all(id); });
      spdlog::info("job {} is deleted", id);
    });
  }

  grpc::Status ListLogEntries(grpc::ServerContext* context,
                              const v1::ListLogEntriesRequest* request,
                              v1::ListLogEntriesResponse* response) override {
    return serve_call(*context, token_, [&] {
      const PageTokens tokens("log " + request->job_id());
      std::uint64_t sequence = tokens.number(request->page_token(), 0);
      const v1::WatchJobResponse history = jobs_->history(
          request->job_id(), sequence, page_size(request->page_size(), kLargestPage));
      EventFormatter formatter;
      for (const v1::JobEvent& event : history.events()) {
        v1::LogEntry& entry = *response->add_log_entries();
        entry.set_sequence(sequence = event.sequence());
        *entry.mutable_log_time() = event.event_time();
        entry.set_text(absl::StripSuffix(formatter.format(event, history.job()), "\n"));
      }
      if (sequence < history.job().last_sequence())
        response->set_next_page_token(tokens.make(std::to_string(sequence)));
    });
  }

  grpc::Status ListArtifacts(grpc::ServerContext* context, const v1::ListArtifactsRequest* request,
                             v1::ListArtifactsResponse* response) override {
    return serve_call(*context, token_, [&] {
      for (const v1::Artifact& artifact : artifacts_->list(jobs_->get(request->job_id()).id()))
        *response->add_artifacts() = artifact;
    });
  }

  grpc::Status ReadArtifact(grpc::ServerContext* context, const v1::ReadArtifactRequest* request,
                            grpc::ServerWriter<v1::ReadArtifactResponse>* stream) override {
    return serve_call(*context, token_, [&] {
      const auto place = take_place(downloads_, kMostDownloads, "downloads");
      const InputFile file = artifacts_->open(jobs_->get(request->job_id()).id(), request->name());
      if (!send_chunks<v1::ReadArtifactResponse>(file, *stream))
        fail(Kind::kTimeout, "the stream was closed before the file's end.");
    });
  }

  grpc::Status ListNodes(grpc::ServerContext* context, const v1::ListNodesRequest* request,
                         v1::ListNodesResponse* response) override {
    return serve_call(*context, token_, [&] {
      const PageTokens tokens("nodes");
      const std::string first = tokens.position(request->page_token());
      const int limit = page_size(request->page_size(), kDefaultPage);
      for (const auto& link : cluster_->nodes()) {
        if (link->name() < first) continue;
        if (response->nodes_size() == limit) {
          response->set_next_page_token(tokens.make(link->name()));
          break;
        }
        *response->add_nodes() = describe_node(*link, cluster_->ledger_of(*link));
      }
    });
  }

 private:
  // Well below the server's threads, so that streams never leave none for the other calls.
  static constexpr int kMostWatchers = 256;
  static constexpr int kMostDownloads = 64;

  Cluster* cluster_;
  JobTable* jobs_;
  const Artifacts* artifacts_;
  Admission admission_;
  std::string token_;
  std::counting_semaphore<> watchers_{kMostWatchers};
  std::counting_semaphore<> downloads_{kMostDownloads};
};

}  // namespace

std::unique_ptr<grpc::Service> make_job_service(Cluster& cluster, JobTable& jobs,
                                                const Artifacts& artifacts, std::string token) {
  return std::make_unique<JobService>(cluster, jobs, artifacts, std::move(token));
}

}  // namespace millrace
