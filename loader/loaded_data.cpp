#include "loader/loaded_data.h"

#include <unistd.h>

#include "base/host.h"
#include "engine/dataset/parts.h"
#include "job/timing.h"

namespace millrace {
namespace {

Timing::Examples kind_of_examples(const LoadedData& data) {
  const LoaderRequest& request = data.request;
  const Schema& schema = data.dataset.schema();
  const bool forecasts =
      request.target >= 0 && request.split >= 0 && schema.targets[request.target].timed;
  if (!data.segments.has("times")) return Timing::kLatest;
  return request.sees_own_time || forecasts ? Timing::kForecasts : Timing::kEvents;
}

Topology topology_for(const LoaderRequest& request, const Dataset& dataset) {
  const std::optional<Timing> timing = request.timed ? std::optional(Timing()) : std::nullopt;
  Topology topology = dataset.typed() ? topology_of(dataset, 0, timing) : dataset.shape.topology();
  for (std::size_t r = 0; const std::vector<std::int32_t>& fanout : request.fanouts)
    topology.relations[r++].fanout.assign(fanout.rbegin(), fanout.rend());
  if (request.relation < 0) {
    topology.seeds = {static_cast<std::uint32_t>(request.table)};
    return topology;
  }
  const Topology::Relation& links = topology.relations[request.relation];
  topology.links = request.relation;
  topology.seeds = {links.source};
  if (links.target != links.source) topology.seeds.push_back(links.target);
  if (topology.link_shift() + topology.tables[links.target].rows > kMaxNodes)
    fail(Kind::kInvalid, "{} joins over {} nodes, which is the limit for links.", links.name,
         kMaxNodes);
  return topology;
}

}  // namespace

Timing link_periods(const Dataset& dataset, std::size_t relation) {
  JobConfig config;
  config.edge_split = kTimedEdgeSplit;
  return link_timing(config, dataset, relation).timing;
}

bool fits_easily(std::uint64_t bytes) {
  return bytes <= available_memory().bytes / 3 * 2;
}

UniqueFd reopen(const InputFile& file) {
  UniqueFd copy(dup(file.fd()));
  if (copy.get() < 0) fail_errno(Kind::kFailed, "share", file.path().native());
  return copy;
}

void LoadedData::load(HostShare& share) {
  topology = topology_for(request, dataset);
  load_relations(*this, share);
  load_tables(*this, share);
  load_examples(*this, share);
  if (topology.timing) topology.timing->examples = kind_of_examples(*this);
  for (const auto& [name, file] : segments.files()) {
    if (!is_segment(file.get())) mapped_files[file.get()] = write_stamp(file.get());
  }
  check_unchanged(dataset);
}

Graphs LoadedData::graphs() const {
  Graphs all;
  for (std::size_t r = 0; r < topology.relations.size(); ++r) {
    const std::span offsets = segments.as<EdgeOffset>(segment_of("offsets", r));
    all.push_back(
        {offsets,
         segments.as<NodeId>(segment_of("neighbors", r)).first(skips(r) ? 0 : offsets.back()),
         segments.as<std::uint32_t>(segment_of("weight_sums", r)),
         {},
         segments.as<std::uint32_t>(segment_of("edge_rows", r)),
         segments.as<Time>(segment_of("edge_times", r))});
  }
  return all;
}

RowTable LoadedData::features(std::size_t table) const {
  const Topology::Table& shape = topology.tables[table];
  const std::span bytes = segments.as<std::byte>(segment_of("features", table));
  // A mapped file keeps its own type.
  const bool is_own = bytes.size() == table_bytes(shape.type, shape.rows, shape.width);
  return RowTable::over(bytes, shape.width,
                        is_own ? shape.type : dataset.table(table).shape.feature_type, shape.type);
}

std::uint64_t LoadedData::examples() const {
  return segments.has("sources") ? segments.as<NodeId>("sources").size()
                                 : topology.tables[request.table].rows;
}

}  // namespace millrace
