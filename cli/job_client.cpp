#include "cli/job_client.h"

#include <set>
#include <thread>

#include "base/clock.h"
#include "base/text.h"
#include "base/version.h"
#include "millrace/v1/job_service.grpc.pb.h"
#include "services/api/job_state.h"
#include "services/rpc/file_chunks.h"
#include "services/rpc/rpc.h"

namespace millrace {
namespace {

using Stub = v1::JobService::Stub;

/// How long a server that was there may be away. It covers a reboot.
constexpr std::chrono::minutes kServerTimeout{10};

template <class Request>
Request about_job(const std::string& id) {
  Request request;
  request.set_job_id(id);
  return request;
}

void set_timeout(grpc::ClientContext& context, int seconds) {
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(seconds));
}

}  // namespace

struct JobClient::Connection {
  using Call = std::function<grpc::Status(grpc::ClientContext&)>;

  Endpoint server;
  std::unique_ptr<Stub> stub;
  Warn warn = {};                        ///< Set once the server has been greeted.
  std::optional<Deadline> give_up = {};  ///< Set while it is away.

  grpc::Status once(const std::stop_token& abort, const Call& call) const {
    const auto attempt = [&] {
      grpc::ClientContext context;
      add_token(context, server.current_token());
      const std::stop_callback cancel(abort, [&] { context.TryCancel(); });
      return call(context);
    };
    grpc::Status status = attempt();
    if (status.error_code() != grpc::UNAUTHENTICATED || !server.finds_token) return status;
    std::this_thread::sleep_for(kTimeToKeepToken);
    return attempt();
  }

  void persist(const std::stop_token& abort, const Call& call) {
    for (give_up.reset();; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
      const grpc::Status status = once(abort, call);
      if (!status.ok() && abort.stop_requested()) fail(Kind::kCancelled, "interrupted");
      const grpc::StatusCode code = status.error_code();
      if (code == grpc::UNIMPLEMENTED)
        fail(Kind::kNotNow, "the server's release does not have this call. Upgrade it.");
      if (!warn || (code != grpc::UNAVAILABLE && code != grpc::CANCELLED)) {
        check_status(status);
        return;
      }
      if (!give_up) {
        give_up = Clock::now() + kServerTimeout;
        warn(fmt::format("the server is away. Waiting up to {} minutes for it.",
                         kServerTimeout.count()));
      }
      if (Clock::now() >= *give_up)
        fail(Kind::kTimeout, "the server at {} has not come back: {}", server.address.text(),
             status.error_message());
    }
  }

  /// Returns false, after a pause, if the server has as many such streams as it takes.
  bool persist_unless_busy(const std::stop_token& abort, const Call& call) {
    bool busy = false;
    persist(abort, [&](grpc::ClientContext& context) {
      const grpc::Status status = call(context);
      busy = status.error_code() == grpc::RESOURCE_EXHAUSTED;
      return busy ? grpc::Status::OK : status;
    });
    if (busy) std::this_thread::sleep_for(std::chrono::milliseconds(500));
    return !busy;
  }

  template <class Request, class Response>
  Response ask(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
               const Request& request, const std::stop_token& abort) {
    Response response;
    persist(abort, [&](grpc::ClientContext& context) {
      return (*stub.*method)(&context, request, &response);
    });
    return response;
  }

