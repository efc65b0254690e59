#include "fit/compiler.hpp"

#include <fmt/format.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "fit/worker.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/parallel.hpp"
#include "support/process.hpp"
#include "support/sha256.hpp"
#include "support/text.hpp"

namespace tpuport::fit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Origin, stack, is_gradient, layer, path, line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Buffers, shape, origin, are_inputs, count, bytes, padding)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Compilation, refusal, refused_at, bytes, input_bytes,
                                   recomputations, buffers, has_loop, has_custom_kernel, cycles,
                                   flops, bytes_accessed)

namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view kCacheFormat = "v1";
constexpr std::int64_t kGibibyte = 1U << 30U;
constexpr std::size_t kBuffersKept = 8;
constexpr std::size_t kLongestRefusal = 400;

std::string serialized(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

/// The files that the compiler dumps, by the ends of their names.
class Dumps {
 public:
  explicit Dumps(fs::path folder) : folder_(std::move(folder)) {}

  /// The next file is begun only when those that we need are whole.
  [[nodiscard]] bool have_memory() const {
    return find("after_optimizations_after_buffer_assignment.txt") &&
           reported_bytes(text("-memory-usage-report.txt"));
  }

  [[nodiscard]] std::string text(std::string_view ending) const {
    const auto file = find(ending);
    return file ? support::read_file(*file) : "";
  }

 private:
  [[nodiscard]] std::optional<fs::path> find(std::string_view ending) const {
    std::optional<fs::path> first;
    std::error_code absent;
    for (const fs::path& file : fs::directory_iterator(folder_, absent)) {
      if (file.native().ends_with(ending) && (!first || file < *first)) first = file;
    }
    return first;
  }

  fs::path folder_;
};

Compilation read_dumps(const Dumps& dumps) {
  const std::string text = dumps.text(".after_optimizations.txt");
  const std::string assignment = dumps.text("-buffer-assignment.txt");
  const Module module(text);
  Compilation result = {
      .bytes = reported_bytes(dumps.text("-memory-usage-report.txt")).value_or(0),
      .input_bytes = input_bytes(assignment),
      .recomputations = module.recomputations(),
      .buffers = module.peak_buffers(assignment, dumps.text("-live-range.txt")),
      .has_loop = module.has_loop(),
      .has_custom_kernel = module.has_custom_kernel(),
  };
  result.buffers.resize(std::min(result.buffers.size(), kBuffersKept));
  return result;
}

std::string first_sentence(std::string message) {
  RE2::Replace(&message, R"(^(?:during context \[.*?\]: )?(.*?)(?:, metadata=|\n|$)(?s:.*))",
               "\\1");
  return message.substr(0, kLongestRefusal);
}

void add_result(const json& result, const Dumps& dumps, Compilation& compilation) {
  if (!result.contains("refusal")) {
    compilation.bytes = result.at("bytes");
    compilation.input_bytes = result.at("arguments");
    compilation.cycles = result.at("cycles");
    compilation.flops = result.value("flops", 0.0);
    compilation.bytes_accessed = result.value("bytes accessed", 0.0);
    return;
  }
  const std::string message = result["refusal"];
  if (const auto needed = bytes_in_error(message); needed && result.at("out_of_memory") == true) {
    compilation.bytes = std::max(compilation.bytes, *needed);
    return;
  }
  const std::string source = dumps.text(".before_optimizations.txt");
  compilation.refusal = first_sentence(message);
  compilation.refused_at = Module(source).origin_of_error(message);
}

std::string describe_crash(const support::Outcome& outcome) {
  if (outcome.timed_out) return "time ran out in the TPU compiler; raise --time-limit";
  if (outcome.signal == SIGKILL) return "the TPU compiler was killed, probably for lack of memory";
  std::string reason;
  RE2::PartialMatch(outcome.output, R"((?m)^(?:F\d{4} [^\]]*\] |ERROR: )(.{1,300}))", &reason);
  return fmt::format("the TPU compiler crashed ({}){}{}",
                     outcome.signal != 0 ? strsignal(outcome.signal)
                                         : fmt::format("exit status {}", outcome.exit_code),
                     reason.empty() ? "" : ": ", reason);
}

/// libtpu would otherwise ask Google's metadata server what machine this is.
std::map<std::string, std::optional<std::string>> environment(const fs::path& folder) {
  return {
      {"TPU_SKIP_MDS_QUERY", "1"},
      {"TPU_ACCELERATOR_TYPE", "v5litepod-1"},
      {"TPU_WORKER_HOSTNAMES", "localhost"},
      {"TPU_WORKER_ID", "0"},
      {"ALLOW_MULTIPLE_LIBTPU_LOAD", "1"},
      {"TPU_LOG_DIR", folder / "logs"},
      {"TMPDIR", folder},
      {"XLA_FLAGS", "--xla_dump_to=dumps --xla_dump_hlo_as_text"},
  };
}

}  // namespace

