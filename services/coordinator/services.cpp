#include "services/coordinator/services.h"

#include <absl/cleanup/cleanup.h>

#include "services/common/messages.h"

namespace millrace {

grpc::Status JobService::ValidateJob(grpc::ServerContext* context,
                                     const v1::ValidateJobRequest* request,
                                     v1::ValidateJobResponse* response) {
  return serve_call(*context, token_, [&] {
    const v1::Job job = cluster_->validate(request->spec());
    *response->mutable_spec() = job.spec();
    *response->mutable_plan() = job.plan();
  });
}

grpc::Status JobService::SubmitJob(grpc::ServerContext* context,
                                   const v1::SubmitJobRequest* request,
                                   v1::SubmitJobResponse* response) {
  return serve_call(*context, token_,
                    [&] { *response->mutable_job() = cluster_->submit(request->spec()); });
}

grpc::Status JobService::WatchJob(grpc::ServerContext* context, const v1::WatchJobRequest* request,
                                  grpc::ServerWriter<v1::WatchJobResponse>* stream) {
  return serve_call(*context, token_, [&] {
    JobTable::Cursor cursor{.sequence = request->after_sequence()};
    while (!context->IsCancelled()) {
      const auto news =
          jobs_->next(request->job_id(), cursor, Clock::now() + std::chrono::milliseconds(250));
      if (news && (!stream->Write(*news) || is_final(news->job().state()))) return;
    }
  });
}

grpc::Status JobService::CancelJob(grpc::ServerContext* context,
                                   const v1::CancelJobRequest* request,
                                   v1::CancelJobResponse* /*response*/) {
  return serve_call(*context, token_, [&] { cluster_->cancel(request->job_id()); });
}

grpc::Status NodeService::Join(
    grpc::ServerContext* context,
    grpc::ServerReaderWriter<v1::JoinResponse, v1::JoinRequest>* stream) {
  return serve_call(*context, token_, [&] {
    v1::JoinRequest message;
    if (!stream->Read(&message)) return;
    const auto outbox = std::make_shared<Cluster::NodeOutbox>(stream);
    cluster_->join(message.hello(), outbox);
    // However this handler ends, the cluster must stop using its stream first.
    const absl::Cleanup leave = [&] {
      outbox->close();
      cluster_->leave();
    };
    while (stream->Read(&message)) cluster_->receive(message);
  });
}

}  // namespace millrace
