#pragma once

#include <string>
#include <vector>

#include "importers/report.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// Gives each one-hot column its categories: its own values, or those of an earlier dataset's
/// column of that name, so that a model of that dataset fits this one.
class Categories {
 public:
  /// `earlier` is that dataset's folder, or empty.
  explicit Categories(std::string earlier);

  /// Reads the column. The result is sorted. Values that it lacks are warned of.
  std::vector<std::string> of(const Table& table, std::size_t column, const Work& work,
                              Report& report);

  /// Refuses if a one-hot column of the earlier dataset has not been asked for.
  void check_all_taken() const;

 private:
  struct OneHot {
    std::string name;
    std::vector<std::string> values;
  };

  std::string earlier_;
  std::vector<OneHot> left_;
};

}  // namespace millrace::importers
