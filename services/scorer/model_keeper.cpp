#include "services/scorer/model_keeper.h"

#include <absl/cleanup/cleanup.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "services/api/data_root.h"
#include "services/api/plain_text.h"
#include "services/program/service_flags.h"

namespace millrace {

void ModelKeeper::run(const std::stop_token& stop, const std::function<void()>& on_ready) {
  const absl::Cleanup end = [&] {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
    if (order_)
      order_->done.set_exception(
          std::make_exception_ptr(Error(Kind::kTimeout, "the server is stopping")));
    changed_.notify_all();
  };
  // Requests come first. Linux gives the priority to this thread, and to those that it starts.
  setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);
  load(settings_.source, stop);
  on_ready();
  while (true) {
    std::unique_lock lock(mutex_);
    loading_ = false;
    if (!changed_.wait(lock, stop, [&] { return order_ || signalled_; }) || stop.stop_requested())
      return;
    if (!order_) signalled_ = false;
    Order order = std::exchange(order_, std::nullopt).value_or(Order{settings_.source});
    loading_ = true;
    lock.unlock();
    carry_out(order, stop);
  }
}

void ModelKeeper::load(const ModelSource& source, const std::stop_token& stop) {
  const Stopwatch watch;
  // The old model's memory is in use, and so is not among what is free.
  const std::uint64_t held = model_ ? model_->planned_bytes() : 0;
  MemoryBudget budget = available_memory();
  if (const auto limit = settings_.memory_limit) budget = budget.within(*limit - held);
  if (model_) budget.source += ", beside the model that serves";
  importers::Progress progress;
  auto loaded = std::make_shared<ServedModel>(source, settings_.workers, budget,
                                              importers::Work{&progress, stop, available_cores()});
  for (const std::string& warning : loaded->held().task().warnings) spdlog::warn("{}", warning);
  spdlog::info("loaded {} on {} in {}, into at most {}", loaded->file().native(),
               loaded->held().dataset().folder.native(), human_seconds(watch.seconds()),
               human_bytes(loaded->planned_bytes()));
  if (2 * loaded->planned_bytes() > budget.bytes + held)
    spdlog::warn("there is no room for a second model of that size, so a reload will be refused");
  const std::scoped_lock lock(mutex_);
  old_ = std::exchange(model_, std::move(loaded));
  settings_.source = source;
  loaded_at_ = std::time(nullptr);
  changed_.notify_all();
}

/// Here, so that no request has to free it.
void ModelKeeper::drop_old() {
  while (old_.use_count() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  old_.reset();
  malloc_trim(0);
}

void ModelKeeper::carry_out(Order& order, const std::stop_token& stop) {
  std::exception_ptr failure;
  try {
    load(order.source, stop);
  } catch (...) {
    if (!stop.stop_requested())
      spdlog::error("the old model goes on serving, since the new one did not load: {}",
                    current_error().what());
    failure = std::current_exception();
  }
  drop_old();
  const std::scoped_lock lock(mutex_);
  last_failed_ = failure != nullptr;
  ++(failure ? failed_reloads_ : reloads_);
  loading_ = false;
  failure ? order.done.set_exception(failure) : order.done.set_value();
}

std::shared_ptr<ServedModel> ModelKeeper::current() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return model_ || ended_; });
  if (!model_) fail(Kind::kTimeout, "the server has no model, and is stopping");
  return model_;
}

bool ModelKeeper::is_ready() const {
  const std::scoped_lock lock(mutex_);
  return model_ && !ended_;
}

void ModelKeeper::request_reload() {
  const std::scoped_lock lock(mutex_);
  signalled_ = true;
  changed_.notify_all();
}

void ModelKeeper::reload(const std::string& run, const std::string& dataset) {
  std::unique_lock lock(mutex_);
  if (loading_ || order_ || ended_)
    fail(Kind::kNotNow, "the server is loading a model, or stopping. Try again later.");
  ModelSource source = settings_.source;
  const Path root = run.empty() && dataset.empty() ? Path() : data_root_from(settings_.data_root);
  for (const std::string* const path : {&run, &dataset}) check_label("a path", *path, PATH_MAX);
  // The paths keep their links, which a later reload follows anew.
  if (!run.empty()) {
    resolve_dataset(run, root, "the run");
    source.run = root / run;
    source.run_root = root;
    if (source.dataset.empty()) source.dataset_root = root;
  }
  if (!dataset.empty()) {
    resolve_dataset(dataset, root);
    source.dataset = root / dataset;
    source.dataset_root = root;
  }
  std::future<void> done = order_.emplace(std::move(source)).done.get_future();
  changed_.notify_all();
  lock.unlock();
  done.get();
}

void ModelKeeper::collect(Scrape& scrape) const {
  const std::scoped_lock lock(mutex_);
  const char* const reloads = "Models that were loaded after the first, or refused.";
  scrape.counter("reloads_total", reloads, reloads_, {{"outcome", "ok"}});
  scrape.counter("reloads_total", reloads, failed_reloads_, {{"outcome", "failed"}});
  scrape.gauge("last_reload_failed", "1 if the latest reload was refused.", last_failed_ ? 1 : 0);
  const MemoryBudget host = available_memory();
  scrape.gauge("memory_limit_bytes", "The host's memory, a cgroup's limit or --memory-limit.",
               std::min(host.limit, settings_.memory_limit.value_or(host.limit)));
  if (!model_) return;
  const HeldModel& held = model_->held();
  scrape.gauge("model_info", "Always 1. The labels give what serves.", 1,
               {{"model", plain_text(model_->file().native(), PATH_MAX)},
                {"dataset", plain_text(held.dataset().folder.native(), PATH_MAX)}});
  scrape.gauge("model_loaded_timestamp_seconds", "When that began to serve.", loaded_at_);
  scrape.gauge("memory_planned_bytes", "The most that it takes.", model_->planned_bytes());
  for (std::uint32_t place = 0; place < held.topology().tables.size(); ++place) {
    const HeldModel::Table& table = held.table(place);
    for (const auto& [column, stability, unseen] : table.drift.figures()) {
      const MetricLabels labels{{"type", held.topology().tables[place].name},
                                {"column", table.columns.names()[column]}};
      scrape.gauge("column_drift", "The population stability index of recent requests' values.",
                   stability, labels);
      scrape.gauge("column_unseen_ratio", "The share of those that training had nothing like.",
                   unseen, labels);
    }
  }
}

}  // namespace millrace
