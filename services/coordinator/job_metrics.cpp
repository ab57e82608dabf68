#include "services/coordinator/job_metrics.h"

#include "services/api/job_state.h"
#include "services/api/messages.h"

namespace millrace {
namespace {

void add_scores(const v1::Epoch& epoch, const v1::SavedModel& model, Scrape& scrape) {
  const auto loss = [&](const char* split, double value) {
    scrape.gauge("epoch_loss", "The mean loss in the job's last whole epoch.", value,
                 {{"split", split}});
  };
  const auto accuracy = [&](const char* split, double value) {
    scrape.gauge("accuracy_ratio", "The accuracy in that epoch, or in the final test.", value,
                 {{"split", split}});
  };
  if (epoch.epoch() > 0) loss("train", epoch.train_loss());
  if (epoch.has_valid_loss()) loss("valid", epoch.valid_loss());
  if (epoch.has_train_accuracy()) accuracy("train", epoch.train_accuracy());
  if (epoch.has_valid_accuracy()) accuracy("valid", epoch.valid_accuracy());
  if (model.has_test_accuracy()) accuracy("test", model.test_accuracy());
  for (const auto& [split, metrics] :
       {std::pair("valid", &epoch.valid_measures()), {"test", &model.test_measures()}}) {
    for (const auto& [name, value] : *metrics)
      scrape.gauge("measure", "Each of the task's metrics, likewise.", value,
                   {{"measure", name}, {"split", split}});
  }
}

}  // namespace

void JobMetrics::Totals::add(const v1::Progress& progress) {
  add_work(progress.samplers(), samplers);
  add_work(progress.trainers(), trainers);
  steps += progress.timed_steps();
}

void JobMetrics::on_event(const v1::Job& job, const v1::JobEvent& event) {
  const std::scoped_lock lock(mutex_);
  if (event.has_ended()) ++endings_[job.state()];
  if (event.has_restarted() || event.has_requeued()) ++restarts_;
  if (!event.has_assigned() && !jobs_.contains(job.id())) return;
  JobSeries& shown = jobs_[job.id()];
  if (event.has_assigned()) shown.earlier.add(std::exchange(shown.progress, {}));
  if (is_active(shown.job.state()) && !is_active(job.state())) {
    past_.add(shown.progress);
    shown.progress.set_queue_depth(0);
    if (event.has_requeued()) shown.progress.set_steps(job.checkpoint_step());
  }
  shown.job = job;
  if (event.has_epoch()) shown.epoch.MergeFrom(event.epoch());  // The last validation stays.
  if (event.has_ended()) ended_.emplace_back(Clock::now() + linger_, job.id());
  forget_ended();
}

void JobMetrics::on_progress(const std::string& id, const v1::Progress& progress) {
  const std::scoped_lock lock(mutex_);
  const auto found = jobs_.find(id);
  if (found != jobs_.end() && is_active(found->second.job.state()))
    found->second.progress = progress;
}

void JobMetrics::forget_ended() {
  constexpr std::size_t kMostEnded = 100;
  for (; !ended_.empty(); ended_.pop_front()) {
    if (ended_.size() <= kMostEnded && Clock::now() < ended_.front().first) return;
    jobs_.erase(ended_.front().second);
  }
}

Scrape JobMetrics::describe(const JobSeries& shown) {
  const v1::Job& job = shown.job;
  const v1::Progress& progress = shown.progress;
  Scrape scrape;
  scrape.gauge("info", "Always 1. The labels give the job's name and its dataset.", 1,
               {{"name", job.spec().display_name()}, {"dataset", job.spec().dataset()}});
  for (const v1::JobState state : job_states()) {
    scrape.gauge("state", "1 for the job's state, and 0 for the others.", state == job.state(),
                 {{"state", name_of(state)}});
  }
  scrape.counter("restarts_total", "Times that the job was recovered or queued again.",
                 job.restarts());
  if (job.spec().has_prediction()) return scrape;
  Totals totals = shown.earlier;
  totals.add(progress);
  scrape.totals(totals.samplers, totals.trainers);
  scrape.stages(totals.samplers, /*with_waiting=*/false);
  scrape.stages(totals.trainers, /*with_waiting=*/false);
  scrape.counter("steps_total", "Optimizer steps taken, with those that were taken again.",
                 totals.steps);
  scrape.gauge("step", "The step that the model has reached.", progress.steps());
  scrape.gauge("final_step", "The step at which it will end.", progress.total_steps());
  scrape.gauge("checkpoint_step", "The step of its newest checkpoint.", job.checkpoint_step());
  scrape.gauge("queue_depth", "Its batches that are ready and not yet taken.",
               progress.queue_depth());
  scrape.gauge("queue_slots", "The batches that its queues can hold.",
               job.spec().queue_slots() * job.nodes_size());
  if (progress.timed_steps() > 0)
    scrape.gauge("loss", "The mean loss of a recent training batch.", progress.loss());
  add_scores(shown.epoch, job.model(), scrape);
  return scrape;
}

void JobMetrics::collect(Scrape& scrape) {
  const std::scoped_lock lock(mutex_);
  forget_ended();
  Totals totals = past_;
  for (const auto& [id, shown] : jobs_) {
    if (is_active(shown.job.state())) totals.add(shown.progress);
    scrape.add("job_", {{"job_id", id}}, describe(shown));
  }
  scrape.totals(totals.samplers, totals.trainers);
  scrape.counter("restarts_total", "Times that a job was recovered or queued again.", restarts_);
  for (const v1::JobState state : job_states()) {
    if (!is_final(state)) continue;
    scrape.counter("ended_jobs_total", "Jobs that have ended, by state.", endings_[state],
                   {{"state", name_of(state)}});
  }
}

std::vector<v1::Process> JobMetrics::workers() const {
  const std::scoped_lock lock(mutex_);
  std::vector<v1::Process> found;
  for (const auto& [id, shown] : jobs_) {
    if (!is_active(shown.job.state())) continue;
    std::ranges::copy_if(shown.job.processes(), std::back_inserter(found), is_worker);
  }
  return found;
}

}  // namespace millrace
