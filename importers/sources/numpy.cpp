#include "importers/sources/numpy.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "importers/sources/edge_list.h"
#include "importers/sources/splits.h"
#include "importers/sources/targets.h"
#include "importers/tables/array_table.h"
#include "importers/tables/column_names.h"
#include "importers/tables/sparse_table.h"

namespace millrace::importers {
namespace {

using Keys = std::initializer_list<std::string_view>;

/// The arrays of an .npz. Only those that are taken are opened, so others may be pickles.
class Archive {
 public:
  explicit Archive(const Input& input)
      : input_(&input), members_(list_members(input.files.front())) {}

  const std::string& name() const { return input_->name; }

  /// The first of `keys` that it has, in any case and with any underscores.
  std::optional<Array> take(Keys keys, std::string_view prefix = "") {
    for (const std::string_view key : keys) {
      const auto member =
          std::ranges::find(members_, simplified(fmt::format("{}{}.npy", prefix, key)),
                            [](const Member& each) { return simplified(each.name); });
      if (member == members_.end()) continue;
      taken_.insert(member->name);
      return open_npy(input_->files.front(), *member);
    }
    return std::nullopt;
  }

  Array require(std::string_view key, std::string_view prefix = "") {
    if (auto array = take({key}, prefix)) return std::move(*array);
    fail(Kind::kInvalid, "{} has no array {}. It has {}.", name(),
         excerpt(fmt::format("{}{}", prefix, key)), keys(true));
  }

  /// The array that the user's key names; else the first of `usual`, or the only one there is.
  Array choose(Keys usual, std::string_view purpose) {
    if (!input_->key.empty()) return require(input_->key);
    if (auto array = take(usual)) return std::move(*array);
    if (members_.size() == 1) return require(Path(members_[0].name).stem().native());
    fail(Kind::kInvalid, "{} has the arrays {}. Say which holds {}, as in {}:KEY.", name(),
         keys(true), purpose, name());
  }

  std::string keys(bool taken_too) const {
    constexpr std::size_t kMostListed = 20;
    std::vector<std::string> names;
    for (const Member& member : members_) {
      if (names.size() < kMostListed && (taken_too || !taken_.contains(member.name)))
        names.push_back(excerpt(Path(member.name).stem().native()));
    }
    return fmt::to_string(fmt::join(names, ", "));
  }

