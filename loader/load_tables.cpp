#include <cmath>

#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/features/encode.h"
#include "engine/features/fit.h"
#include "engine/features/load.h"
#include "job/timing.h"
#include "loader/loaded_data.h"

namespace millrace {
namespace {

/// The earliest end of a training period. It follows from the dataset alone, so all its loaders
/// have the same inputs.
std::optional<Timing> fitting_period(const LoadedData& data) {
  const Dataset& dataset = data.dataset;
  const std::optional<TimeSpan> span = dataset.schema().times;
  if (!span || !data.request.timed) return std::nullopt;
  Timing period{Timing::kLatest, span->unit, span->last};
  const auto shorten = [&](const Timing& other) {
    period.training_end = std::min(period.training_end, other.training_end);
  };
  for (std::size_t t = 0; t < dataset.targets.size(); ++t)
    shorten(target_timing(dataset, t).timing);
  for (std::size_t r = 0; r < dataset.relations.size() && dataset.targets.empty(); ++r) {
    if (dataset.schema().relations[r].timed && dataset.relations[r].shape.edges > 1)
      shorten(link_periods(dataset, r));
  }
  return period;
}

bool is_array(const Dataset& part) {
  return std::ranges::all_of(part.manifest.columns, [](const Column& column) {
    return column.name.empty() && column.kind <= ColumnKind::kNumber;
  });
}

/// Arrays stay as they are. A table's columns are encoded as for `millrace train`.
Encoding fit_table(const LoadedData& data, std::size_t place) {
  const Dataset& part = data.dataset.table(place);
  if (!part.has_features()) return {};
  const Manifest& manifest = part.manifest;
  const bool scales = !data.request.no_scaling && manifest.imported;
  Encoding encoding = (scales || manifest.raw) && !is_array(part)
                          ? fit_encoding(part, {scales, false, fitting_period(data)})
                          : copy_of(manifest.columns, part.shape.feature_dim);
  encoding.missing_words = manifest.missing_words;
  encoding.fill = manifest.fill;
  std::erase_if(encoding.encoders, [&](const Encoder& encoder) {
    return encoder.method == Encoder::kAge || reads_label(data.dataset, place, encoding, encoder);
  });
  return encoding;
}

StoredJson json_of(const Encoding& encoding) {
  return {{"features", columns_json(encoding.columns)},
          {"values", encoding.values()},
          {"encoders", encoders_json(encoding.encoders)},
          {"fill", encoding.fill ? StoredJson(*encoding.fill) : StoredJson()},
          {"missing", encoding.missing_words}};
}

Encoding given_encoding(const std::string& text, const std::string& table, const Dataset& part) {
  try {
    const StoredJson all = StoredJson::parse(json_depth(text) <= 4 ? text : "");
    if (!all.contains(table) && part.has_features())
      fail(Kind::kInvalid,
           "encoders has nothing for the features of {}. Pass those of a dataset with the same "
           "types, or import this one without those features.",
           part.title());
    if (!all.contains(table) || all[table].is_null()) return {};
    const StoredJson& json = all[table];
    Encoding encoding = copy_of(parse_columns(json.at("features")), json.at("values"));
    encoding.missing_words = json.at("missing");
    if (!json.at("fill").is_null()) encoding.fill = json["fill"].get<double>();
    const auto encoders = parse_encoders(json.at("encoders"), encoding.values());
    if (encoders && std::ranges::none_of(*encoders, &Encoder::reads_graph)) {
      encoding.encoders = *encoders;
      return encoding;
    }
  } catch (const StoredJson::exception& error) {
    fail(Kind::kInvalid, "encoders is not the text of a loader's `encoders`: {}", error.what());
  }
  fail(Kind::kInvalid, "encoders is damaged. Pass the text of a loader's `encoders` as it is.");
}

void load_inputs(const LoadedData& data, std::size_t place, Segments& out) {
  const Dataset& part = data.dataset.table(place);
  Encoding encoding = data.encodings[place];
  if (is_array(part) && encoding.copies_all() && !encoding.fill) encoding.encoders[0].missing = NAN;
  const Topology::Table& table = data.topology.tables[place];
  const std::string name = segment_of("features", place);
  const std::uint64_t bytes = table_bytes(table.type, table.rows, table.width);
  const std::string& store = data.request.feature_store;
  const bool maps = store == "mapped" || (store == "auto" && !fits_easily(bytes));
  const FeatureType stored = part.shape.feature_type;
  const auto fill = [&](std::span<std::byte> rows) {
    if (table.encoded) {
      encode_features(encoding, part, {}, table.type, rows, {});
    } else {
      load_features(*part.features(), table.rows, table.width, stored, table.type, rows, {});
    }
  };
  if (!maps) {
    fill(out.create<std::byte>(name, bytes));
  } else if (!table.encoded && !needs_quantizing(stored, table.type)) {
    out.adopt(name, reopen(*part.features()));
  } else {
    out.adopt(name, create_scratch_file(bytes, std::filesystem::current_path(),
                                        "the encoded features, which are not held in memory"));
    fill(Mapping(out.descriptor(name), Access::kWrite).bytes());
  }
}

}  // namespace

std::string encoders_text(const LoadedData& data) {
  StoredJson all = StoredJson::object();
  for (std::size_t place = 0; const Encoding& encoding : data.encodings) {
    const std::string& name = data.topology.tables[place++].name;
    all[name] = encoding.inputs() > 0 ? json_of(encoding) : StoredJson();
  }
  return all.dump();
}

void load_tables(LoadedData& data, HostShare& share) {
  const LoaderRequest& request = data.request;
  const std::string identity = identity_of(data.dataset);
  for (std::size_t place = 0; place < data.topology.tables.size(); ++place) {
    const Dataset& part = data.dataset.table(place);
    Topology::Table& table = data.topology.tables[place];
    const Encoding& encoding = data.encodings.emplace_back(
        request.encoders.empty() ? fit_table(data, place)
                                 : given_encoding(request.encoders, table.name, part));
    table.width = encoding.inputs();
    if (const InputFile* const times = part.find(arrays::kRowTimes); times && !table.of_edges) {
      share.get(fmt::format("{} times {}", identity, place), data.segments, [&](Segments& out) {
        read_times(*times, 0, out.create<Time>(segment_of("times", place), table.rows));
      });
    }
    if (table.width == 0) continue;
    table.encoded = !is_encoded(encoding, part, "the model of those encoders");
    if (!request.feature_dtype.empty()) table.type = feature_type_named(request.feature_dtype);
    if (!table.encoded) table.type = loaded_type(part.shape.feature_type, table.type);
    share.get(fmt::format("{} features {} {} {} {}", identity, place, request.feature_store,
                          name_of(table.type), json_of(encoding).dump()),
              data.segments, [&](Segments& out) { load_inputs(data, place, out); });
  }
}

}  // namespace millrace
