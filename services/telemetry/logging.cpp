#include "services/telemetry/logging.h"

#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#include <absl/time/time.h>
#include <fmt/ranges.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "services/telemetry/stderr_queue.h"

namespace millrace {
namespace {

/// The name of a second logger, which no level silences.
constexpr const char* kLoudLogger = "loud";

bool is_json = false;  // NOLINT(*-avoid-non-const-global-variables): as spdlog's loggers are.

class JsonLines : public spdlog::formatter {
 public:
  explicit JsonLines(std::string program) : program_(std::move(program)) {}

  void format(const spdlog::details::log_msg& entry, spdlog::memory_buf_t& out) override {
    const auto level = spdlog::level::to_string_view(entry.level);
    const nlohmann::ordered_json line{
        {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(entry.time),
                                  absl::UTCTimeZone())},
        {"level", std::string(level.begin(), level.end())},
        {"program", program_},
        {"message", std::string(entry.payload.begin(), entry.payload.end())}};
    out.append(line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  }

  std::unique_ptr<formatter> clone() const override {
    return std::make_unique<JsonLines>(program_);
  }

 private:
  std::string program_;
};

class QueueSink : public spdlog::sinks::base_sink<std::mutex> {
 protected:
  void sink_it_(const spdlog::details::log_msg& entry) override {
    spdlog::memory_buf_t text;
    if (dropped_ > 0) {
      const std::string gap =
          counted(dropped_, "line") + " of the log went unread, and were dropped";
      formatter_->format({entry.logger_name, spdlog::level::warn, gap}, text);
    }
    formatter_->format(entry, text);
    dropped_ = queue_for_stderr(fmt::to_string(text)) ? 0 : dropped_ + 1;
  }

  void flush_() override {}

 private:
  std::uint64_t dropped_ = 0;
};

class GrpcLog : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    spdlog::error("gRPC: {}", entry.text_message());
  }
};

}  // namespace

void LogFlags::add_to(CLI::App& command) {
  const auto add = [&](const char* name, std::string& value, const std::vector<std::string>& words,
                       const char* help) {
    command.add_option(name, value, help)
        ->type_name(fmt::to_string(fmt::join(words, "|")))
        ->check(CLI::IsMember(words).description(""))
        ->capture_default_str();
  };
  add("--log-level", level, {"info", "warning", "error", "off"}, "The least that is logged");
  add("--log-format", format, {"text", "json"}, "With json, each line is an object");
}

void LogFlags::start(const std::string& program) const {
  spdlog::set_default_logger(spdlog::create<QueueSink>(program));
  spdlog::set_level(spdlog::level::from_str(level));
  const auto loud = spdlog::create<QueueSink>(kLoudLogger);
  loud->set_level(spdlog::level::info);
  loud->set_pattern("%v");
  is_json = format == "json";
  if (is_json) spdlog::set_formatter(std::make_unique<JsonLines>(program));
  static GrpcLog grpc_log;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::AddLogSink(&grpc_log);
}

std::vector<std::string> LogFlags::words() const {
  return {"--log-level=" + level, "--log-format=" + format};
}

void log_always(const std::string& text) {
  spdlog::get(kLoudLogger)->info(text);
}

int log_current_error() noexcept {
  const auto loud = spdlog::get(kLoudLogger);
  if (!loud) return report_current_error();
  const Error error = current_error();
  loud->critical("{}{}", is_json ? "" : "error: ", error.what());
  return exit_status(error.kind());
}

}  // namespace millrace
