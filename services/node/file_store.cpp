#include "services/node/file_store.h"

#include "services/rpc/file_chunks.h"
#include "services/rpc/rpc.h"

namespace millrace {

std::unique_ptr<v1::NodeService::Stub> FileStore::connect(grpc::ClientContext& call) const {
  add_token(call, coordinator_.current_token());
  return v1::NodeService::NewStub(open_channel(coordinator_));
}

void FileStore::upload(const std::string& job_id, std::uint64_t attempt, const InputFile& file,
                       const std::stop_token& stop) const {
  grpc::ClientContext call;
  const auto stub = connect(call);
  const std::stop_callback cancel(stop, [&] { call.TryCancel(); });
  v1::UploadResponse response;
  const auto stream = stub->Upload(&call, &response);
  v1::UploadRequest head;
  head.set_job_id(job_id);
  head.set_attempt(attempt);
  head.mutable_artifact()->set_name(file.path().filename().native());
  head.mutable_artifact()->set_size_bytes(static_cast<std::int64_t>(file.size()));
  if (stream->Write(head) && send_chunks<v1::UploadRequest>(file, *stream)) stream->WritesDone();
  check_status(stream->Finish());
}

void FileStore::fetch(const std::string& job_id, const std::string& name, const Path& folder,
                      const std::stop_token& stop) const {
  grpc::ClientContext call;
  const auto stub = connect(call);
  const std::stop_callback cancel(stop, [&] { call.TryCancel(); });
  v1::FetchRequest request;
  request.set_job_id(job_id);
  request.set_name(name);
  write_atomically(folder / name, [&](const OutputFile& file) {
    const auto stream = stub->Fetch(&call, request);
    receive_chunks<v1::FetchResponse>(*stream, file);
    check_status(stream->Finish());
  });
}

SavedCard FileStore::model_card(const std::string& job_id) const {
  grpc::ClientContext call;
  call.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(2));
  v1::GetModelCardRequest request;
  request.set_job_id(job_id);
  v1::GetModelCardResponse response;
  const grpc::Status status = connect(call)->GetModelCard(&call, request, &response);
  if (status.error_code() == grpc::NOT_FOUND) fail(Kind::kInvalid, "{}", status.error_message());
  check_status(status);
  return {{response.metadata().begin(), response.metadata().end()}, "the model of job " + job_id};
}

}  // namespace millrace
