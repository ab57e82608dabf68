#include "services/api/prediction_spec.h"

#include <climits>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "job/options.h"
#include "plan/prediction_plan.h"
#include "services/api/plain_text.h"

namespace millrace {

void check_prediction_spec(const v1::JobSpec& spec) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::JobSpec::GetReflection()->ListFields(spec, &fields);
  for (const auto* const field : fields) {
    if (const Option* const option = find_option(field->name());
        option ? !option->for_predictions : field->name() != "prediction")
      fail(Kind::kInvalid,
           "the job predicts, and sets {}, which is for training. Leave it out: the model's file "
           "has its options.",
           std::string(field->name()));
  }
  const v1::PredictionSpec& asked = spec.prediction();
  if (asked.job_id().empty() && asked.model_path().empty())
    fail(Kind::kInvalid, "the prediction names no model. Give a job's id, or a model's path.");
  if (asked.job_id().empty() && spec.dataset().empty())
    fail(Kind::kInvalid,
         "the prediction names its model by a path, and no dataset. Give --dataset.");
  if (asked.list_case() != v1::PredictionSpec::LIST_NOT_SET && asked.nodes().empty() &&
      asked.pairs().empty())
    fail(Kind::kInvalid,
         "the prediction's list has an empty name. Leave it out to get every node.");
  check_label("the job's id", asked.job_id(), 100);
  check_label("the model", asked.model_path(), PATH_MAX - 1);
  check_label("the list", asked.nodes() + asked.pairs(), PATH_MAX - 1);
  check_label("--type", asked.type(), kLongestName);
  check_label("--at", asked.at(), 100);
  parse_output(asked.output());
  if (asked.has_top() && asked.top() == 0)
    fail(Kind::kInvalid, "--top is 0, and must be at least 1.");
  if (asked.has_top_k() && (asked.top_k() == 0 || asked.top_k() > kMostSuggestions))
    fail(Kind::kInvalid, "--top-k is {}, and must be from 1 to {}.", asked.top_k(),
         commas(kMostSuggestions));
  if (!std::set<std::string>{"", "csv", "parquet", "npy"}.contains(asked.format()))
    fail(Kind::kInvalid, "--format is {}, and must be csv, parquet or npy.",
         excerpt(asked.format()));
  if (asked.separator().size() > kLongestSeparator)
    fail(Kind::kInvalid, "the separator is {}, and may have up to {} bytes.",
         excerpt(asked.separator()), kLongestSeparator);
}

std::vector<Path> prediction_artifacts(const v1::PredictionSpec& spec) {
  return prediction_files("predictions." + (spec.format().empty() ? "csv" : spec.format()));
}

void change_paths(
    v1::JobSpec& spec,
    const std::function<std::string(const std::string& path, std::string_view what)>& change) {
  if (!spec.dataset().empty()) spec.set_dataset(change(spec.dataset(), "the dataset"));
  if (!spec.init_from().empty() && !spec.init_from_job())
    spec.set_init_from(change(spec.init_from(), "--init-from"));
  if (!spec.has_prediction()) return;
  v1::PredictionSpec& asked = *spec.mutable_prediction();
  if (asked.has_model_path()) asked.set_model_path(change(asked.model_path(), "the model"));
  if (asked.has_nodes()) asked.set_nodes(change(asked.nodes(), "--nodes"));
  if (asked.has_pairs()) asked.set_pairs(change(asked.pairs(), "--pairs"));
}

}  // namespace millrace
