#include "services/coordinator/scheduler.h"

#include <google/protobuf/util/time_util.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/text.h"
#include "services/api/job_spec.h"
#include "services/api/job_state.h"
#include "services/coordinator/host_placement.h"

namespace millrace {
namespace {

/// The waiting jobs that one pass looks past.
constexpr std::size_t kLookAhead = 256;

/// Other programs give back GPUs and memory without notice.
constexpr std::chrono::seconds kRetryPeriod{1};

constexpr std::chrono::seconds kRefusalTimeout{10};

std::string first_line(const Error& error) {
  const std::string text = error.what();
  return text.substr(0, text.find('\n'));
}

std::chrono::system_clock::time_point time_of(const google::protobuf::Timestamp& stamp) {
  return std::chrono::system_clock::time_point(
      std::chrono::microseconds(google::protobuf::util::TimeUtil::TimestampToMicroseconds(stamp)));
}

/// What one pass leaves for the next: since when each job has been blocked, by cause.
struct BlockedSince {
  using Since = std::map<JobNumber, Deadline>;
  Since refused;  ///< By a node agent that has nothing else to do.
  Since short_of_hosts;
};

/// One walk through the queue.
class Pass {
 public:
  Pass(Cluster& cluster, JobTable& jobs, BlockedSince before)
      : cluster_(&cluster),
        jobs_(&jobs),
        open_(cluster.ready_nodes()),
        before_(std::move(before)) {}

  BlockedSince run(const std::stop_token& stop) {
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
    return now_;
  }

 private:
  /// An agent that could run the job if it had no other.
  struct Candidate {
    SurveyedNode node;
    bool busy = false;  ///< From before the survey, which may show a job that has ended since.
    bool has_dataset = false;
  };

  struct Refusal {
    std::shared_ptr<NodeLink> node;
    Error error;
  };

  /// Returns what the job waits for, unless it has left the queue.
  std::optional<std::string> place(const JobTable::Queued& queued) {
    const v1::Job& job = queued.job;
    if (const std::optional<std::string> node = awaited_node(job))
      return fmt::format("node {} to join again, since it may have a later checkpoint", *node);
    const v1::JobSpec spec = job.attempt() > 0 ? with_same_steps(queued.submission.spec, job.spec())
                                               : queued.submission.spec;
    std::vector<Refusal> refusals;
    std::vector<Candidate> candidates = survey(job.id(), spec, refusals);
    if (candidates.empty()) return give_up_or_wait(queued, refusals);
    DiskWaits::FreeBytes free;
    for (const Candidate& each : candidates)
      free[each.node.link->name()] = each.node.survey.disk_free_bytes();
    if (std::optional<std::string> room = cluster_->lacking_disk(job.id(), free)) return room;
    std::ranges::stable_sort(candidates, {}, [](const Candidate& each) {
      return std::pair(!each.has_dataset, each.busy);
    });

    // A job that has run may go on with fewer hosts, once the others have had time to come back.
    // Agents that an earlier job has closed are not lost.
    const std::int64_t wanted = with_defaults(spec).hosts();
    const std::int64_t there = std::ssize(candidates) + std::ssize(closed_);
    const bool may_shrink = job.attempt() > 0 && there >= with_defaults(spec).min_hosts();
    const bool timed_out =
        may_shrink && there < wanted &&
        lasted(&BlockedSince::short_of_hosts, queued.number) >= cluster_->policy().node_timeout;
    const std::int64_t hosts = timed_out ? std::min(wanted, there) : wanted;
    std::optional<std::string> reason;
    if (std::ssize(candidates) >= hosts) {
      reason = try_start(job.id(), spec, candidates, hosts);
      if (!reason) return std::nullopt;
    } else {
      reason =
          fmt::format("{} that can run it, and has {}", counted(hosts, "node"), candidates.size());
      if (!refusals.empty())
        *reason += fmt::format(". On {}: {}", refusals.front().node->name(),
                               first_line(refusals.front().error));
      if (there < hosts && !may_shrink) return reason;
    }
    // One that needs several agents at once keeps the idle ones too.
    const bool will_get_room =
        std::ssize(candidates) < hosts || std::ranges::any_of(candidates, &Candidate::busy);
    for (const Candidate& candidate : candidates) {
      if (candidate.busy || (hosts > 1 && will_get_room)) close(candidate.node.link);
    }
    return reason;
  }

  /// The agents that lost an earlier coordinator upload their jobs' checkpoints before they join
  /// this one, and a new attempt would make those void.
  std::optional<std::string> awaited_node(const v1::Job& job) const {
    const auto started = cluster_->start_time();
    if (job.attempt() == 0 ||
        std::chrono::system_clock::now() >= started + cluster_->policy().node_timeout)
      return std::nullopt;
    const v1::JobEvent last = jobs_->history(job.id(), job.attempt() - 1, 1).events(0);
    if (time_of(last.event_time()) >= started) return std::nullopt;
    for (const std::string& name : last.assigned().nodes()) {
      const auto named = [&](const auto& node) { return node->name() == name; };
      if (std::ranges::none_of(cluster_->nodes(), named)) return name;
    }
    return std::nullopt;
  }

  std::vector<Candidate> survey(const std::string& id, const v1::JobSpec& spec,
                                std::vector<Refusal>& refusals) {
    std::vector<Candidate> candidates;
    for (const auto& node : Nodes(open_)) {
      try {
        const bool busy = !cluster_->ledger_of(*node).job_ids().empty();
        const v1::Survey survey = node->survey(spec);
        place_alone(cluster_->policy(), id, spec, *node, survey);
        candidates.push_back(
            {{node, survey},
             busy,
             std::ranges::count(survey.loaded(), spec.dataset(), &v1::LoadedDataset::dataset) > 0});
      } catch (const Error& error) {
        if (error.kind() == Kind::kTimeout) close(node);
        refusals.push_back({node, error});
      }
    }
    return candidates;
  }

