#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "base/file.h"
#include "millrace/v1/job_service.pb.h"
#include "services/rpc/endpoint.h"

namespace millrace {

/// A client of the public job API. A refusal is thrown as the Error that the server raised, and a
/// call ends with Error{Kind::kCancelled} when `abort` is requested.
class JobClient {
 public:
  explicit JobClient(const Endpoint& server);
  ~JobClient();

  /// Fails at once if no server is there, and tells `warn` if it is of another release. From then
  /// on, a call that loses the server waits for it to come back, and tells `warn` so.
  void greet(const Warn& warn, const std::stop_token& abort);

  v1::ValidateJobResponse validate(const v1::JobSpec& spec, const std::stop_token& abort) const;
  v1::Job submit(const v1::JobSpec& spec, const std::string& request_id,
                 const std::stop_token& abort) const;
  v1::Job get(const std::string& id, const std::stop_token& abort) const;

  /// Up to `limit` of the jobs that `request` asks for, from as many pages as that takes.
  v1::ListJobsResponse list(v1::ListJobsRequest request, int limit,
                            const std::stop_token& abort) const;

  /// Passes on each message, from the event after `sequence` to the job's last.
  void watch(const std::string& id, std::uint64_t sequence, const std::stop_token& abort,
             const std::function<void(const v1::WatchJobResponse&)>& on_update) const;

  v1::Job cancel(const std::string& id, const std::stop_token& abort) const;

  /// Returns whether the server took the request, within two seconds.
  bool request_cancel(const std::string& id) const;

  void remove(const std::string& id, const std::stop_token& abort) const;
  v1::ListLogEntriesResponse log(const std::string& id, const std::stop_token& abort) const;
  v1::ListArtifactsResponse artifacts(const std::string& id, const std::stop_token& abort) const;

  /// Copies the artifact to `file`, whole or not at all.
  void download(const std::string& id, const std::string& name, const Path& file,
                const std::stop_token& abort) const;

  v1::ListNodesResponse nodes(const std::stop_token& abort) const;

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace millrace
