#include "cli/job_client.h"

#include "millrace/v1/job_service.grpc.pb.h"
#include "services/common/rpc.h"

namespace millrace {

struct JobClient::Connection {
  std::unique_ptr<v1::JobService::Stub> stub;
  std::string token;

  grpc::Status call(const std::stop_token& abort,
                    const std::function<grpc::Status(grpc::ClientContext*)>& body) const {
    grpc::ClientContext context;
    add_token(context, token);
    const std::stop_callback cancel(abort, [&] { context.TryCancel(); });
    return body(&context);
  }
};

JobClient::JobClient(const Address& server, std::string token)
    : connection_(std::make_unique<Connection>(v1::JobService::NewStub(open_channel(server)),
                                               std::move(token))) {}

JobClient::~JobClient() = default;

v1::ValidateJobResponse JobClient::validate(const v1::JobSpec& spec,
                                            const std::stop_token& abort) const {
  v1::ValidateJobRequest request;
  *request.mutable_spec() = spec;
  v1::ValidateJobResponse response;
  check_status(connection_->call(abort, [&](grpc::ClientContext* context) {
    return connection_->stub->ValidateJob(context, request, &response);
  }));
  return response;
}

v1::Job JobClient::submit(const v1::JobSpec& spec, const std::stop_token& abort) const {
  v1::SubmitJobRequest request;
  *request.mutable_spec() = spec;
  v1::SubmitJobResponse response;
  check_status(connection_->call(abort, [&](grpc::ClientContext* context) {
    return connection_->stub->SubmitJob(context, request, &response);
  }));
  return response.job();
}

void JobClient::watch(const std::string& id, const std::stop_token& abort,
                      const std::function<void(const v1::WatchJobResponse&)>& on_news) const {
  v1::WatchJobRequest request;
  request.set_job_id(id);
  check_status(connection_->call(abort, [&](grpc::ClientContext* context) {
    const auto stream = connection_->stub->WatchJob(context, request);
    for (v1::WatchJobResponse news; stream->Read(&news);) on_news(news);
    return stream->Finish();
  }));
}

bool JobClient::request_cancel(const std::string& id) const {
  v1::CancelJobRequest request;
  request.set_job_id(id);
  v1::CancelJobResponse response;
  const grpc::Status status = connection_->call({}, [&](grpc::ClientContext* context) {
    context->set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(2));
    return connection_->stub->CancelJob(context, request, &response);
  });
  return status.ok();
}

}  // namespace millrace