std::int64_t memory_of_machine() {
  std::int64_t limit = 0;
  const std::int64_t physical = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(limit, physical) : physical;
}

Compiler::Compiler(fs::path library, Clock::time_point deadline)
    : library_(std::move(library)),
      // The start of a shared library holds the hash that its linker gave it.
      identity_(support::sha256_hex(support::read_file(library_, 1U << 16U))),
      deadline_(deadline) {}

std::size_t Compiler::parallel_jobs(Depth depth) {
  const std::int64_t share = (depth == Depth::full ? 6 : 3) * kGibibyte;
  return std::clamp<std::size_t>(memory_of_machine() / share, 1, support::thread_count());
}

fs::path Compiler::cache_file(const fs::path& program, const Slice& slice, Depth depth) const {
  // Source locations name the probe's own files, whose folder is new in each run.
  const std::string scratch = program.parent_path().parent_path().filename();
  const std::string key =
      fmt::format("{}\n{}\n{}\n{}\n{}", identity_, slice.short_name(), std::to_underlying(depth),
                  support::environment_variable("LIBTPU_INIT_ARGS").value_or(""),
                  support::replace_all(support::read_file(program), scratch, ""));
  return support::cache_directory() / "fit" / kCacheFormat / (support::sha256_hex(key) + ".json");
}

Compilation Compiler::compile(const fs::path& program, const Slice& slice, Depth depth) const {
  const fs::path cached = cache_file(program, slice, depth);
  try {
    return json::parse(std::ifstream(cached)).get<Compilation>();
  } catch (const json::exception&) {  // NOLINT(bugprone-empty-catch): absent or damaged.
  }
  Compilation compilation = run(program, slice, depth);
  try {
    if (compilation.failure.empty()) support::write_file(cached, serialized(compilation));
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): a read-only cache.
  }
  return compilation;
}

Compilation Compiler::run(const fs::path& program, const Slice& slice, Depth depth) const {
  const auto time_left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
  if (time_left.count() <= 0) return {.failure = describe_crash({.timed_out = true})};

  const support::TemporaryDirectory scratch("tpuport-compile");
  const fs::path& folder = scratch.path();
  const Chip& chip = *slice.chip;
  support::write_file(folder / "job.json",
                      serialized({{"library", library_},
                                  {"topology", fmt::format("{}:{}", chip.name, slice.topology())},
                                  {"devices", slice.devices()},
                                  {"megacore", chip.counted_per_chip > chip.devices},
                                  {"program", program},
                                  {"format", program.extension().string().substr(1)}}));
  const Dumps dumps(folder / "dumps");
  const auto has_enough = [&] { return depth == Depth::memory && dumps.have_memory(); };
  const support::Outcome outcome = support::run({
      .arguments = {support::this_program(), std::string(kWorkerFlag), folder},
      .environment = environment(folder),
      .directory = folder,
      .time_limit = time_left,
      .merge_errors = true,
      .keep_running = [&] { return !has_enough(); },
  });
  // Even if it got further, so that the answer does not depend on a race.
  if (has_enough()) return read_dumps(dumps);
  if (!fs::exists(folder / "result.json")) return {.failure = describe_crash(outcome)};

  const json result = json::parse(support::read_file(folder / "result.json"));
  if (result.contains("unusable")) {
    throw support::Error(
        fmt::format("{} cannot compile for {}: {}", library_.string(), slice.short_name(),
                    first_sentence(result["unusable"])),
        "Run `tpuport env --libtpu-only` for the release that tpuport knows, and unset "
        "TPUPORT_LIBTPU.");
  }
  Compilation compilation = read_dumps(dumps);
  add_result(result, dumps, compilation);
  return compilation;
}

}  // namespace tpuport::fit
