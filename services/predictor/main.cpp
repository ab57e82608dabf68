#include "predict/predict.h"
#include "services/api/prediction_spec.h"
#include "services/program/worker_main.h"

namespace millrace {
namespace {

PredictOptions options_of(const v1::Assignment& assignment) {
  const v1::JobSpec& spec = assignment.spec();
  const v1::PredictionSpec& asked = spec.prediction();
  PredictOptions options;
  options.run = asked.model_path();
  options.out = spec.out_dir() / prediction_artifacts(asked).front();
  options.dataset = spec.dataset();
  options.nodes = asked.nodes();
  options.pairs = asked.pairs();
  options.type = asked.type();
  options.at = asked.at();
  options.output = parse_output(asked.output());
  if (asked.has_top()) options.top = asked.top();
  if (asked.has_top_k()) options.top_k = asked.top_k();
  options.overwrite = true;
  options.device = assignment.device();
  options.memory_limit = spec.memory_limit_bytes();
  options.is_job = true;
  options.data_root = assignment.data_root();
  options.list.id_column = asked.id_column();
  options.list.time.columns.assign(asked.time_column().begin(), asked.time_column().end());
  options.list.src_column = asked.src_column();
  options.list.dst_column = asked.dst_column();
  if (asked.has_pairs_in_rows()) options.list.edges_in_rows = asked.pairs_in_rows();
  if (!asked.separator().empty()) options.list.edge_text.separator = asked.separator();
  if (asked.has_header()) options.list.edge_text.header = asked.header();
  options.list.edge_text.skip_lines = asked.skip_lines();
  return options;
}

void predict_and_report(WorkerContext& worker, importers::Progress& progress) {
  const Predicted done =
      predict(options_of(worker.assignment),
              {&progress, {}, worker.config.threads, kListBufferBytes}, worker.warn);
  v1::JobEvent event;
  v1::Predictions& written = *event.mutable_predicted();
  written.mutable_columns()->Assign(done.value_columns.begin(), done.value_columns.end());
  if (written.ByteSizeLong() > 256 * kKiB) written.clear_columns();
  written.set_output(name_of(done.output));
  written.set_rows(done.rows);
  for (const Path& file : done.files) written.add_files(file.filename().native());
  written.set_device(done.device);
  worker.report(event);
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  using namespace millrace;
  importers::Progress progress;
  const auto position = [&] {
    const importers::Progress::State state = progress.state();
    v1::Progress now;
    now.set_stage(state.stage);
    now.set_stage_share(state.share);
    return now;
  };
  worker_main(Role::kPredictor, {argv, argv + argc},
              {[&](WorkerContext& worker) { predict_and_report(worker, progress); }, {}, position});
}
