#include "services/node/survey.h"

#include "engine/gpu/leases.h"
#include "services/api/messages.h"
#include "services/node/planned_prediction.h"
#include "services/node/planning.h"

namespace millrace {
namespace {

v1::Survey survey_job(v1::JobSpec spec, v1::Survey survey, const GpuList& gpus,
                      const SurveyContext& node) {
  if (node.settings.worker_ports) survey.set_worker_ports(port_count(*node.settings.worker_ports));
  survey.set_disk_free_bytes(free_space(node.settings.state));
  *survey.mutable_gpus() = to_message(gpus);
  if (spec.has_prediction()) {
    if (!spec.has_threads()) spec.set_threads(node.cores);
    const PlannedPrediction planned = plan_prediction(
        spec, {survey.memory_bytes(), survey.memory_source()}, gpus, node.settings, *node.files);
    *survey.mutable_dataset() = planned.plan.dataset();
    survey.set_prediction_bytes(planned.plan.needed_bytes());
    survey.set_prediction_gpu_bytes(planned.gpu_bytes);
  } else if (!spec.dataset().empty()) {
    survey_training(spec, node.settings, *node.files, survey);
  }
  return survey;
}

v1::Plan plan_job(const v1::Order& order, const GpuList& gpus, const SurveyContext& node) {
  if (!order.spec().has_prediction())
    return PlannedJob(order, gpus, node.settings, *node.files).message();
  return plan_prediction(order.spec(), {order.memory_bytes(), order.memory_source()}, gpus,
                         node.settings, *node.files)
      .plan;
}

}  // namespace

v1::JoinRequest::Answer answer(const v1::JoinResponse& question, const v1::Survey& memory,
                               const SurveyContext& node) {
  const v1::Order& order = question.has_survey() ? question.survey() : question.plan();
  v1::JoinRequest::Answer answer;
  answer.set_question(question.question());
  try {
    GpuList gpus;
    if (may_use_gpus(order.spec())) {
      node.on_gpus();
      gpus = survey_gpus();
    }
    if (order.idle_gpus()) gpus = from_message(as_if_idle(to_message(gpus)));
    if (question.has_survey()) {
      *answer.mutable_survey() = survey_job(order.spec(), memory, gpus, node);
    } else {
      *answer.mutable_plan() = plan_job(order, gpus, node);
    }
  } catch (...) {
    *answer.mutable_failure() = to_message(current_error());
  }
  return answer;
}

}  // namespace millrace
