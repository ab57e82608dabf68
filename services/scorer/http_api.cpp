#include "base/text.h"
#include "services/scorer/score_server.h"

namespace millrace {
namespace {

constexpr std::size_t kMostConnections = 1024;

Page json_page(const AnswerJson& json, int status = 200) {
  return {json.dump(-1, ' ', false, AnswerJson::error_handler_t::replace) + "\n",
          "application/json", status};
}

Page refusal(const Error& error) {
  static const std::map<Kind, int> statuses{
      {Kind::kInvalid, 400}, {Kind::kNoToken, 401}, {Kind::kDenied, 403},  {Kind::kNotFound, 404},
      {Kind::kNotNow, 409},  {Kind::kNoRoom, 503},  {Kind::kTimeout, 503}, {Kind::kCancelled, 503}};
  const auto found = statuses.find(error.kind());
  return json_page({{"error", error.what()}}, found == statuses.end() ? 500 : found->second);
}

Page route(ScoreServer& server, const HttpApi::Call& call) {
  const bool posts = call.method == "POST";
  if (posts && call.path == "/v1/score") {
    Page page;
    server.score([&] { return parse_request(call.body); },
                 [&](AnswerJson results) {
                   AnswerJson answer;
                   answer["results"] = std::move(results);
                   page = json_page(answer);
                 });
    return page;
  }
  if (posts && call.path == "/v1/reload") {
    const RequestJson request = parse_request(call.body.empty() ? "{}" : call.body);
    check_keys(request, {"run", "dataset"});
    server.models().reload(text_member(request, "run"), text_member(request, "dataset"));
  } else if (posts || call.path != "/v1/model") {
    fail(Kind::kNotFound,
         "there is no {} {}. The calls are POST /v1/score, GET /v1/model and POST /v1/reload.",
         call.method, excerpt(call.path));
  }
  return json_page({{"model", server.models().current()->description()}});
}

Page answer(ScoreServer& server, const std::string& token, const HttpApi::Call& call) {
  if (call.path == "/readyz") return readiness(server.models().is_ready(), "no model serves");
  if (!token.empty() && !shows_token(call.authorization, token)) {
    server.count(Kind::kNoToken);
    return refusal(
        {Kind::kNoToken,
         "the request needs the server's token, in the header \"Authorization: Bearer TOKEN\". A "
         "server that was given none keeps its own in the folder .millrace of its owner's home."});
  }
  if (call.is_too_large) {
    server.count(Kind::kInvalid);
    return json_page(
        {{"error", "the request is over 1 MiB, which is the limit. Send it in parts."}}, 413);
  }
  try {
    return route(server, call);
  } catch (...) {
    return refusal(current_error());
  }
}

}  // namespace

HttpApi make_http_api(ScoreServer& server, std::string token) {
  return {std::bind_front(answer, std::ref(server), std::move(token)), kLargestRequest,
          kMostConnections};
}

}  // namespace millrace
