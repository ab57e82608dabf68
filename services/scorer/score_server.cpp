#include "services/scorer/score_server.h"

#include "base/clock.h"

namespace millrace {

std::size_t ScoreServer::outcome_of(Kind refusal) {
  constexpr std::array kKinds{Kind::kInvalid, Kind::kNotFound, Kind::kNoToken, Kind::kNoRoom};
  return 1 + (std::ranges::find(kKinds, refusal) - kKinds.begin());
}

void ScoreServer::score(const std::function<RequestJson()>& read,
                        const std::function<void(AnswerJson)>& write) {
  const Stopwatch watch;
  try {
    const WorkerPool::Lease lease(pool_);
    const std::shared_ptr<ServedModel> model = models_->current();
    Scorer::Answer answer = model->scorer(lease.worker()).answer(read());
    write(std::move(answer.results));
    known_ += answer.known;
    added_ += answer.added;
    ++requests_[0];
    const double seconds = watch.seconds();
    seconds_ += seconds;
    ++buckets_.at(std::ranges::lower_bound(kBounds, seconds) - kBounds.begin());
  } catch (...) {
    count(current_error().kind());
    throw;
  }
}

void ScoreServer::collect(Scrape& scrape) const {
  for (std::size_t i = 0; i < kOutcomes.size(); ++i)
    scrape.counter("requests_total", "Requests to score, by how they ended.",
                   requests_.at(i).load(), {{"outcome", kOutcomes.at(i)}});
  const char* const examples = "The nodes and pairs of those that were answered.";
  scrape.counter("examples_total", examples, known_.load(), {{"kind", "known"}});
  scrape.counter("examples_total", examples, added_.load(), {{"kind", "new"}});
  std::vector<std::pair<double, std::uint64_t>> buckets;
  for (std::uint64_t count = 0; const double bound : kBounds) {
    count += buckets_.at(buckets.size());
    buckets.emplace_back(bound, count);
  }
  scrape.histogram("request_seconds", "The time to answer one, with any wait for a worker.",
                   seconds_, std::move(buckets));
  scrape.gauge("waiting_requests", "Those that wait for a worker.", pool_.waiting());
  models_->collect(scrape);
}

}  // namespace millrace
