#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "millrace/v1/job_service.pb.h"
#include "services/common/address.h"

namespace millrace {

/// A client of the public job API. A refusal is thrown as the Error that the server raised, and a
/// call ends with Error{Kind::kCancelled} when `abort` is requested.
class JobClient {
 public:
  JobClient(const Address& server, std::string token);
  ~JobClient();

  v1::ValidateJobResponse validate(const v1::JobSpec& spec, const std::stop_token& abort) const;
  v1::Job submit(const v1::JobSpec& spec, const std::stop_token& abort) const;

  /// Passes on each message, from the job's first event to its last.
  void watch(const std::string& id, const std::stop_token& abort,
             const std::function<void(const v1::WatchJobResponse&)>& on_news) const;

  /// Returns whether the server took the request, within two seconds.
  bool request_cancel(const std::string& id) const;

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace millrace
