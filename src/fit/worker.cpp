#include "fit/worker.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <re2/re2.h>
#include <sys/resource.h>

#include <array>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "fit/pjrt.hpp"
#include "support/files.hpp"

namespace tpuport::fit {
namespace {

using nlohmann::json;

std::string varint(unsigned number) {
  std::string bytes;
  for (; number > 0x7fU; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  return bytes + static_cast<char>(number);
}

/// A serialized CompileOptionsProto: one replica, and a partition for each device.
std::string compile_options(unsigned devices) {
  // Use SPMD, and let a sharding spread to the outputs and to the inputs that name none.
  constexpr std::string_view kPartitioned = "\x30\x01\x62\x01\x01\x92\x01\x01\x01";
  const std::string build =
      fmt::format("\x20\x01\x28{}{}", varint(devices), devices > 1 ? kPartitioned : "");
  return "\x1a" + varint(static_cast<unsigned>(build.size())) + build;
}

struct PluginError : std::runtime_error {
  PluginError(const std::string& message, int status) : runtime_error(message), code(status) {}
  int code;
};

pjrt::Text text(std::string_view view) {
  return {view.data(), view.size()};
}

class Plugin {
 public:
  explicit Plugin(const std::string& library) {
    void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = handle == nullptr ? nullptr : dlsym(handle, "GetPjrtApi");
    if (entry == nullptr) throw std::runtime_error(dlerror());
    api_ = reinterpret_cast<const pjrt::Api* (*)()>(entry)();
    const std::size_t functions = (api_->header.struct_size - sizeof(pjrt::Api)) / sizeof(void*);
    if (api_->major_version != pjrt::kMajorVersion || functions <= pjrt::MemoryStats::kFunction) {
      throw std::runtime_error(fmt::format("it has version {}.{} of the PJRT interface",
                                           api_->major_version, api_->minor_version));
    }
    call(pjrt::Initialize{});
  }

  /// Gives the arguments back, with their results filled in.
  template <typename Arguments>
  Arguments call(Arguments arguments) const {
    const pjrt::Error* error = invoke<pjrt::Error*>(arguments);
    if (error == nullptr) return arguments;
    pjrt::ErrorMessage message{.error = error};
    pjrt::ErrorCode code{.error = error};
    invoke<void>(message);
    invoke<pjrt::Error*>(code);
    throw PluginError(std::string(message.message.view()), code.code);
  }

 private:
  template <typename Result, typename Arguments>
  Result invoke(Arguments& arguments) const {
    arguments.header.struct_size = sizeof arguments;
    using Function = Result (*)(Arguments*);
    return reinterpret_cast<const Function*>(api_ + 1)[Arguments::kFunction](&arguments);
  }

  const pjrt::Api* api_ = nullptr;
};

pjrt::Topology* describe_slice(const Plugin& plugin, const json& job) {
  static constexpr std::array<std::int64_t, 3> kOneChip = {1, 1, 1};
  static constexpr std::string_view kMegacore = "megacore";
  std::vector<pjrt::NamedValue> options;
  if (job.at("devices") == 1) {
    options.push_back({.name = text("chips_per_host_bounds"),
                       .type = pjrt::NamedValue::Type::int64_list,
                       .elements = kOneChip.data(),
                       .count = kOneChip.size()});
  }
  if (job.at("megacore").get<bool>()) {
    options.push_back({.name = text("chip_config_name"),
                       .elements = kMegacore.data(),
                       .count = kMegacore.size()});
  }
  const std::string name = job.at("topology");
  return plugin
      .call(pjrt::CreateTopology{
          .name = text(name), .options = options.data(), .option_count = options.size()})
      .topology;
}

/// The compiler notes on each operation of the finished program how long it expects it to take.
std::int64_t estimated_cycles(const Plugin& plugin, pjrt::Executable* executable) {
  pjrt::Program program;
  const pjrt::OptimizedProgram request{.executable = executable, .program = &program};
  plugin.call(request);  // Gives the size.
  std::string bytes(program.code.size, '\0');
  program.code.data = bytes.data();
  plugin.call(request);

  const RE2 note(R"re("estimated_cycles":"(\d+)")re", RE2::Latin1);
  std::int64_t total = 0;
  re2::StringPiece rest(bytes);
  for (std::int64_t cycles = 0; RE2::FindAndConsume(&rest, note, &cycles);) total += cycles;
  return total;
}

json describe_program(const Plugin& plugin, pjrt::Executable* executable) {
  const auto memory = plugin.call(pjrt::MemoryStats{.executable = executable});
  json result = {
      {"bytes",
       memory.arguments + memory.outputs - memory.aliased + memory.temporaries + memory.code},
      {"arguments", memory.arguments},
      {"cycles", estimated_cycles(plugin, executable)},
  };
  const auto costs = plugin.call(pjrt::CostAnalysis{.executable = executable});
  for (const pjrt::NamedValue& cost : std::span(costs.properties, costs.count)) {
    const std::string name(cost.name.view());
    if (name == "flops" || name == "bytes accessed") result[name] = cost.real;
  }
  return result;
}

json compile(const json& job) {
  const Plugin plugin(job.at("library"));
  const pjrt::Topology* topology = describe_slice(plugin, job);
  const std::string code = support::read_file(job.at("program").get<std::string>());
  const std::string format = job.at("format");
  const pjrt::Program program{.code = text(code), .format = text(format)};
  const std::string options = compile_options(job.at("devices"));
  try {
    const pjrt::Compile request{
        .topology = topology, .program = &program, .options = text(options)};
    return describe_program(plugin, plugin.call(request).executable);
  } catch (const PluginError& error) {
    return {{"refusal", error.what()}, {"out_of_memory", error.code == pjrt::kResourceExhausted}};
  }
}

}  // namespace

void run_worker(const std::filesystem::path& folder) {
  const rlimit no_core_dump = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  json result;
  try {
    result = compile(json::parse(support::read_file(folder / "job.json")));
  } catch (const std::exception& error) {
    result = {{"unusable", error.what()}};
  }
  support::write_file(folder / "result.json",
                      result.dump(-1, ' ', false, json::error_handler_t::replace));
  std::_Exit(0);
}

}  // namespace tpuport::fit
