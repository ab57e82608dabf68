#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "engine/dataset/shape.h"

namespace millrace {

/// The text of the dataset's manifest.json, if it has one. Refuses one that has a newer format
/// version, or requires a capability that this release lacks. Reading such a dataset by meta.txt
/// alone would misread it. `root` is as for InputFile.
std::optional<std::string> read_manifest(const Path& folder, const Path& root = {});

/// What a manifest says of the labels and the features.
struct DatasetTerms {
  Task task = Task::kClassification;
  // JSON lists, which are empty if it names none.
  std::string class_names = "[]";
  std::string features = "[]";
  std::string stand_ins = {};   ///< What a job takes at random, for lack of a file, in words.
  std::string undirected = {};  ///< "true" or "false", if it says how it was imported.
};

DatasetTerms read_terms(const Path& folder, const Path& root = {});

/// The manifest.json of a dataset that requires nothing beyond GNNLab's layout.
std::string plain_manifest();

}  // namespace millrace
