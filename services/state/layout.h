#pragma once

namespace millrace {

// What a coordinator keeps in its state folder.
constexpr const char* kJobDatabase = "jobs.db";
constexpr const char* kJobFolders = "jobs";

}  // namespace millrace
