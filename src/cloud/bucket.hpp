#pragma once

// The laptop's side of a run's bucket. python/tpuport/remote/bucket.py is the machine's.

#include <optional>
#include <string>

#include "cloud/mirror.hpp"
#include "cloud/record.hpp"

namespace tpuport::cloud {

/// gs://BUCKET or gs://BUCKET/FOLDER, from either with or without the scheme. Throws if malformed.
std::string parse_bucket(const std::string& given);

/// The bucket that tpuport made for this owner in this project before, as a URL.
std::optional<std::string> find_own_bucket(const Order& order);
/// A URL that nobody can have taken in advance.
std::string new_bucket_url(const Order& order);
Words create_bucket_words(const Order& order, const std::string& url);

/// Puts the run's record in its folder of the bucket, which also shows that it can be written.
void open_bucket(const Record& record);

/// What the present machine wrote last, once all else was there.
std::optional<JobState> read_completion(const Record& record);

/// Empty if that machine saved none.
std::string read_bucket_log(const Record& record, std::size_t machine, std::size_t worker);

/// Leaves out the workers whose output came directly, and so is newer.
void download_bucket(const Record& record, const Mirror& mirror);

}  // namespace tpuport::cloud
