#include "services/node/job_run.h"

#include <algorithm>

#include "base/text.h"
#include "services/api/job_state.h"
#include "services/api/messages.h"
#include "services/api/plain_text.h"

namespace millrace {
namespace {

constexpr std::chrono::milliseconds kReportPeriod{100};

}  // namespace

JobRun::JobRun(const v1::Order& order, NodeContext node)
    : order_(order),
      node_(std::move(node)),
      workers_(
          node_.hub, node_.hub_token, *node_.ports,
          node_.settings.is_private ? WorkerGroup::OnOutput()
                                    : [this](const std::string& line) { on_output(line); }) {
  job_.set_id(order.job_id());
  job_.set_state(v1::JOB_STATE_LOADING);
  job_.set_restarts(order.restarts());
  *job_.mutable_spec() = order.spec();
}

/// The result is on disk, and the coordinator's, before the job's end is reported.
void JobRun::poll() {
  if (!uploading_ && work()) {
    guarded([&] {
      update_progress();
      v1::Job ended = job_;
      apply_event(ending(), ended);
      write_results(ended);
    });
    uploading_ = true;
    leases_.keep_only({});
  }
  const bool uploaded = !uploader_ || uploader_->poll();
  if (uploading_ && uploaded) {
    finish();
  } else if (Clock::now() >= next_report_) {
    next_report_ = Clock::now() + kReportPeriod;
    update_progress();
    send();
  }
}

void JobRun::update_progress() {
  poll_workers();
  const bool waits = uploading_ && uploader_ && uploader_->is_waiting();
  job_.mutable_progress()->set_waiting_for(waits ? "the coordinator to take its files" : "");
  job_.mutable_progress()->set_seconds(age_.seconds());
}

void JobRun::stop(const Error& reason) {
  if (uploader_) uploader_->stop_retrying();
  if (stop_reason_ || uploading_) return;
  stop_reason_ = reason;
  abort_work(reason);
  node_.wake();
}

void JobRun::on_coordinator(const v1::JoinResponse& message) {
  if (message.has_restart()) job_.set_restarts(message.restart().restarts());
  if (message.has_stop()) {
    stop(message.stop().has_failure() ? from_message(message.stop().failure())
                                      : Error(Kind::kCancelled, "cancelled"));
  } else if (!uploading_) {
    guarded([&] { handle_order(message); });
  }
}

void JobRun::on_worker(pid_t pid, const v1::AttachRequest& message,
                       const std::shared_ptr<WorkerOutbox>& outbox) {
  WorkerProcess* const worker = workers_.find(pid, outbox);
  if (!worker) return;
  guarded([&] {
    if (message.has_hello()) {
      worker->outbox = outbox;
      assign(*worker);
    } else if (message.has_progress()) {
      worker->on_progress(message);
    } else if (message.event().has_warning()) {
      warn(message.event().warning());
    } else {
      on_report(*worker, message);
    }
  });
}

void JobRun::assign(const WorkerProcess& worker) const {
  v1::AttachResponse response;
  v1::Assignment& assignment = *response.mutable_assignment();
  assignment.set_job_id(job_.id());
  *assignment.mutable_spec() = job_.spec();
  assignment.set_metrics_listen(Address{node_.metrics_host, worker.port ? *worker.port : 0}.text());
  assignment.set_rank(worker.placement.rank);
  assignment.set_device(name_of(worker.placement.device));
  if (stop_reason_ || !fill_assignment(assignment, worker)) response.set_stop(true);
  worker.outbox->send(response);
}

void JobRun::upload_from(const Path& folder, std::vector<Path> results) {
  uploader_.emplace(
      folder, std::move(results),
      [this](const InputFile& file, const std::stop_token& stop) {
        node_.files->upload(order_.job_id(), order_.attempt(), file, stop);
      },
      [this](const std::string& warning) { warn(warning); }, node_.wake);
}

void JobRun::report_plan(const v1::Plan& plan) {
  v1::JobEvent event;
  *event.mutable_planned() = plan;
  report(event);
  *event.mutable_process() = node_.process;
  report(event);
}

void JobRun::report_loaded() {
  job_.mutable_progress()->set_load_seconds(age_.seconds());
  v1::JobEvent event;
  *event.mutable_loaded() = job_.progress();
  report(event);
}

void JobRun::report_fault(const v1::Fault& fault) {
  job_.set_restarts(job_.restarts() + 1);
  v1::JoinRequest::Report update;
  *update.mutable_fault() = fault;
  send(update);
}

void JobRun::on_output(const std::string& line) {
  constexpr int kMostLines = 10'000;
  if (output_lines_ > kMostLines) return;
  v1::JobEvent event;
  event.set_output(output_lines_++ < kMostLines
                       ? line
                       : fmt::format("The workers have printed {} lines. The rest is left out.",
                                     commas(kMostLines)));
  report(event);
}

void JobRun::on_coordinator_lost() {
  if (uploader_) uploader_->abandon();
  stop({node_.settings.is_private ? Kind::kFailed : Kind::kCancelled,
        "the node lost its coordinator."});
}

void JobRun::warn(const std::string& warning) {
  v1::JobEvent event;
  event.set_warning(plain_text(with_user_paths(warning), 4 * kKiB));
  // Every worker may give the same warning, and again after each restart.
  if (std::ranges::count(job_.warnings(), event.warning()) == 0) report(event);
}

void JobRun::report(const v1::JobEvent& event) {
  v1::JoinRequest::Report update;
  if (apply_event(event, job_)) *update.mutable_event() = event;
  send(update);
}

void JobRun::send(v1::JoinRequest::Report update) {
  update.set_job_id(job_.id());
  *update.mutable_progress() = job_.progress();
  update.set_all_waiting(stuck_);
  v1::JoinRequest message;
  *message.mutable_report() = std::move(update);
  node_.coordinator->send(std::move(message));
}

v1::JobEvent JobRun::ending() const {
  v1::JobEvent success;
  success.mutable_ended()->set_state(v1::JOB_STATE_SUCCEEDED);
  return stop_reason_ ? ending_with({stop_reason_->kind(), with_user_paths(stop_reason_->what())})
                      : success;
}

void JobRun::finish() {
  try {
    if (uploader_) uploader_->finish(/*may_go_on=*/stop_reason_.has_value());
  } catch (...) {
    // The first error stands, and a cancellation is none.
    if (!stop_reason_ || stop_reason_->kind() == Kind::kCancelled) stop_reason_ = current_error();
  }
  job_.mutable_progress()->clear_waiting_for();
  const v1::JobEvent last = ending();
  close_folder();
  report(last);
}

void JobRun::guarded(const std::function<void()>& step) {
  try {
    step();
  } catch (...) {
    stop(current_error());
  }
}

}  // namespace millrace
