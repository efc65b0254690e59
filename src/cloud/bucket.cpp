#include "cloud/bucket.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "cloud/refusal.hpp"

namespace tpuport::cloud {
namespace {

std::string own_prefix(const Order& order) {
  return "tpuport-" + order.owner;
}

/// Empty if there is no such object.
std::string read_object(const Record& record, const std::string& name) {
  try {
    return Gcloud(record.order.project).text({"storage", "cat", record.bucket + "/" + name});
  } catch (const Refusal& refusal) {
    if (refusal.reason() != Reason::missing) throw;
    return "";
  }
}

}  // namespace

std::string parse_bucket(const std::string& given) {
  std::string path;
  if (RE2::FullMatch(given, R"((?:gs://)?([a-z0-9][a-z0-9._-]{1,220}[a-z0-9](?:/\w[\w.-]*)*)/?)",
                     &path))
    return "gs://" + path;
  throw support::Error(fmt::format("--bucket `{}` is not a bucket", given),
                       "Name one such as gs://my-results or gs://my-results/runs.");
}

std::optional<std::string> find_own_bucket(const Order& order) {
  for (const Json& bucket : Gcloud(order.project).json({"storage", "buckets", "list"})) {
    const std::string name = text_at(bucket, "/name");
    if (name.starts_with(own_prefix(order))) return "gs://" + name;
  }
  return std::nullopt;
}

std::string new_bucket_url(const Order& order) {
  return "gs://" + new_run_name(own_prefix(order));
}

Words create_bucket_words(const Order& order, const std::string& url) {
  return {"storage",
          "buckets",
          "create",
          url,
          "--location=" + region_of(order.zones.front()),
          "--uniform-bucket-level-access",
          "--public-access-prevention"};
}

void open_bucket(const Record& record) {
  try {
    Gcloud(record.order.project)
        .text({"storage", "cp", record.folder() / "run.json", record.bucket + "/"});
  } catch (const Refusal& refusal) {
    throw support::Error(
        fmt::format("cannot write to {}: {}", record.bucket, refusal.wording()),
        "Name a bucket that you may write to, or leave out --bucket to have one made.");
  }
}

std::optional<JobState> read_completion(const Record& record) {
  const Json marker = Json::parse(read_object(record, "done.json"), nullptr, false);
  if (!marker.contains("workers") || marker["workers"].empty()) return std::nullopt;
  std::vector<JobState> states;
  for (const Json& state : marker["workers"]) {
    states.push_back(read_job_state(state));
    states.back().saved = true;
  }
  return combine(states);
}

std::string read_bucket_log(const Record& record, std::size_t machine, std::size_t worker) {
  return read_object(record, fmt::format("{}logs/{}.txt", prefix_of_worker(worker), machine));
}

void download_bucket(const Record& record, const Mirror& mirror) {
  if (record.fetched_directly.size() == record.worker_count()) return;
  std::string left_out = "^done/.*";
  for (const std::size_t worker : record.fetched_directly)
    left_out += fmt::format("|^{}(files|checkpoints|logs)/.*", prefix_of_worker(worker));
  std::filesystem::create_directories(mirror.folder());
  Gcloud(record.order.project)
      .text({"storage", "rsync", "--recursive", "--exclude=" + left_out, record.bucket,
             mirror.folder()});
}

}  // namespace tpuport::cloud
