#include <absl/strings/str_replace.h>

#include <optional>

#include "artifacts/out_folder.h"
#include "services/api/job_json.h"
#include "services/api/messages.h"
#include "services/api/prediction_spec.h"
#include "services/node/background_task.h"
#include "services/node/job_run.h"
#include "services/node/planned_prediction.h"
#include "services/node/planning.h"
#include "services/node/working_folder.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

constexpr const char* kInputs = "lists";

/// Fetches the model, leases a GPU if it is to have one, and runs one predictor. One that dies is
/// replaced, and the next starts from the beginning.
class PredictionRun final : public JobRun {
 public:
  PredictionRun(const v1::Order& order, NodeContext node) : JobRun(order, std::move(node)) {
    try {
      prepare();
    } catch (...) {
      stop_reason_ = current_error();
    }
  }

  /// Its memory comes and goes by the layer, so all of it may be still to come.
  std::uint64_t bytes_to_come() const override { return job_.plan().needed_bytes(); }

 private:
  bool work() override {
    if (preparing_.ready()) guarded([&] { take_plan(); });
    workers_.reap([&](const WorkerProcess& worker, const ExitStatus& status) {
      if (!stop_reason_ && !job_.has_predictions())
        guarded([&] { report_fault(worker.fault(status)); });
    });
    return !preparing_.pending() && workers_.empty() && (stop_reason_ || job_.has_predictions());
  }

  void abort_work(const Error& /*reason*/) override {
    preparing_.request_stop();
    workers_.halt();
  }

  void handle_order(const v1::JoinResponse& message) override {
    if (!stop_reason_ && (message.has_restart() || message.has_place())) start_predictor();
  }

  bool fill_assignment(v1::Assignment& assignment, const WorkerProcess& /*worker*/) const override {
    *assignment.mutable_spec() = planned_.spec;
    assignment.set_data_root(node_.settings.data_root.native());
    return true;
  }

  void on_report(WorkerProcess& worker, const v1::AttachRequest& message) override {
    if (message.has_failure())
      throw Error(from_message(message.failure()).kind(),
                  with_user_paths(message.failure().message()));
    if (message.has_fault())
      worker.terminate(make_fault(worker.name() + ": " + message.fault().reason()));
    if (message.has_event() && !stop_reason_) report(message.event());
  }

  void poll_workers() override {
    if (!stop_reason_) workers_.watch(job_.spec().stall_seconds());
    workers_.sum_progress(*job_.mutable_progress());
  }

  void write_results(const v1::Job& ended) override {
    if (stop_reason_ || !uploader_) return;
    write_atomically(folder_ / "result.json", result_json(ended));
    uploader_->request_all();
  }

  void close_folder() override { lock_ = {}; }

  void prepare() {
    folder_ = working_folder(node_.settings.state, order_);
    lock_ = lock_out_folder(folder_, /*overwrite=*/true);
    std::vector<Path> results = prediction_artifacts(order_.spec().prediction());
    results.emplace_back("result.json");
    upload_from(folder_, std::move(results));
    preparing_.start(
        [this](const std::stop_token& stop) {
          const v1::JobSpec& spec = order_.spec();
          PlannedPrediction planned = plan_prediction(
              spec, {order_.memory_bytes(), order_.memory_source()},
              may_use_gpus(spec) ? list_gpus() : GpuList(), node_.settings, *node_.files);
          node_.dataset_cache->trim(order_.spare_bytes());
          planned.spec.set_out_dir(folder_.native());
          take_inputs(*planned.spec.mutable_prediction(), stop);
          return planned;
        },
        node_.wake);
  }

  /// The predictor reads copies, so a link that is made later leads it nowhere, and one that
  /// replaces it has the same input.
  void take_inputs(v1::PredictionSpec& asked, const std::stop_token& stop) const {
    const Path inputs = folder_ / kInputs;
    const auto copy = [&](const Path& path, const Path& to) {
      const InputFile file(path, node_.settings.data_root);
      std::filesystem::copy_file(fmt::format("/proc/self/fd/{}", file.fd()), to);
      return to.native();
    };
    create_folder(inputs);
    if (asked.has_nodes())
      asked.set_nodes(copy(asked.nodes(), inputs / Path(asked.nodes()).filename()));
    if (asked.has_pairs())
      asked.set_pairs(copy(asked.pairs(), inputs / Path(asked.pairs()).filename()));
    if (asked.has_job_id()) {
      node_.files->fetch(asked.job_id(), kModelFile, folder_, stop);
    } else {
      copy(model_file(asked.model_path()), folder_ / kModelFile);
    }
    asked.set_model_path(folder_.native());
  }

  /// A predictor's message, without the place of those copies.
  std::string with_user_paths(const std::string& text) const override {
    return absl::StrReplaceAll(text, {{(folder_ / kInputs / "").native(), ""}});
  }

  void take_plan() {
    planned_ = take_fetched(preparing_);
    if (stop_reason_) return;
    report_plan(planned_.plan);
    report_loaded();
    start_predictor();
  }

  void start_predictor() {
    if (!device_) device_ = planned_.gpu_bytes > 0 ? lease_gpu() : kCpu;
    if (device_) {
      workers_.start(Role::kPredictor, {0, *device_}, /*trial=*/false, {},
                     trainer_environment(static_cast<int>(job_.spec().threads()), ""));
      return;
    }
    v1::JoinRequest::Report update;
    *update.mutable_placement_request()->mutable_gpus() = to_message(survey_gpus());
    send(update);
  }

  /// Nothing if other jobs have taken those with room since this one was placed.
  std::optional<Device> lease_gpu() {
    const GpuList gpus = survey_gpus();
    try {
      for (const Gpu& gpu : gpus_with_room(gpus, planned_.gpu_bytes)) {
        if (leases_.try_take(gpu)) return gpu.device;
      }
    } catch (const Error& error) {
      if (error.kind() != Kind::kNoRoom) throw;
    }
    return std::nullopt;
  }

  Path folder_;
  UniqueFd lock_;
  PlannedPrediction planned_;
  BackgroundTask<PlannedPrediction> preparing_;
  std::optional<Device> device_;
};

}  // namespace

std::unique_ptr<JobRun> make_prediction_run(const v1::Order& order, NodeContext node) {
  return std::make_unique<PredictionRun>(order, std::move(node));
}

}  // namespace millrace
