#include "engine/features/encode.h"
#include "engine/sampling/events.h"
#include "store/job_loader.h"

namespace millrace {

void JobLoader::events() {
  const Timing timing = topology_.timing.value_or(Timing());
  const std::uint32_t links = topology_.links.value_or(0);
  const ArraySet arrays = job_->shared.map_relation(links);
  const Graph graph = arrays.graph();
  const Mapping memory = create_own(*job_, kEvents, graph.neighbors.size() * sizeof(Event), stop_);
  const std::span all =
      Events::list(graph, topology_.relations[links].reverse == links, memory.as<Event>());
  check_stop(stop_);

  std::vector<std::uint64_t> arrivals(graph.nodes());
  const std::span found = Events::find_arrivals(all, arrivals);
  const Mapping shared =
      create_own(*job_, kArrivals, (1 + found.size()) * sizeof(std::uint64_t), stop_);
  shared.as<std::uint64_t>()[0] = all.size();
  std::ranges::copy(found, shared.as<std::uint64_t>().begin() + 1);

  const auto count_until = [&](Time end) {
    return static_cast<std::uint64_t>(std::ranges::upper_bound(all, end, {}, &Event::time) -
                                      all.begin());
  };
  const std::uint64_t train = count_until(timing.training_end);
  const std::uint64_t untested = count_until(timing.validation_end);
  SplitSizes& sizes = job_->shared.shape.splits;
  sizes = {train, untested - train, all.size() - untested};
  if (const std::uint64_t seen = count_until(trained_until_); seen > train && !config_->no_eval)
    shrink_splits(std::min(seen, untested) - train, seen - std::min(seen, untested), "event");
  if (sizes[kValidSplit] == 0 && !config_->no_eval && config_->edge_split[kValidSplit] > 0)
    job_->warnings.emplace_back(
        "the validation period has no event, so the last weights are saved. Move --valid-from or "
        "--test-from.");
  record_training_end();
}

/// A later model in this one's line is not judged on what this one has seen.
void JobLoader::record_training_end(std::span<const NodeId> examples) {
  const Time last_example = topology_.timing.value_or(Timing()).training_end;
  const Mapping memory = job_->shared.map(arrays::kRowTimes);
  const std::span times = memory.as<Time>();
  const Time last_event =
      std::max(last_example, dataset_->schema().times.value_or(TimeSpan()).last);
  Time end = last_example;
  if (topology_.forecasts()) {
    // A forecast's labels tell what happened after their examples, up to the next period.
    end = last_event;
    for (const Time time : times) {
      if (time > last_example) end = config_->refit ? std::max(end, time) : std::min(end, time - 1);
    }
  } else if (config_->refit && times.empty()) {
    end = last_event;
  } else if (config_->refit) {
    // No example sees the events after the last labelled one, whose labels may yet arrive.
    for (const NodeId example : examples) end = std::max(end, times[example]);
  }
  facts_.card[kTrainedUntil] = fmt::to_string(std::max(end, trained_until_));
}

void JobLoader::dates() {
  for (std::uint32_t place = 0; place < topology_.tables.size(); ++place) {
    const Topology::Table& table = topology_.tables[place];
    if (table.dates == 0) continue;
    const std::string name = name_for(kDates, place);
    const Mapping memory = create_own(*job_, name, table.rows * table.dates * sizeof(Time), stop_);
    encode_dates(inputs_->encodings[place], *parts_.tables[place], table.dates, memory.as<Time>(),
                 stop_);
    job_->shared.fingerprint[name] = digest_of(memory.bytes(), stop_);
  }
}

}  // namespace millrace
