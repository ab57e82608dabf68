#include "millrace/v1/score_service.grpc.pb.h"
#include "services/api/plain_text.h"
#include "services/scorer/score_server.h"

namespace millrace {
namespace {

using google::protobuf::Struct;
using google::protobuf::Value;

constexpr double kLargestExact = 0x1p53;

// Protobuf's parser limits how deep these go.
// NOLINTBEGIN(misc-no-recursion)

RequestJson json_of(const Value& value);

RequestJson json_of(const google::protobuf::RepeatedPtrField<Value>& values) {
  RequestJson list = RequestJson::array();
  for (const Value& value : values) list.push_back(json_of(value));
  return list;
}

RequestJson json_of(const Value& value) {
  if (value.has_string_value()) return value.string_value();
  if (value.has_bool_value()) return value.bool_value();
  if (value.has_list_value()) return json_of(value.list_value().values());
  if (value.has_struct_value()) {
    RequestJson object = RequestJson::object();
    for (const auto& [key, field] : value.struct_value().fields()) object[key] = json_of(field);
    return object;
  }
  const double number = value.number_value();
  if (!value.has_number_value() || std::isnan(number)) return nullptr;
  if (std::isinf(number)) fail(Kind::kInvalid, "the request has an infinite number.");
  if (std::abs(number) < kLargestExact && number == std::floor(number))
    return static_cast<std::int64_t>(number);
  return number;
}

void fill(const AnswerJson& object, Struct& out);

void fill(const AnswerJson& json, Value& out) {
  if (json.is_object()) {
    fill(json, *out.mutable_struct_value());
  } else if (json.is_array()) {
    out.mutable_list_value();
    for (const AnswerJson& item : json) fill(item, *out.mutable_list_value()->add_values());
  } else if (json.is_string()) {
    out.set_string_value(plain_text(json.get_ref<const std::string&>(), SIZE_MAX));
  } else if (json.is_boolean()) {
    out.set_bool_value(json.get<bool>());
  } else if (json.is_null()) {
    out.set_null_value(google::protobuf::NULL_VALUE);
  } else if (json.is_number_integer() && std::abs(json.get<double>()) >= kLargestExact) {
    out.set_string_value(json.dump());
  } else {
    out.set_number_value(json.get<double>());
  }
}

void fill(const AnswerJson& object, Struct& out) {
  for (const auto& entry : object.items())
    fill(entry.value(), (*out.mutable_fields())[plain_text(entry.key(), SIZE_MAX)]);
}

// NOLINTEND(misc-no-recursion)

void fill_response(const AnswerJson& results, v1::ScoreResponse& response) {
  for (const AnswerJson& result : results) fill(result, *response.add_results());
  if (results.empty()) return;
  for (const auto& entry : results[0].items())
    response.add_columns(plain_text(entry.key(), SIZE_MAX));
}

RequestJson json_of(const v1::ScoreRequest& request) {
  RequestJson json{
      {"type", request.type()}, {"at", json_of(request.at())}, {"output", request.output()}};
  if (request.pairs().empty() || !request.nodes().empty()) json["nodes"] = json_of(request.nodes());
  if (!request.pairs().empty()) json["pairs"] = json_of(request.pairs());
  if (request.top_k() > 0) json["top_k"] = request.top_k();
  return json;
}

class ScoreService final : public v1::ScoreService::Service {
 public:
  ScoreService(ScoreServer& server, std::string token)
      : server_(&server), token_(std::move(token)) {}

  grpc::Status Score(grpc::ServerContext* context, const v1::ScoreRequest* request,
                     v1::ScoreResponse* response) override {
    grpc::Status status = serve_call(*context, token_, [&] {
      server_->score([&] { return json_of(*request); },
                     [&](const AnswerJson& results) { fill_response(results, *response); });
    });
    if (status.error_code() == grpc::UNAUTHENTICATED) server_->count(Kind::kNoToken);
    return status;
  }

  grpc::Status GetModel(grpc::ServerContext* context, const v1::GetModelRequest* /*request*/,
                        v1::GetModelResponse* response) override {
    return serve_call(*context, token_, [&] { describe(*response->mutable_model()); });
  }

  grpc::Status Reload(grpc::ServerContext* context, const v1::ReloadRequest* request,
                      v1::ReloadResponse* response) override {
    return serve_call(*context, token_, [&] {
      server_->models().reload(request->run(), request->dataset());
      describe(*response->mutable_model());
    });
  }

 private:
  void describe(Struct& out) const { fill(server_->models().current()->description(), out); }

  ScoreServer* server_;
  std::string token_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_score_service(ScoreServer& server, std::string token) {
  return std::make_unique<ScoreService>(server, std::move(token));
}

}  // namespace millrace
