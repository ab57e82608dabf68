#include "services/node/planning.h"

#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/nn/matrix_library.h"
#include "services/common/job_spec.h"
#include "services/common/messages.h"
#include "services/node/run_folder.h"
#include "worker/schedule.h"

namespace millrace {

v1::Plan PlannedJob::message() const {
  v1::Plan plan;
  *plan.mutable_dataset() = to_message(dataset.shape);
  plan.set_labelled(dataset.labels.has_value());
  plan.set_feature_dtype(to_message(memory.feature_type));
  plan.set_features_mapped(memory.features_mapped);
  plan.set_graph_mapped(memory.graph_mapped);
  plan.set_slot_bytes(memory.slot_bytes);
  plan.set_matrix_library(name_of(preferred_matrix_library()));
  for (const MemoryPlan::Item& item : memory.items) {
    v1::Plan::Item& added = *plan.add_memory();
    added.set_name(item.name);
    added.set_bytes(item.bytes);
    added.set_detail(item.detail);
  }
  plan.set_needed_bytes(memory.total());
  plan.set_available_bytes(memory.budget.bytes);
  plan.set_available_source(memory.budget.source);
  for (const std::string& warning : dataset.warnings) plan.add_warnings(warning);
  if (std::cmp_less(config.batches_per_step, config.trainers)) {
    plan.add_warnings(fmt::format("a step has {} for {}, so some trainers will stand idle.",
                                  counted(config.batches_per_step, "batch", "batches"),
                                  counted(config.trainers, "trainer")));
  }
  return plan;
}

PlannedJob plan_job(const v1::JobSpec& spec, const std::optional<PortRange>& worker_ports) {
  JobConfig config = to_config(spec);
  const int workers = config.samplers + config.trainers;
  if (worker_ports && worker_ports->first + workers - 1 > worker_ports->last) {
    fail(Kind::kInvalid,
         "--worker-metrics-ports has {}, and the job has {} workers. Widen the range.",
         counted(worker_ports->last - worker_ports->first + 1, "port"), workers);
  }
  Dataset dataset = open_dataset(config.dataset);
  require_training_nodes(dataset);
  if (const Ticket batches = Schedule(config, dataset.shape.splits).tickets();
      batches > BatchQueue::kMaxTickets) {
    fail(Kind::kInvalid, "the job has {} batches, and the limit is {}. Lower --epochs.",
         commas(batches), commas(BatchQueue::kMaxTickets));
  }
  MemoryPlan memory =
      plan_memory(config, dataset.shape, dataset.features.has_value(), available_memory());
  RunFolder::check(config.out_dir, spec.overwrite());
  return {std::move(config), std::move(dataset), std::move(memory)};
}

}  // namespace millrace
