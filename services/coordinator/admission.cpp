#include "services/coordinator/admission.h"

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "services/api/data_root.h"
#include "services/api/job_spec.h"
#include "services/api/job_state.h"
#include "services/api/messages.h"
#include "services/api/plain_text.h"
#include "services/api/prediction_spec.h"
#include "services/rpc/endpoint.h"

namespace millrace {
namespace {

/// A node agent that gave no answer may yet take the job, and one that lacks only room has its
/// dataset.
int weight_of(const Error& refusal) {
  if (refusal.kind() == Kind::kTimeout) return 2;
  return refusal.kind() == Kind::kNoRoom ? 1 : 0;
}

}  // namespace

v1::ValidateJobResponse Admission::validate(const v1::JobSpec& given) const {
  const std::string id = "job-id";
  return ask_nodes(id, confine(given, id)).answer;
}

v1::Job Admission::submit(const v1::SubmitJobRequest& request) const {
  check_request_id(request.request_id());
  if (std::optional<v1::Job> first = jobs_->repeated(request.request_id(), request.spec()))
    return std::move(*first);
  v1::Job job;
  job.set_id(random_hex(kJobIdDigits));
  job.set_request_id(request.request_id());
  job.set_restarts(cluster_->policy().earlier_faults);
  job.set_faults(job.restarts());
  Submission submission{request.spec(), confine(request.spec(), job.id()), ""};
  try {
    auto [fit, site] = ask_nodes(job.id(), submission.spec);
    submission.fits_node = site;
    *job.mutable_warnings() = fit.plan().warnings();
    job.mutable_spec()->Swap(fit.mutable_spec());
    job.mutable_plan()->Swap(fit.mutable_plan());
  } catch (const Error& error) {
    if (error.kind() != Kind::kTimeout || cluster_->policy().is_private) throw;
    *job.mutable_spec() = with_defaults(submission.spec);
    job.add_warnings(
        fmt::format("the dataset and the job's size are not checked yet: {}", error.what()));
  }
  v1::Job stored = jobs_->add(job, submission);
  if (stored.id() == job.id()) spdlog::info("job {} is queued", job.id());
  cluster_->notify();
  return stored;
}

v1::JobSpec Admission::confine(const v1::JobSpec& given, const std::string& id) const {
  check_spec(given);
  const Policy& policy = cluster_->policy();
  if (policy.is_private && given.hosts() > 1) {
    fail(Kind::kInvalid,
         "--hosts is {}, and `millrace train` has only this one. Join the hosts to `millrace "
         "serve`, and use `millrace submit`.",
         given.hosts());
  }
  if (policy.is_private && given.has_prediction())
    fail(Kind::kInvalid, "this coordinator only trains. Use `millrace predict`.");
  v1::JobSpec spec = given;
  if (!spec.has_prediction() && !spec.has_revision()) spec.set_revision(kRevision);
  spec.set_init_from_job(!policy.is_private && is_job_id(spec.init_from()) &&
                         !entry_exists(policy.data_root / spec.init_from()));
  if (policy.is_private) return spec;
  if (given.resume())
    fail(Kind::kInvalid, "--resume is for `millrace train`. A server resumes its jobs by itself.");
  if (!given.out_dir().empty()) {
    fail(Kind::kDenied,
         "out_dir is {}, and jobs write only in the server's state folder. Leave it out, and fetch "
         "the job's artifacts.",
         excerpt(given.out_dir()));
  }
  if (!source_job(spec).empty()) take_model_of_job(spec);
  // Agents may have the root elsewhere.
  change_paths(spec, [&](const std::string& path, std::string_view what) {
    std::string found =
        resolve_dataset(path, policy.data_root, what).lexically_relative(policy.data_root);
    check_label(fmt::format("the path that {} leads to", what), found, PATH_MAX);
    return found;
  });
  spec.set_out_dir(artifacts_->folder_of(id).native());
  return spec;
}

void Admission::take_model_of_job(v1::JobSpec& spec) const {
  const v1::Job trained = jobs_->get(source_job(spec));
  if (!is_final(trained.state()))
    fail(Kind::kNotNow, "job {} is {}, and its model may still change. Wait for it to end.",
         trained.id(), name_of(trained.state()));
  if (!trained.has_model())
    fail(Kind::kInvalid, "job {} has left no model to {}.", trained.id(),
         spec.has_prediction() ? "predict with" : "start from");
  if (spec.dataset().empty()) spec.set_dataset(trained.spec().dataset());
}

Admission::Fit Admission::ask_nodes(const std::string& id, const v1::JobSpec& spec) const {
  cluster_->await_nodes();
  const Nodes nodes = cluster_->ready_nodes();
  std::optional<Error> refusal;
  std::vector<Fit> fits;
  for (const auto& node : nodes) {
    try {
      v1::Order order =
          place_alone(cluster_->policy(), id, spec, *node, node->survey(spec)).order();
      order.set_idle_gpus(!cluster_->policy().is_private);
      v1::ValidateJobResponse fit;
      *fit.mutable_plan() = node->plan(order);
      *fit.mutable_spec() = order.spec();
      fit.set_node(node->name());
      fits.push_back({std::move(fit), node->site()});
      if (std::ssize(fits) >= spec.hosts()) return fits.front();
    } catch (const Error& error) {
      if (refusal && weight_of(error) <= weight_of(*refusal)) continue;
      refusal = error;
      if (nodes.size() == 1 || error.kind() == Kind::kTimeout) continue;
      refusal = Error(error.kind(), fmt::format("On {}: {}", node->name(), error.what()));
    }
  }
  if (!nodes.empty() && (!refusal || refusal->kind() != Kind::kTimeout)) {
    const Error cause = refusal.value_or(Error(Kind::kInvalid, "Lower it, or join more nodes."));
    if (!fits.empty()) {
      fail(cause.kind(), "--hosts is {}, and {} can run this job. {}", spec.hosts(),
           counted(fits.size(), "node"), cause.what());
    }
    if (nodes.size() > 1)
      fail(cause.kind(), "none of the {} nodes can run this job. {}", nodes.size(), cause.what());
  }
  throw refusal.value_or(Error(Kind::kTimeout, "the coordinator has no node that is ready."));
}

}  // namespace millrace
