#include "services/common/worker_main.h"
#include "services/trainer/doctor.h"
#include "worker/replica.h"
#include "worker/trainer_loop.h"

namespace millrace {
namespace {

v1::Epoch to_message(const EpochReport& report) {
  v1::Epoch epoch;
  epoch.set_epoch(report.epoch);
  epoch.set_steps(report.steps);
  epoch.set_train_loss(report.train_loss);
  epoch.set_train_accuracy(report.train_accuracy);
  if (report.valid_loss) epoch.set_valid_loss(*report.valid_loss);
  if (report.valid_accuracy) epoch.set_valid_accuracy(*report.valid_accuracy);
  epoch.set_best(report.best);
  epoch.set_seconds(report.seconds);
  return epoch;
}

void train(WorkerContext& worker) {
  v1::JobEvent model;
  TrainerHooks hooks;
  hooks.allgather = worker.allgather;
  hooks.on_epoch = [&](const EpochReport& report) {
    v1::JobEvent event;
    *event.mutable_epoch() = to_message(report);
    worker.report(event);
  };
  hooks.on_saved = [&](const SavedModel& saved) {
    model.mutable_saved()->set_epoch(saved.epoch);
    model.mutable_saved()->set_steps(saved.steps);
    if (saved.valid_accuracy) model.mutable_saved()->set_valid_accuracy(*saved.valid_accuracy);
    worker.report(model);
  };
  hooks.on_tested = [&](double accuracy) {
    model.mutable_saved()->set_test_accuracy(accuracy);
    worker.report(model);
  };
  hooks.on_warning = worker.warn;
  run_trainer(worker.config, worker.job, worker.seat, worker.meter, hooks);
}

v1::Timings time_training(WorkerContext& worker) {
  v1::Timings timings;
  timings.set_train(time_trainer(worker.config, worker.job, worker.seat, worker.warn));
  return timings;
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  using namespace millrace;
  if (argc != 4 || std::string_view(argv[1]) != "--doctor") {
    worker_main(Role::kTrainer, {argv, argv + argc}, {train, time_training});
  }
  try {
    write_doctor_report(argv[2], std::stoi(argv[3]));
    return 0;
  } catch (...) {
    return report_current_error();
  }
}
