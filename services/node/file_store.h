#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "artifacts/model_card.h"
#include "base/error.h"
#include "base/file.h"
#include "millrace/v1/node_service.grpc.pb.h"
#include "services/rpc/endpoint.h"

namespace millrace {

/// Whether a FileStore's error says that the coordinator has gone or has taken the job back, and so
/// will run it again.
inline bool supersedes(const Error& error) {
  return error.kind() == Kind::kTimeout || error.kind() == Kind::kNotNow ||
         error.kind() == Kind::kCancelled;
}

/// The jobs' files at the coordinator, as a node agent sees them. Any thread may call it, and each
/// call waits for the network. A coordinator that is away gives Error{Kind::kTimeout}.
class FileStore {
 public:
  explicit FileStore(Endpoint coordinator) : coordinator_(std::move(coordinator)) {}

  /// Returns once the coordinator has the file on its disk. Throws Error{Kind::kNotNow} if the job
  /// has ended or has a later attempt.
  void upload(const std::string& job_id, std::uint64_t attempt, const InputFile& file,
              const std::stop_token& stop) const;

  /// Puts the job's file of this name in `folder`, whole or not at all.
  void fetch(const std::string& job_id, const std::string& name, const Path& folder,
             const std::stop_token& stop) const;

  /// Waits for two seconds at most. A job that has no model is Error{Kind::kInvalid}.
  SavedCard model_card(const std::string& job_id) const;

 private:
  std::unique_ptr<v1::NodeService::Stub> connect(grpc::ClientContext& call) const;

  Endpoint coordinator_;
};

}  // namespace millrace
