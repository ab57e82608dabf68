#pragma once

#include <array>
#include <atomic>

#include "services/rpc/rpc.h"
#include "services/scorer/model_keeper.h"
#include "services/scorer/worker_pool.h"

namespace millrace {

/// What gRPC and HTTP share: it lets requests in, has a worker answer them, and counts them.
class ScoreServer {
 public:
  ScoreServer(ModelKeeper& models, std::size_t workers, std::size_t most_waiting)
      : models_(&models), pool_(workers, most_waiting) {}

  ModelKeeper& models() const { return *models_; }

  /// `read` is called only once a worker is free, so a refusal costs next to nothing.
  /// It is still held for `write`, so that no more answers than workers are in that form at once.
  void score(const std::function<RequestJson()>& read,
             const std::function<void(AnswerJson)>& write);
  /// For a request that was refused before it came here.
  void count(Kind refusal) { ++requests_.at(outcome_of(refusal)); }

  void collect(Scrape& scrape) const;

 private:
  static constexpr std::array kOutcomes{"ok",   "invalid", "not_found", "unauthenticated",
                                        "busy", "failed"};
  static constexpr std::array kBounds{1e-4,  2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01,
                                      0.025, 0.05,   0.1,  0.25, 1.0,    10.0, HUGE_VAL};

  static std::size_t outcome_of(Kind refusal);

  ModelKeeper* models_;
  WorkerPool pool_;
  std::array<std::atomic<std::uint64_t>, kOutcomes.size()> requests_{};
  std::array<std::atomic<std::uint64_t>, kBounds.size()> buckets_{};
  std::atomic<double> seconds_ = 0;
  std::atomic<std::uint64_t> known_ = 0;
  std::atomic<std::uint64_t> added_ = 0;
};

/// The gRPC service, and the HTTP API. An empty token lets anybody in.
std::unique_ptr<grpc::Service> make_score_service(ScoreServer& server, std::string token);
HttpApi make_http_api(ScoreServer& server, std::string token);

}  // namespace millrace
