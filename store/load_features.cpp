#include "engine/dataset/id_hashes.h"
#include "engine/features/cache.h"
#include "engine/features/graph_inputs.h"
#include "engine/features/load.h"
#include "engine/features/ranking.h"
#include "engine/nn/embeddings.h"
#include "store/examples.h"
#include "store/job_loader.h"

namespace millrace {

void JobLoader::ranks() {
  std::vector<Mapping> memory;
  Ranks all;
  for (std::size_t table = 0; table < topology_.tables.size(); ++table) {
    const std::uint64_t rows = plan_->ranked ? topology_.tables[table].rows : 0;
    memory.push_back(
        create_own(*job_, name_for(kRanks, table), rows * sizeof(std::uint32_t), stop_));
    all.push_back(memory.back().as<std::uint32_t>());
  }
  if (!plan_->ranked) return;
  const CachePolicy& policy = cache_policy(*config_);
  if (const std::optional<InputFile> file = open_ranking(*dataset_, policy)) {
    read_ranking(*file, all[0], stop_);
    return;
  }
  const Examples examples(*config_, job_->shared);
  const auto sample = [&](const std::function<void(const Batch&)>& visit) {
    presample(*config_, job_->shared.shape, examples, plan_->presample_threads, stop_, visit);
  };
  policy.rank({examples.graphs(), topology_, config_->seed, sample, stop_}, all);
}

void JobLoader::features() {
  const SharedGraphs graphs = job_->shared.map_graphs();
  std::vector<Mapping> memory;
  std::vector<RowTable> loaded(topology_.tables.size());
  for (const std::uint32_t table : encoding_order(topology_, inputs_->encodings)) {
    if (topology_.tables[table].width == 0) continue;
    if (topology_.tables[table].encoded) {
      encoded_features(table, neighborhoods_of(topology_, table, graphs.views, loaded));
    } else {
      stored_features(table);
    }
    memory.push_back(job_->shared.map(name_for(arrays::kFeatureTable.name, table)));
    loaded[table] = feature_table(*config_, job_->shared.shape, table, memory.back().bytes());
  }
}

/// A table that is to be mapped goes to a file in or above the job's folder.
void JobLoader::make_features(std::uint32_t table, FeatureType type,
                              const std::function<void(std::span<std::byte>)>& fill) {
  const std::string name = name_for(arrays::kFeatureTable.name, table);
  const std::uint64_t bytes =
      table_bytes(type, topology_.tables[table].rows, topology_.tables[table].width);
  if (!plan_->features_mapped) {
    in_memory(name, bytes, [&](const Mapping& out, Contents& /*array*/) { fill(out.bytes()); });
    return;
  }
  auto file = create_scratch_file(bytes, config_->out_dir,
                                  "the encoded features, which are not held in memory");
  fill(Mapping(file.get(), Access::kWrite).bytes());
  adopt(name, std::move(file));
}

void JobLoader::encoded_features(std::uint32_t table, const Neighborhoods& neighborhoods) {
  job_->shared.fingerprint["encoders"] = inputs_->form;
  make_features(table, plan_->feature_type, [&](std::span<std::byte> out) {
    encode_features(inputs_->encodings[table], *parts_.tables[table], neighborhoods,
                    plan_->feature_type, out, stop_);
  });
}

void JobLoader::stored_features(std::uint32_t table) {
  const DatasetShape& stored = parts_.tables[table]->shape;
  const InputFile* const file = parts_.tables[table]->features();
  const FeatureType type = loaded_type(stored.feature_type, plan_->feature_type);
  if (plan_->features_mapped && file && !needs_quantizing(stored.feature_type, type)) {
    const std::string name = name_for(arrays::kFeatureTable.name, table);
    adopt(name, share_file(*file));
    job_->shared.stamps[name] = file->write_stamp_when_opened();
    return;
  }
  DatasetShape& shape = job_->shared.shape;
  (topology_.typed() ? shape.typed.tables[table].type : shape.feature_type) = type;
  make_features(table, type, [&](std::span<std::byte> out) {
    if (file) {
      load_features(*file, stored.nodes, stored.feature_dim, stored.feature_type, type, out, stop_);
    } else {
      random_features(stored.nodes, stored.feature_dim, type, out, stop_);
    }
  });
}

void JobLoader::embeddings() {
  const Topology topology = model_shape(*config_, job_->shared.shape).topology;
  if (topology.embedding_width() == 0) return;
  create_own(*job_, kEmbeddings, Embeddings::bytes_needed(topology), stop_);
  const Mapping memory =
      create_own(*job_, kNodeIds, topology.embeddings() * sizeof(std::uint64_t), stop_);
  for (std::size_t table = 0; table < topology.tables.size(); ++table) {
    if (topology.tables[table].learned == 0) continue;
    const std::span ids = memory.as<std::uint64_t>().subspan(topology.embeddings_before(table));
    for_each_id_hash(*parts_.tables[table], stop_,
                     [&](NodeId node, std::uint64_t hash) { ids[node] = hash; });
  }
  job_->shared.fingerprint[std::string(kNodeIds)] = digest_of(memory.bytes(), stop_);
}

void JobLoader::cache() {
  for (std::uint32_t table = 0; table < topology_.tables.size(); ++table) {
    const Mapping ranks = job_->shared.map(name_for(kRanks, table));
    const Mapping file = job_->shared.map(name_for(arrays::kFeatureTable.name, table));
    const RowTable rows = feature_table(*config_, job_->shared.shape, table, file.bytes());
    const std::uint64_t bytes =
        topology_.share_of(plan_->cache_rows, table) * rows.cached_row_bytes();
    const Mapping cache = create_own(*job_, name_for(kFeatureCache, table), bytes, stop_);
    if (bytes > 0)
      fill_cache(rows, ranks.as<std::uint32_t>(), cache.bytes(),
                 parts_.tables[table]->folder / arrays::kFeatureTable.file, stop_);
  }
}

}  // namespace millrace
