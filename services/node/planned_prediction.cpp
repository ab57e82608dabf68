#include "services/node/planned_prediction.h"

#include "job/shapes.h"
#include "services/api/data_root.h"
#include "services/api/job_spec.h"
#include "services/api/messages.h"
#include "services/api/plain_text.h"
#include "services/api/prediction_spec.h"

namespace millrace {
namespace {

/// The shortest line of a list takes twice its size as node ids.
std::uint64_t list_bytes(const v1::PredictionSpec& asked, const NodeSettings& settings) {
  const std::string list = asked.nodes() + asked.pairs();
  return list.empty() ? 0 : 2 * InputFile(list, settings.data_root).size();
}

}  // namespace

PlannedPrediction plan_prediction(v1::JobSpec spec, const MemoryBudget& memory, const GpuList& gpus,
                                  const NodeSettings& settings, const FileStore& files) {
  change_paths(spec, [&](const std::string& path, std::string_view what) {
    return resolve_dataset(path, settings.data_root, what).native();
  });
  const v1::PredictionSpec& asked = spec.prediction();
  const SavedCard card =
      asked.has_job_id()
          ? files.model_card(asked.job_id())
          : card_of(SafetensorsFile(InputFile(model_file(asked.model_path()), settings.data_root)));
  const Dataset dataset = open_dataset(spec.dataset(), settings.data_root);
  const PredictionTask task =
      fit_model(card, dataset,
                {parse_output(asked.output()), asked.has_pairs(), asked.has_top(), asked.type(),
                 !asked.at().empty() || !asked.time_column().empty(),
                 asked.has_top_k() ? std::optional(asked.top_k()) : std::nullopt},
                static_cast<int>(spec.threads()));
  const InferenceSite where{memory.within(to_config(spec).memory_limit_bytes),
                            predicts_on_gpu(constraints_of(to_config(spec)).device, gpus),
                            list_bytes(asked, settings)};
  const InferencePlan inference = plan_inference(task, where);

  v1::Plan plan;
  *plan.mutable_dataset() = to_message(task.dataset);
  plan.set_labelled(dataset.labels() != nullptr);
  plan.set_feature_dtype(to_message(held_type(task.card.config, task.dataset)));
  plan.set_features_mapped(!inference.features_in_memory);
  plan.set_graph_mapped(true);
  plan.set_matrix_library(products_name(where.on_gpu));
  add_items(inference.items, *plan.mutable_memory());
  plan.set_needed_bytes(total_of(inference.items));
  plan.set_available_bytes(where.budget.bytes);
  plan.set_available_source(where.budget.source);
  for (const std::string& warning : task.warnings) plan.add_warnings(plain_text(warning, 4 * kKiB));
  spec.set_memory_limit_bytes(static_cast<std::int64_t>(where.budget.bytes));
  return {spec, plan, inference.gpu_bytes};
}

}  // namespace millrace