  /// Starts the job on the first `hosts` candidates that have room. Else says what it waits for.
  std::optional<std::string> try_start(const std::string& id, const v1::JobSpec& spec,
                                       const std::vector<Candidate>& candidates,
                                       std::int64_t hosts) const {
    std::optional<std::string> reason;
    std::vector<SurveyedNode> chosen;
    for (const Candidate& candidate : candidates) {
      if (std::optional<std::string> lack = lacking(id, spec, candidate.node)) {
        if (!reason) reason = std::move(lack);
        continue;
      }
      chosen.push_back(candidate.node);
      if (std::ssize(chosen) < hosts) continue;
      std::vector<HostPlacement> placements;
      try {
        placements = place_on_nodes(id, spec, chosen);
      } catch (const Error& error) {
        return "nodes that can all have the same trainers: " + first_line(error);
      }
      return cluster_->start(id, std::move(placements));
    }
    return reason;
  }

  std::optional<std::string> lacking(const std::string& id, const v1::JobSpec& spec,
                                     const SurveyedNode& node) const {
    try {
      return cluster_->lacking(
          {node, JobPlacer(id, spec, node.link->hello().cores(), node.survey)});
    } catch (const Error& error) {
      // It fits the agent with idle GPUs, so they are what it lacks.
      const auto& gpus = node.survey.gpus().gpus();
      const auto taken = std::ranges::count_if(gpus, &v1::Gpu::taken);
      if (taken == 0)
        return fmt::format("GPU memory that other programs hold on node {}: {}", node.link->name(),
                           first_line(error));
      return fmt::format("GPUs: node {} has {} free, of {}", node.link->name(), gpus.size() - taken,
                         gpus.size());
    }
  }

  /// For a job that no open agent could run. It fails only if the agent that admitted it refuses
  /// it, since another may just lack its dataset.
  std::optional<std::string> give_up_or_wait(const JobTable::Queued& queued,
                                             const std::vector<Refusal>& refusals) {
    const std::string& admitter = queued.submission.fits_node;
    const auto admitters_refusal = std::ranges::find_if(refusals, [&](const Refusal& each) {
      return admitter.empty() || each.node->site() == admitter;
    });
    const Refusal& refusal =
        admitters_refusal != refusals.end() ? *admitters_refusal : refusals.front();
    if (cluster_->policy().is_private ||
        (admitters_refusal != refusals.end() && is_final_refusal(queued, refusal))) {
      if (jobs_->record(queued.job.id(), ending_with(refusal.error)))
        spdlog::info("job {} ended: failed", queued.job.id());
      return std::nullopt;
    }
    return fmt::format("{} that can run it. On {}: {}",
                       admitters_refusal != refusals.end()
                           ? "a node"
                           : fmt::format("node {}, or another", admitter),
                       refusal.node->name(), first_line(refusal.error));
  }

  /// A dataset that is being replaced or mounted must not cost the jobs that wait for it.
  bool is_final_refusal(const JobTable::Queued& queued, const Refusal& refusal) {
    const Kind kind = refusal.error.kind();
    const bool lasting = kind == Kind::kInvalid || kind == Kind::kDenied ||
                         (kind == Kind::kNoRoom && queued.submission.fits_node.empty());
    if (!lasting || !closed_.empty() || !cluster_->ledger_of(*refusal.node).job_ids().empty())
      return false;
    const Clock::duration refused_for = lasted(&BlockedSince::refused, queued.number);
    const std::chrono::seconds grace = cluster_->policy().dataset_grace;
    const auto joined = refusal.node->join_time();
    const bool may_be_booting = joined > time_of(queued.job.create_time()) &&
                                std::chrono::system_clock::now() < joined + grace;
    return !may_be_booting && refused_for >= std::min(kRefusalTimeout, grace);
  }

  /// Notes that the job is blocked by this cause, and returns for how long it has been.
  Clock::duration lasted(BlockedSince::Since BlockedSince::* cause, JobNumber job) {
    const Deadline since = (now_.*cause)[job] =
        (before_.*cause).try_emplace(job, Clock::now()).first->second;
    return Clock::now() - since;
  }

  void close(const std::shared_ptr<NodeLink>& node) {
    std::erase(open_, node);
    closed_.push_back(node);
  }

  Cluster* cluster_;
  JobTable* jobs_;
  Nodes open_;
  Nodes closed_;
  BlockedSince before_;
  BlockedSince now_;
};

}  // namespace

Scheduler::Scheduler(Cluster& cluster, JobTable& jobs)
    : thread_([&cluster, &jobs](const std::stop_token& stop) {
        BlockedSince blocked;
        for (std::string last_error; !stop.stop_requested();) {
          try {
            cluster.store_outcomes();
            blocked = Pass(cluster, jobs, blocked).run(stop);
            last_error.clear();
          } catch (...) {
            // A job may be deleted under a pass.
            const Error error = current_error();
            if (error.kind() != Kind::kNotFound &&
                std::exchange(last_error, error.what()) != error.what())
              spdlog::error("no job can start: {}", error.what());
          }
          cluster.await_notice(stop, Clock::now() + kRetryPeriod);
        }
      }) {}

}  // namespace millrace
