#include "services/coordinator/cluster.h"

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "base/version.h"
#include "services/common/job_spec.h"
#include "services/common/messages.h"
#include "services/common/patience.h"

namespace millrace {
namespace {

constexpr std::chrono::seconds kPatience{30};

}  // namespace

v1::JoinRequest::Answer Cluster::ask(std::unique_lock<std::mutex>& lock, const v1::Order& about,
                                     const v1::JoinResponse& request) {
  const auto awaited = awaited_.try_emplace(about.job_id()).first;
  send(request);
  changed_.wait_for(lock, kPatience, [&] { return awaited->second || !node_; });
  const auto answer = std::move(awaited->second);
  awaited_.erase(awaited);
  if (!answer)
    fail(Kind::kTimeout, "the node did not answer when asked to open {}", about.spec().dataset());
  if (answer->has_failure()) throw from_message(answer->failure());
  return *answer;
}

Cluster::Planned Cluster::plan(const v1::JobSpec& spec) {
  check_spec(spec);
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kPatience, [&] { return node_.has_value(); });
  if (!node_) fail(Kind::kTimeout, "no node has joined the coordinator.");
  const int cores = node_->cores;

  v1::Job job;
  job.set_id(random_hex(12));
  job.set_state(v1::JOB_STATE_QUEUED);
  v1::JoinResponse request;
  request.mutable_survey()->set_job_id(job.id());
  *request.mutable_survey()->mutable_spec() = spec;
  const Staffing staffing(job.id(), spec, cores, ask(lock, request.survey(), request).survey());
  *request.mutable_plan() = staffing.order();
  *job.mutable_spec() = request.plan().spec();
  *job.mutable_plan() = ask(lock, request.plan(), request).plan();
  return {job, staffing};
}

v1::Job Cluster::validate(const v1::JobSpec& spec) {
  return plan(spec).job;
}

v1::Job Cluster::submit(const v1::JobSpec& spec) {
  const auto [job, staffing] = plan(spec);
  const std::scoped_lock lock(mutex_);
  staffing_.emplace(job.id(), staffing);
  jobs_->add(job);
  queued_.push_back(job.id());
  spdlog::info("job {} is queued", job.id());
  start_next();
  return job;
}

void Cluster::cancel(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  stop_job(id);
}

void Cluster::drain() {
  std::unique_lock lock(mutex_);
  for (const std::string& id : std::exchange(queued_, {})) stop_job(id);
  if (running_.empty()) return;
  stop_job(running_);
  changed_.wait_for(lock, kPatienceToStop, [&] { return running_.empty(); });
}

void Cluster::join(const v1::JoinRequest::Hello& hello, std::shared_ptr<NodeOutbox> outbox) {
  if (hello.version() != version()) {
    fail(Kind::kInvalid, "the node is release {} and the coordinator {}. They must be the same.",
         excerpt(hello.version()), version());
  }
  const std::scoped_lock lock(mutex_);
  if (node_) fail(Kind::kInvalid, "the coordinator already has its node.");
  node_ = {hello.cores(), std::move(outbox)};
  spdlog::info("a node with {} joined", counted(hello.cores(), "core"));
  changed_.notify_all();
  start_next();
}

void Cluster::receive(const v1::JoinRequest& message) {
  const std::scoped_lock lock(mutex_);
  if (message.has_report()) on_report(message.report());
  if (message.has_rendezvous()) on_rendezvous(message.rendezvous());
  if (const auto awaited = awaited_.find(message.answer().job_id()); awaited != awaited_.end()) {
    awaited->second = message.answer();
    changed_.notify_all();
  }
}

void Cluster::leave() {
  const std::scoped_lock lock(mutex_);
  node_.reset();
  spdlog::info("the node left");
  changed_.notify_all();
  if (running_.empty()) return;
  jobs_->record(running_, ending_with({Kind::kFailed, "the job's node was lost."}));
  end_running();
}

void Cluster::stop_job(const std::string& id) {
  if (!running_.empty() && id == running_) {
    v1::JoinResponse message;
    message.set_cancel(id);
    send(message);
  } else {
    jobs_->record(id, ending_with({Kind::kCancelled, "cancelled"}));
    std::erase(queued_, id);
    staffing_.erase(id);
  }
}

void Cluster::start_next() {
  if (!node_ || !running_.empty() || queued_.empty()) return;
  running_ = queued_.front();
  queued_.pop_front();
  v1::JoinResponse message;
  *message.mutable_start() = staffing_.at(running_).order();
  send(message);
}

void Cluster::end_running() {
  spdlog::info("job {} ended: {}", running_, name_of(jobs_->get(running_).state()));
  staffing_.erase(running_);
  running_.clear();
  rendezvous_.clear();
  changed_.notify_all();
  start_next();
}

void Cluster::send(const v1::JoinResponse& message) const {
  if (node_) node_->outbox->send(message);
}

void Cluster::on_report(const v1::JoinRequest::Report& report) {
  if (running_.empty() || report.job_id() != running_) return;
  jobs_->set_progress(running_, report.progress());
  Staffing& staffing = staffing_.at(running_);
  v1::JoinResponse message;
  if (report.has_reconsider()) {
    try {
      staffing.reconsider(report.reconsider());
      *message.mutable_place() = staffing.order();
    } catch (const Error& error) {
      message.mutable_place()->set_job_id(running_);
      *message.mutable_place()->mutable_failure() = to_message(error);
    }
    send(message);
  } else if (const auto samplers = staffing.on_progress(report.progress())) {
    spdlog::info("job {} has {}: {}", running_, counted(samplers->devices_size(), "sampler"),
                 samplers->reason());
    *message.mutable_samplers() = *samplers;
    send(message);
  }
  if (!report.has_event() || !jobs_->record(running_, report.event())) return;
  if (report.event().has_planned()) {
    staffing.on_plan(report.event().planned());
    v1::JobEvent joined;
    *joined.mutable_process() = self_;
    jobs_->record(running_, joined);
  }
  if (report.event().has_ended()) end_running();
}

/// A trainer sends its next part only after it has everyone's last, so rounds cannot mix.
void Cluster::on_rendezvous(const v1::Rendezvous& part) {
  if (part.job_id() != running_ || part.parts_size() != 1) return;
  rendezvous_[part.rank()] = part.parts(0);
  if (std::ssize(rendezvous_) < jobs_->get(running_).spec().trainers()) return;
  v1::JoinResponse message;
  message.mutable_rendezvous()->set_job_id(running_);
  for (const auto& [rank, bytes] : rendezvous_) message.mutable_rendezvous()->add_parts(bytes);
  rendezvous_.clear();
  send(message);
}

}  // namespace millrace
