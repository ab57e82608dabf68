#pragma once

#include <memory>
#include <string>
#include <vector>

#include "importers/options.h"

namespace millrace::importers {

struct Inputs;

/// A column of a node type's table that names nodes of some type.
struct Reference {
  std::string column;
  std::string type;
};

/// The name of a reference's relation.
inline std::string reference_name(const std::string& table, const std::string& column) {
  return table + "_" + column;
}

/// The keys of a target that is made from events. Empty means not given.
struct Forecast {
  std::string from;  ///< The node type or the relation whose rows are the events.
  std::vector<std::string> by;
  std::string within;
  std::string every;
  std::string active;
  std::vector<std::string> at;
  std::string at_file;
};

/// A node type, a relation or a target, as a schema file describes it.
struct SchemaEntry {
  std::string name;
  std::string place = {};  ///< "shop.yaml, line 3", for messages.
  /// Its keys. `source` is its file, and a relation has `src_type` and `dst_type`.
  ImportOptions options = {};
  std::vector<Reference> references = {};
  bool reverse = true;
  bool has_label_keys =
      false;               ///< Some key of a node type or a relation is about labels or splits.
  std::string owner = {};  ///< The node type or the relation that a target is for.
  Forecast forecast = {};
  bool lists_edge_features = true;  ///< Otherwise `edge_features` is empty only by default.
  /// Set if its files have been found already. Its own is then `edges`, whatever it holds.
  std::shared_ptr<const Inputs> inputs = {};
};

/// Every type that an entry names is among `nodes`, and every owner among `nodes` and `edges`.
struct SchemaEntries {
  std::vector<SchemaEntry> nodes;
  std::vector<SchemaEntry> edges;
  std::vector<SchemaEntry> targets;
};

}  // namespace millrace::importers