  /// All the pages as one.
  template <class Request, class Response>
  Response ask_pages(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                     Request request, const std::stop_token& abort) {
    Response all;
    do {
      const Response page = ask(method, request, abort);
      all.MergeFrom(page);
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    return all;
  }
};

JobClient::JobClient(const Endpoint& server)
    : connection_(
          std::make_unique<Connection>(server, v1::JobService::NewStub(open_channel(server)))) {}

JobClient::~JobClient() = default;

void JobClient::greet(const Warn& warn, const std::stop_token& abort) {
  v1::GetServerResponse about;
  const grpc::Status status = connection_->once(abort, [&](grpc::ClientContext& context) {
    set_timeout(context, 10);
    return connection_->stub->GetServer(&context, {}, &about);
  });
  check_stop(abort);
  const std::string address = connection_->server.address.text();
  if (status.error_code() == grpc::UNIMPLEMENTED)
    fail(Kind::kInvalid, "{} serves gRPC, and not Millrace's jobs. Check --server.", address);
  if (status.error_code() == grpc::UNAVAILABLE || status.error_code() == grpc::DEADLINE_EXCEEDED) {
    const char* const advice =
        was_refused(status) ? "Start one with `millrace serve`, or name another with --server."
                            : connection_advice(connection_->server);
    fail(Kind::kTimeout, "no server answers at {}. {}\ngRPC says: {}", address, advice,
         status.error_message());
  }
  check_status(status);
  if (about.version() != version()) {
    warn(
        fmt::format("this client is release {}, and the server {}. What only the later one has "
                    "will be refused.",
                    version(), excerpt(about.version())));
  }
  connection_->warn = warn;
}

v1::ValidateJobResponse JobClient::validate(const v1::JobSpec& spec,
                                            const std::stop_token& abort) const {
  v1::ValidateJobRequest request;
  *request.mutable_spec() = spec;
  v1::ValidateJobResponse response;
  // Once only, since UNAVAILABLE may be the server's own answer.
  check_status(connection_->once(abort, [&](grpc::ClientContext& context) {
    return connection_->stub->ValidateJob(&context, request, &response);
  }));
  return response;
}

v1::Job JobClient::submit(const v1::JobSpec& spec, const std::string& request_id,
                          const std::stop_token& abort) const {
  v1::SubmitJobRequest request;
  *request.mutable_spec() = spec;
  request.set_request_id(request_id);
  return connection_->ask(&Stub::SubmitJob, request, abort).job();
}

v1::Job JobClient::get(const std::string& id, const std::stop_token& abort) const {
  return connection_->ask(&Stub::GetJob, about_job<v1::GetJobRequest>(id), abort).job();
}

v1::ListJobsResponse JobClient::list(v1::ListJobsRequest request, int limit,
                                     const std::stop_token& abort) const {
  v1::ListJobsResponse all;
  do {
    request.set_page_size(limit - all.jobs_size());
    const v1::ListJobsResponse page = connection_->ask(&Stub::ListJobs, request, abort);
    all.MergeFrom(page);
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty() && all.jobs_size() < limit);
  return all;
}

void JobClient::watch(const std::string& id, std::uint64_t sequence, const std::stop_token& abort,
                      const std::function<void(const v1::WatchJobResponse&)>& on_update) const {
  auto request = about_job<v1::WatchJobRequest>(id);
  std::set<std::string> warned;
  const auto follow = [&](grpc::ClientContext& context) {
    request.set_after_sequence(sequence);
    const auto stream = connection_->stub->WatchJob(&context, request);
    for (v1::WatchJobResponse update; stream->Read(&update);) {
      connection_->give_up.reset();
      sequence += update.events_size();
      for (const v1::JobEvent& event : update.events()) warned.insert(event.warning());
      on_update(update);
    }
    return stream->Finish();
  };
  // While the server has no place for a watcher, the job is polled. Of its events, only the
  // warnings are told.
  while (!connection_->persist_unless_busy(abort, follow)) {
    v1::WatchJobResponse update;
    *update.mutable_job() = get(id, abort);
    const bool ended = is_final(update.job().state());
    for (const std::string& warning : update.job().warnings()) {
      if (ended && !warned.contains(warning)) update.add_events()->set_warning(warning);
    }
    on_update(update);
    if (ended) return;
  }
}

v1::Job JobClient::cancel(const std::string& id, const std::stop_token& abort) const {
  return connection_->ask(&Stub::CancelJob, about_job<v1::CancelJobRequest>(id), abort).job();
}

bool JobClient::request_cancel(const std::string& id) const {
  v1::CancelJobResponse response;
  const grpc::Status status = connection_->once({}, [&](grpc::ClientContext& context) {
    set_timeout(context, 2);
    return connection_->stub->CancelJob(&context, about_job<v1::CancelJobRequest>(id), &response);
  });
  return status.ok();
}

void JobClient::remove(const std::string& id, const std::stop_token& abort) const {
  connection_->ask(&Stub::DeleteJob, about_job<v1::DeleteJobRequest>(id), abort);
}

v1::ListLogEntriesResponse JobClient::log(const std::string& id,
                                          const std::stop_token& abort) const {
  return connection_->ask_pages(&Stub::ListLogEntries, about_job<v1::ListLogEntriesRequest>(id),
                                abort);
}

v1::ListArtifactsResponse JobClient::artifacts(const std::string& id,
                                               const std::stop_token& abort) const {
  return connection_->ask(&Stub::ListArtifacts, about_job<v1::ListArtifactsRequest>(id), abort);
}

void JobClient::download(const std::string& id, const std::string& name, const Path& file,
                         const std::stop_token& abort) const {
  check_file_name(name);
  auto request = about_job<v1::ReadArtifactRequest>(id);
  request.set_name(name);
  const auto copy_once = [&](grpc::ClientContext& context) {
    grpc::Status status;
    try {
      write_atomically(file, [&](const OutputFile& copy) {
        const auto stream = connection_->stub->ReadArtifact(&context, request);
        receive_chunks<v1::ReadArtifactResponse>(*stream, copy);
        check_status(status = stream->Finish());
      });
    } catch (const Error&) {
      if (status.ok()) throw;  // It is this side's.
    }
    return status;
  };
  while (!connection_->persist_unless_busy(abort, copy_once)) check_stop(abort);
}

v1::ListNodesResponse JobClient::nodes(const std::stop_token& abort) const {
  return connection_->ask_pages(&Stub::ListNodes, v1::ListNodesRequest(), abort);
}

}  // namespace millrace
