#include "services/coordinator/scheduler.h"

#include <google/protobuf/util/time_util.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "services/common/job_state.h"
#include "services/coordinator/admission.h"

namespace millrace {
namespace {

/// The waiting jobs that one pass looks past.
constexpr std::size_t kLookAhead = 256;

/// Other programs give back GPUs and memory without a word.
constexpr std::chrono::seconds kRetryPeriod{1};

constexpr std::chrono::seconds kRefusalPatience{10};

std::string first_line(const Error& error) {
  const std::string text = error.what();
  return text.substr(0, text.find('\n'));
}

/// Since when each job has been refused by a node that has nothing else to do.
using Refused = std::map<JobNumber, Deadline>;

/// One walk through the queue.
class Pass {
 public:
  Pass(Cluster& cluster, JobTable& jobs, Refused before)
      : cluster_(&cluster),
        jobs_(&jobs),
        open_(cluster.ready_nodes()),
        refused_before_(std::move(before)) {}

  Refused run(const std::stop_token& stop) {
    std::map<JobNumber, std::string> reasons;
    for (auto next = jobs_->next_queued(0);
         next && reasons.size() < kLookAhead && !stop.stop_requested();
         next = jobs_->next_queued(next->number)) {
      if (open_.empty()) {
        if (reasons.empty()) reasons[next->number] = "a node: none is ready";
        break;
      }
      if (std::optional<std::string> reason = place(*next))
        reasons[next->number] = std::move(*reason);
    }
    jobs_->set_waiting(std::move(reasons));
    return refused_;
  }

 private:
  /// A node that could run the job if it had no other.
  struct Candidate {
    std::shared_ptr<NodeLink> node;
    v1::Survey survey;
    bool busy = false;  ///< From before the survey, which may show a job that has ended since.
    bool has_dataset = false;
  };

  struct Refusal {
    std::shared_ptr<NodeLink> node;
    Error error;
  };

  /// Returns what the job waits for, unless it has left the queue.
  std::optional<std::string> place(const JobTable::Queued& queued) {
    std::vector<Refusal> refusals;
    std::optional<std::string> reason;
    std::vector<Candidate> candidates = survey(queued, refusals);
    std::ranges::stable_sort(candidates, {}, [](const Candidate& each) {
      return std::pair(!each.has_dataset, each.busy);
    });
    for (const Candidate& candidate : candidates) {
      const std::optional<std::string> lacking = try_start(queued, candidate);
      if (!lacking) return std::nullopt;
      if (!reason) reason = lacking;
    }
    for (const Candidate& candidate : candidates) {
      if (candidate.busy) close(candidate.node);
    }
    return reason ? reason : give_up_or_wait(queued, refusals);
  }

  std::vector<Candidate> survey(const JobTable::Queued& queued, std::vector<Refusal>& refusals) {
    const v1::JobSpec& spec = queued.submission.spec;
    std::vector<Candidate> candidates;
    for (const auto& node : Nodes(open_)) {
      try {
        const bool busy = !cluster_->ledger_of(*node).job_ids().empty();
        const v1::Survey survey = node->survey(spec);
        staff_alone(cluster_->policy(), queued.job.id(), spec, *node, survey);
        candidates.push_back(
            {node, survey, busy,
             std::ranges::count(survey.loaded(), spec.dataset(), &v1::LoadedDataset::dataset) > 0});
      } catch (const Error& error) {
        if (error.kind() == Kind::kTimeout) close(node);
        refusals.push_back({node, error});
      }
    }
    return candidates;
  }

  std::optional<std::string> try_start(const JobTable::Queued& queued,
                                       const Candidate& candidate) const {
    std::optional<Staffing> staffing;
    try {
      staffing
          .emplace(queued.job.id(), queued.submission.spec, candidate.node->hello().cores(),
                   candidate.survey)
          .claim();
    } catch (const Error& error) {
      // It fits the node with idle GPUs, so they are what it lacks.
      const auto& gpus = candidate.survey.gpus().gpus();
      const auto taken = std::ranges::count_if(gpus, &v1::Gpu::taken);
      if (taken == 0)
        return fmt::format("GPU memory that other programs hold on node {}: {}",
                           candidate.node->name(), first_line(error));
      return fmt::format("GPUs: node {} has {} free, of {}", candidate.node->name(),
                         gpus.size() - taken, gpus.size());
    }
    return cluster_->start(queued.job, std::move(*staffing), *candidate.node, candidate.survey);
  }

  /// For a job that no open node could run. It fails only on the word of the node that took it at
  /// first, since another may just lack its dataset.
  std::optional<std::string> give_up_or_wait(const JobTable::Queued& queued,
                                             const std::vector<Refusal>& refusals) {
    const std::string& judge = queued.submission.fits_node;
    const auto judged = std::ranges::find_if(
        refusals, [&](const Refusal& each) { return judge.empty() || each.node->site() == judge; });
    const Refusal& refusal = judged != refusals.end() ? *judged : refusals.front();
    if (cluster_->policy().is_private ||
        (judged != refusals.end() && is_final_word(queued, refusal))) {
      if (jobs_->record(queued.job.id(), ending_with(refusal.error)))
        spdlog::info("job {} ended: failed", queued.job.id());
      return std::nullopt;
    }
    return fmt::format(
        "{} that can run it. On {}: {}",
        judged != refusals.end() ? "a node" : fmt::format("node {}, or another", judge),
        refusal.node->name(), first_line(refusal.error));
  }

  /// A dataset that is being replaced or mounted must not cost the jobs that wait for it.
  bool is_final_word(const JobTable::Queued& queued, const Refusal& refusal) {
    const Kind kind = refusal.error.kind();
    const bool lasting = kind == Kind::kInvalid || kind == Kind::kDenied ||
                         (kind == Kind::kNoRoom && queued.submission.fits_node.empty());
    if (!lasting || !all_open_ || !cluster_->ledger_of(*refusal.node).job_ids().empty())
      return false;
    const Deadline since = refused_[queued.number] =
        refused_before_.try_emplace(queued.number, Clock::now()).first->second;
    const std::chrono::seconds grace = cluster_->policy().dataset_grace;
    const auto joined = refusal.node->join_time();
    const std::chrono::system_clock::time_point submitted(std::chrono::microseconds(
        google::protobuf::util::TimeUtil::TimestampToMicroseconds(queued.job.create_time())));
    const bool may_be_booting =
        joined > submitted && std::chrono::system_clock::now() < joined + grace;
    return !may_be_booting && Clock::now() >= since + std::min(kRefusalPatience, grace);
  }

  void close(const std::shared_ptr<NodeLink>& node) {
    std::erase(open_, node);
    all_open_ = false;
  }

  Cluster* cluster_;
  JobTable* jobs_;
  Nodes open_;
  bool all_open_ = true;
  Refused refused_before_;
  Refused refused_;
};

}  // namespace

Scheduler::Scheduler(Cluster& cluster, JobTable& jobs)
    : thread_([&cluster, &jobs](const std::stop_token& stop) {
        Refused refused;
        for (std::string last_error; !stop.stop_requested();) {
          try {
            cluster.requeue_orphans();
            refused = Pass(cluster, jobs, refused).run(stop);
            last_error.clear();
          } catch (...) {
            // A job may be deleted under a pass.
            const Error error = current_error();
            if (error.kind() != Kind::kNotFound &&
                std::exchange(last_error, error.what()) != error.what())
              spdlog::error("no job can start: {}", error.what());
          }
          cluster.await_nudge(stop, Clock::now() + kRetryPeriod);
        }
      }) {}

}  // namespace millrace
