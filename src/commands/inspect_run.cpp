#include "commands/inspect_run.hpp"

#include <fmt/format.h>

#include <atomic>
#include <fstream>
#include <utility>

#include "cloud/batch/batch_driver.hpp"
#include "cloud/gcp/bucket.hpp"
#include "cloud/run/driver.hpp"
#include "cloud/ssh/remote_client.hpp"
#include "support/files.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"

namespace tpuport::commands {
namespace {

namespace fs = std::filesystem;

constexpr int kFetchTries = 3;

cloud::RemoteClient client_of(const cloud::Record& record, std::size_t worker) {
  return {cloud::endpoint_of(record, worker), record.name};
}

std::size_t worker_of(const cloud::Record& record, int number) {
  if (number >= 0 && std::cmp_less(number, record.worker_count()))
    return static_cast<std::size_t>(number);
  throw support::Error(fmt::format("{} has no worker {}", record.name, number),
                       fmt::format("It has {}, counted from 0.",
                                   support::count_of(record.worker_count(), "worker")));
}

/// The run's own mirror belongs to whoever holds the lock.
cloud::Mirror preview_of(const cloud::Record& record) {
  return cloud::Mirror(record.folder() / "preview");
}

/// Gives false if the machine cannot be reached.
bool pull(const cloud::Record& record, const cloud::Mirror& top, std::size_t worker,
          const cloud::Observer& observer) {
  cloud::Mirror mirror = top.of_worker(worker);
  const std::size_t machine = record.machines.size();
  for (int tries = 1; tries <= kFetchTries; ++tries) {
    cloud::Json request = mirror.holdings(machine);
    request["once"] = true;
    try {
      client_of(record, worker)
          .call("follow", {.fields = request, .on_frame = [&](const auto& header, auto piece) {
                             mirror.take(header, piece, machine);
                           }});
      return true;
    } catch (const cloud::Disconnected& lost) {
      // A machine that has a bucket is expected to vanish.
      if (!record.bucket.empty()) break;
      observer.warn(lost.what());
    }
    if (tries < kFetchTries) cloud::pause();
  }
  return false;
}

/// Of the copies here, the longest; none if there is no text.
std::optional<fs::path> stored_log(const cloud::Record& record, std::size_t machine,
                                   std::size_t worker) {
  std::optional<fs::path> longest;
  for (const cloud::Mirror& mirror :
       {cloud::mirror_of(record).of_worker(worker), preview_of(record).of_worker(worker)}) {
    const fs::path log = mirror.log(machine);
    if (fs::exists(log) && fs::file_size(log) > (longest ? fs::file_size(*longest) : 0))
      longest = log;
  }
  return longest;
}

/// Some whole lines at a time, since a log may have gigabytes. Gives the number of bytes.
std::size_t show_file(const fs::path& path, const cloud::Observer& observer) {
  constexpr std::size_t kPieceBytes = std::size_t{64} * 1024;
  std::ifstream file(path, std::ios::binary);
  std::size_t shown = 0;
  std::string piece;
  for (std::string line; std::getline(file, line);) {
    piece.append(line).append(file.eof() ? "" : "\n");
    if (piece.size() < kPieceBytes) continue;
    observer.log(piece);
    shown += std::exchange(piece, {}).size();
  }
  if (!file.eof()) {
    throw support::Error(fmt::format("cannot read {}", support::display_path(path)),
                         "Check its permissions.");
  }
  observer.log(piece);
  return shown + piece.size();
}

RunResult fetch_run(const cloud::Record& record, const cloud::Observer& observer) {
  const auto lock = cloud::try_lock(record);
  const cloud::Mirror mirror = lock ? cloud::mirror_of(record) : preview_of(record);
  std::atomic<bool> is_reached = record.has_job();
  support::parallel_for(record.has_job() ? record.worker_count() : 0, [&](std::size_t worker) {
    if (!pull(record, mirror, worker, observer)) is_reached = false;
  });
  if (record.is_batch()) {
    cloud::engine_of(record)->collect(record, mirror);
  } else if (!is_reached && !record.bucket.empty()) {
    cloud::download_bucket(record, mirror);
  }
  RunResult result = {record, cloud::deliver_results(record, mirror)};
  if (record.closed != 0) mirror.empty();
  if (record.has_job() && !is_reached && record.bucket.empty()) {
    throw support::Error(
        fmt::format("the machine of {} cannot be reached; only what was copied before is in {}",
                    record.name, support::display_path(record.results)),
        "See `tpuport status`.");
  }
  return result;
}

}  // namespace

cloud::Record logs(const std::optional<std::string>& name, int worker, bool follow,
                   const cloud::Observer& observer) {
  cloud::Record record = cloud::choose_record(name);
  const std::size_t index = worker_of(record, worker);
  if (record.is_batch() && record.closed == 0) {
    cloud::show_batch_log(record, index, follow, observer);
    return record;
  }
  const std::size_t last = record.is_batch() ? record.batch.attempts : record.machines.size();
  std::size_t shown = 0;
  for (std::size_t machine = 1; machine <= last; ++machine) {
    const auto log = stored_log(record, machine, index);
    shown = log ? show_file(*log, observer) : 0;
  }
  if (!record.has_job()) return record;

  const auto show = [&](std::string_view text) {
    observer.log(text);
    shown += text.size();
  };
  try {
    client_of(record, index)
        .call("follow", {.fields = {{"machine", last}, {"offset", shown}, {"once", !follow}},
                         .on_frame = [&](const auto&, auto piece) { show(piece); }});
  } catch (const cloud::Disconnected& lost) {
    const std::string rest =
        record.bucket.empty() ? "" : cloud::read_bucket_log(record, last, index);
    if (rest.size() > shown) show(rest.substr(shown));
    observer.warn(fmt::format("{}; this is the log as far as it was saved", lost.what()));
  }
  return record;
}

std::vector<RunResult> fetch(const std::optional<std::string>& name,
                             const cloud::Observer& observer) {
  std::vector<RunResult> results;
  for (const cloud::Record& record : cloud::choose_records(name))
    results.push_back(fetch_run(record, observer));
  return results;
}

cloud::Words ssh_line(const std::optional<std::string>& name, int worker,
                      const std::optional<std::string>& command, bool with_terminal) {
  using support::shell_quote;
  const cloud::Record record = cloud::choose_record(name);
  if (record.is_batch()) {
    throw support::Error(
        fmt::format("{} is a scheduler's job, and has no SSH connection", record.name),
        fmt::format("See `tpuport logs {0}` and `tpuport fetch {0}`.", record.name));
  }
  if (record.closed != 0)
    throw support::Error(fmt::format("{} is over", record.name), "Rent a TPU with `tpuport up`.");
  const std::size_t index = worker_of(record, worker);
  std::string script = fmt::format(
      "cd ~/{}; ",
      shell_quote(fmt::format(".tpuport/runs/{}/files/{}", record.name, record.job.directory)));
  const cloud::Json variables =
      client_of(record, index).status().first.value("variables", cloud::Json::object());
  for (const auto& [variable, value] : variables.items())
    script += fmt::format("export {}; ",
                          shell_quote(fmt::format("{}={}", variable, value.get<std::string>())));
  script += command ? "eval " + shell_quote(*command) : R"(exec "${SHELL:-sh}")";
  return cloud::endpoint_of(record, index)
      .ssh_line({with_terminal ? "-t" : "-T"}, "sh -c " + shell_quote(script));
}

}  // namespace tpuport::commands