 private:
  const Input* input_;
  std::vector<Member> members_;
  std::set<std::string> taken_;
};

std::vector<std::uint64_t> read_sizes(const Array& array, std::uint64_t count) {
  std::vector<std::uint64_t> sizes;
  for (const std::string& text : read_texts(array, count)) {
    const Integer size = to_integer(text).value_or(-1);
    if (size >= 0) sizes.push_back(size);
  }
  if (sizes.size() != count)
    fail(Kind::kInvalid, "{} should hold {}.", array.name, counted(count, "size"));
  return sizes;
}

struct SparseMatrix {
  std::string format;
  TablePtr entries;  ///< Row, column and, if there are any, values.
  std::uint64_t rows = 0;
  std::optional<std::uint64_t> columns;
};

/// The CSR or CSC parts that scipy.sparse.save_npz writes, under the first of `prefixes` in use.
std::optional<SparseMatrix> take_compressed(Archive& archive, Keys prefixes) {
  for (const std::string_view prefix : prefixes) {
    const std::optional<Array> offsets = archive.take({"indptr"}, prefix);
    if (!offsets) continue;
    SparseMatrix matrix{"csr", nullptr, std::max<std::uint64_t>(offsets->size(), 1) - 1, {}};
    if (const auto format = archive.take({"format"}, prefix))
      matrix.format = fmt::to_string(fmt::join(read_texts(*format, 1), ""));
    if (matrix.format != "csr" && matrix.format != "csc") {
      fail(Kind::kInvalid, "{} is a sparse matrix of format {}. Save matrix.tocsr() instead.",
           archive.name(), excerpt(matrix.format));
    }
    const bool by_row = matrix.format == "csr";
    const Array indices = archive.require("indices", prefix);
    std::vector lanes{row_lane(*offsets, indices.size(), by_row ? "row" : "column"),
                      whole_lane(indices, by_row ? "column" : "row")};
    if (!by_row) std::swap(lanes[0], lanes[1]);
    if (const auto values = archive.take({"data"}, prefix))
      lanes.push_back(whole_lane(*values, "weight"));
    if (const auto shape = archive.take({"shape"}, prefix)) {
      const std::vector sizes = read_sizes(*shape, 2);
      if (sizes[by_row ? 0 : 1] != matrix.rows) {
        fail(Kind::kInvalid, "{} says {} x {}, and {} has {}. The matrix is damaged.", shape->name,
             sizes[0], sizes[1], offsets->name, counted(offsets->size(), "offset"));
      }
      matrix.rows = sizes[0];
      matrix.columns = sizes[1];
    }
    matrix.entries = array_table(indices.name, fmt::format("a sparse matrix ({})", matrix.format),
                                 std::move(lanes));
    return matrix;
  }
  return std::nullopt;
}

std::optional<SparseFeatures> take_sparse_features(Archive& archive, Keys prefixes) {
  const auto matrix = take_compressed(archive, prefixes);
  if (!matrix) return std::nullopt;
  if (matrix->format != "csr" || !matrix->columns || matrix->entries->fields.size() < 3) {
    fail(Kind::kInvalid,
         "the sparse features in {} must be CSR, with their data and shape. Save them with "
         "scipy.sparse.save_npz(path, matrix.tocsr()).",
         archive.name());
  }
  return SparseFeatures{matrix->entries, matrix->rows, *matrix->columns};
}

/// The COO parts that scipy.sparse.save_npz writes.
std::optional<SparseMatrix> take_coordinates(Archive& archive) {
  if (!archive.take({"format"})) return std::nullopt;
  const std::vector sizes = read_sizes(archive.require("shape"), 2);
  const Array rows = archive.require("row");
  return SparseMatrix{"coo",
                      array_table(rows.name, "a sparse matrix (coo)",
                                  {whole_lane(rows), whole_lane(archive.require("col")),
                                   whole_lane(archive.require("data"))}),
                      sizes[0], sizes[1]};
}

Stated square_size(std::uint64_t rows, std::uint64_t columns, const Archive& archive,
                   const ImportOptions& options) {
  if (rows != columns && !options.has_two_types()) {
    fail(Kind::kInvalid,
         "{} is a {} x {} matrix, and a graph's is square. If it holds features, pass it to "
         "--features. If it joins two kinds of node, name them with --src-type and --dst-type.",
         archive.name(), commas(rows), commas(columns));
  }
  return {rows, fmt::format("the matrix in {} has", archive.name())};
}

/// The columns of 2 x E or E x 2, or of 3 with weights.
std::vector<Lane> edge_lanes(const Array& array, const ImportOptions& options) {
  const auto fits = [&](std::size_t axis) {
    return array.shape.size() == 2 && (array.shape[axis] == 2 || array.shape[axis] == 3);
  };
  if (!fits(0) && !fits(1)) {
    fail(Kind::kInvalid,
         "{} is {}, and edges are 2 x E or E x 2, or 3 with weights. For an adjacency matrix, save "
         "numpy.argwhere(matrix).",
         array.name, array.describe());
  }
  const bool from_pyg =
      simplified(array.name).find("edgeindex") != std::string::npos && array.shape[0] == 2;
  if (fits(0) && fits(1) && !from_pyg && !options.edges_in_rows) {
    fail(Kind::kInvalid,
         "{} is {}, so an edge could be a row or a column. Pass --edges-in rows or --edges-in "
         "columns.",
         array.name, array.describe());
  }
  const std::size_t axis = options.edges_in_rows.value_or(!fits(0)) ? 1 : 0;
  if (!fits(axis))
    fail(Kind::kInvalid, "{} is {}, which does not fit --edges-in. Leave the flag out.", array.name,
         array.describe());
  std::vector<Lane> lanes;
  lanes.reserve(array.shape[axis]);
  for (std::uint64_t i = 0; i < array.shape[axis]; ++i)
    lanes.push_back(matrix_lane(array, axis, i));
  return lanes;
}

void take_edges(Archive& archive, const Input& input, const ImportOptions& options, Parts& parts,
                Report& report) {
  if (const auto count = archive.take({"num_nodes", "num_nodes_list"}))
    parts.nodes = Stated{read_sizes(*count, 1)[0], count->name + " says"};
  const bool keyed = !input.key.empty();
  if (const auto matrix =
          keyed ? std::nullopt : take_compressed(archive, {"", "adj", "adj_matrix"})) {
    parts.nodes =
        square_size(matrix->rows, matrix->columns.value_or(matrix->rows), archive, options);
    parts.edges = ordered_edges(matrix->entries, options, report);
    parts.edges.rows_from = 0;
    return;
  }
  std::vector<Lane> lanes;
  std::string description = "two arrays";
  const auto src =
      keyed ? std::nullopt : archive.take({"src", "source", "sources", "senders", "row"});
  if (const auto dst =
          src ? archive.take({"dst", "target", "targets", "receivers", "col"}) : std::nullopt;
      src && dst) {
    lanes = {whole_lane(*src), whole_lane(*dst)};
  } else {
    const Array both = archive.choose({"edge_index", "edges", "edge_list", "coords"}, "the edges");
    lanes = edge_lanes(both, options);
    description = both.describe();
  }
  const std::string name = lanes[0].array.name;
  const auto shape = archive.take({"shape"});
  if (shape) {
    const std::vector sizes = read_sizes(*shape, 2);
    parts.nodes = square_size(sizes[0], sizes[1], archive, options);
  }
  if (lanes.size() == 2) {
    if (const auto weights =
            shape ? archive.take({"data"})
                  : archive.take({"edge_weight", "edge_weights", "weight", "weights"}))
      lanes.push_back(whole_lane(*weights));
  }
  parts.edges = ordered_edges(array_table(name, description, std::move(lanes)), options, report);
  if (shape || simplified(name).ends_with("edgeindex")) parts.edges.rows_from = 0;
}

LabelSource array_labels(const Array& array, const ImportOptions& options) {
  if (wants_targets(options)) return array_targets(array);
  if (array.shape.size() == 2 && std::ranges::min(array.shape) > 1) {
    fail(Kind::kInvalid,
         "{} is {}, and a node has one class. If they are one-hot, save labels.argmax(1). "
         "Otherwise pass --task multilabel or --task regression, or --label-column none.",
         array.name, array.describe());
  }
  LabelTable labels;
  labels.nodes.table = array_table(array);
  return labels;
}

LabelSource sparse_labels(const SparseMatrix& matrix, const Archive& archive,
                          const ImportOptions& options) {
  if (!wants_targets(options)) {
    fail(Kind::kInvalid,
         "{} has a sparse matrix of labels, and a node has one class. Pass --task multilabel or "
         "--task regression, or --label-column none.",
         archive.name());
  }
  const std::uint64_t width = matrix.columns.value_or(0);
  if (width == 0 || width > kMostTargets || matrix.rows > kMaxNodes ||
      matrix.entries->fields.size() < 3) {
    fail(Kind::kInvalid,
         "the sparse labels in {} need their data and shape, with a row for each node and 1 to {} "
         "columns. Are they transposed?",
         archive.name(), commas(kMostTargets));
  }
  const NodeTable nodes{dense_table(matrix.entries, matrix.rows, width)};
  return TargetTable{nodes, {0}};
}

const Keys kFeatureKeys{"x",    "node_feat", "node_features", "features",
                        "feat", "feats",     "attr_matrix"};
const Keys kLabelKeys{"y", "node_label", "node_labels", "labels", "label"};

void take_splits(Archive& archive, const ImportOptions& options, Parts& parts, Report& report) {
  const Keys endings{"mask", "masks", "idx", "index", "ids", "nodes", ""};
  const std::array<Keys, 3> stems{Keys{"train", "idx_train"}, Keys{"val", "valid", "idx_val"},
                                  Keys{"test", "idx_test"}};
  for (const Split split : kSplits) {
    for (const std::string_view stem : stems.at(split)) {
      const auto array = archive.take(endings, stem);
      if (!array) continue;
      parts.splits.push_back(
          array_split(*array, split, parts.edges.rows_from.has_value(), options, report));
      parts.splits_from = archive.name();
      break;
    }
  }
}

}  // namespace

Parts open_numpy_graph(const Input& input, const ImportOptions& options, Report& report) {
  Parts parts;
  if (input.format == Format::kNpy) {
    const Array array = open_array(input);
    parts.edges = listed_edges(
        array_table(array.name, array.describe(), edge_lanes(array, options)), options, report);
    return parts;
  }
  Archive archive(input);
  take_edges(archive, input, options, parts, report);
  if (options.features.empty()) {
    if (auto dense = archive.take(kFeatureKeys)) {
      parts.features.emplace_back(std::move(*dense));
    } else if (auto sparse = take_sparse_features(archive, {"attr", "attr_matrix"})) {
      parts.features.emplace_back(std::move(*sparse));
    }
  }
  const bool wants_labels = options.labels.empty() && options.label_column.empty();
  if (const auto array = wants_labels ? archive.take(kLabelKeys) : std::nullopt) {
    parts.labels = array_labels(*array, options);
  } else if (const auto sparse =
                 wants_labels ? take_compressed(archive, {"labels"}) : std::nullopt) {
    parts.labels = sparse_labels(*sparse, archive, options);
  }
  if (parts.labels.index() != 0) {
    if (const auto names = archive.take({"class_names"})) {
      (wants_targets(options) ? std::get<TargetTable>(parts.labels).names
                              : std::get<LabelTable>(parts.labels).class_names) =
          read_texts(*names, kMaxClasses);
    }
  }
  if (const auto ids = options.node_ids.empty()
                           ? archive.take({"node_ids", "node_names", "node_id"})
                           : std::nullopt) {
    parts.row_ids = NodeTable{array_table(*ids), 0};
  }
  take_splits(archive, options, parts, report);
  if (const std::string unused = archive.keys(false); !unused.empty())
    report.note("not used", "{} in {}", unused, input.name);
  return parts;
}

FeatureSource open_numpy_features(const Input& input) {
  if (input.format == Format::kNpy) return open_array(input);
  Archive archive(input);
  if (input.key.empty()) {
    if (auto sparse = take_sparse_features(archive, {"attr", "attr_matrix", ""}))
      return std::move(*sparse);
    if (archive.take({"format"}))
      fail(Kind::kInvalid, "the sparse features in {} must be CSR. Save matrix.tocsr() instead.",
           input.name);
  }
  return archive.choose(kFeatureKeys, "the features");
}

LabelSource open_numpy_labels(const Input& input, const ImportOptions& options) {
  if (input.format == Format::kNpy) return array_labels(open_array(input), options);
  Archive archive(input);
  if (input.key.empty() && !archive.take(kLabelKeys)) {
    auto sparse = take_compressed(archive, {"labels", ""});
    if (!sparse) sparse = take_coordinates(archive);
    if (sparse) return sparse_labels(*sparse, archive, options);
  }
  return array_labels(archive.choose(kLabelKeys, "the labels"), options);
}

Array open_array(const Input& input) {
  return input.format == Format::kNpy ? open_npy(input.files.front())
                                      : Archive(input).choose({}, "these nodes");
}

}  // namespace millrace::importers
