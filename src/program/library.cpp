#include "program/library.hpp"

#include <cctype>

#include "project/packages.hpp"

namespace tpuport::program {
namespace {

bool is_class_name(std::string_view name) {
  return !name.empty() && std::isupper(static_cast<unsigned char>(name.front())) != 0;
}

std::string_view package_of(std::string_view name) {
  return name.substr(0, name.rfind('.'));
}

bool is_tensor_type_name(std::string_view last) {
  return is_one_of(last,
                   {"FloatTensor", "DoubleTensor", "HalfTensor", "BFloat16Tensor", "ByteTensor",
                    "CharTensor", "ShortTensor", "IntTensor", "LongTensor", "BoolTensor"});
}

std::optional<Trait> torch_class_traits(std::string_view name, std::string_view last) {
  if (last == "DataLoader") return Trait::loader;
  if (last == "GradScaler") return Trait::scaler;
  if (last == "AveragedModel") return Trait::module;
  if (last == "SummaryWriter") return Trait::summary_writer;
  if (is_in_package(name, "torch.optim.lr_scheduler") || last == "SWALR") return Trait::scheduler;
  if (is_in_package(name, "torch.optim")) return Trait::optimizer;
  if (!is_in_package(name, "torch.nn") || is_in_package(name, "torch.nn.utils") ||
      last.starts_with("Parameter")) {
    return std::nullopt;
  }
  return last.ends_with("Loss") ? Trait::criterion : Trait::module;
}

std::optional<Trait> torch_traits(std::string_view name, std::string_view last) {
  if (is_cuda_tensor_type(name)) return Trait::device_tensor;
  if (is_class_name(last)) return torch_class_traits(name, last);
  if (name == "torch.device" || last == "current_accelerator") return Trait::device;
  if (name == "torch.hub.load") return Trait::module;
  if (is_one_of(last, {"device_count", "current_device", "get_rank", "get_world_size", "numel",
                       "is_available", "is_tensor", "is_initialized", "initial_seed"})) {
    return Trait::number;
  }
  return std::nullopt;
}

std::optional<Trait> runtime_traits(std::string_view last) {
  if (is_one_of(last, {"device", "pick", "current_accelerator"})) return Trait::device;
  if (is_one_of(last, {"GradScaler", "cuda_grad_scaler"})) return Trait::scaler;
  if (last.ends_with("DataParallel")) return Trait::module;
  if (is_one_of(last, {"FusedAdam", "FusedSGD"})) return Trait::optimizer;
  if (is_tensor_type_name(last)) return Trait::device_tensor;
  if (last == "cpu_later") return Trait::host_tensor;
  if (last == "half_dtype") return Trait::dtype;
  if (is_one_of(last,
                {"item", "as_float", "device_count", "accelerator_count", "current_device",
                 "is_available", "accelerator_available", "is_accelerator", "on_xla", "bucket"})) {
    return Trait::number;
  }
  return std::nullopt;
}

std::optional<Trait> builtin_traits(std::string_view last) {
  if (is_one_of(last, {"int", "float", "bool", "len", "round", "range", "isinstance", "hasattr"})) {
    return Trait::number;
  }
  if (is_one_of(last, {"str", "repr", "format"})) return Trait::text;
  return std::nullopt;
}

bool makes_hugging_face_model(std::string_view name, std::string_view top, std::string_view last) {
  if (!is_one_of(top, {"transformers", "peft"}) || name.contains("Output")) return false;
  if (is_one_of(last, {"get_peft_model", "prepare_model_for_kbit_training"})) return true;
  const bool names_model = name.contains("Model") || name.contains("For");
  return names_model && !name.contains("Collator") && !name.contains("Dataset") &&
         (is_class_name(last) || is_one_of(last, {"from_pretrained", "from_config"}));
}

std::optional<Trait> ecosystem_traits(std::string_view name, std::string_view top,
                                      std::string_view last) {
  if (is_in_package(name, "torchvision.models") || name == "timm.create_model") {
    return Trait::module;
  }
  if (is_one_of(last, {"ArgumentParser", "ArgParser", "HfArgumentParser"})) return Trait::parser;
  if (last == "SummaryWriter") return Trait::summary_writer;
  if (last.ends_with("DataLoader") || last == "MpDeviceLoader") return Trait::loader;
  if (top == "tqdm" && last == "trange") return Trait::progress_bar | Trait::number;
  if (top == "torch_xla" && is_one_of(last, {"device", "xla_device"})) return Trait::device;
  if (makes_hugging_face_model(name, top, last)) return Trait::module;
  if (is_one_of(name, {"os.getenv", "os.environ.get", "json.load", "json.loads"}) ||
      (is_one_of(top, {"yaml", "toml", "tomllib", "omegaconf"}) && last.contains("load"))) {
    return Trait::config;
  }
  return std::nullopt;
}

}  // namespace

bool is_known_library(std::string_view top) {
  return is_one_of(top,
                   {"torch",     "torch_xla", "torchvision", "numpy",      "os",          "sys",
                    "math",      "time",      "random",      "json",       "argparse",    "typing",
                    "functools", "itertools", "copy",        "contextlib", "collections", "logging",
                    "tqdm",      "yaml",      "wandb",       "jax"});
}

bool is_builtin(std::string_view name) {
  return is_one_of(
      name,
      {"abs",    "all",   "any",    "bool",    "dict",     "divmod", "enumerate",  "exec",
       "exit",   "float", "format", "getattr", "hasattr",  "int",    "isinstance", "issubclass",
       "iter",   "len",   "list",   "max",     "min",      "next",   "object",     "open",
       "print",  "quit",  "range",  "repr",    "reversed", "round",  "set",        "slice",
       "sorted", "str",   "sum",    "super",   "tuple",    "type",   "vars",       "zip"});
}

bool is_cuda_only_package(std::string_view top) {
  // NVIDIA's monitor installs and imports anywhere, so the table leaves it out.
  return top == "pynvml" || project::gpu_package_imported_as(top) != nullptr;
}

std::optional<Trait> result_traits(std::string_view name) {
  const std::string_view top = first_name(name);
  const std::string_view last = last_name(name);
  if (top == "torch") return torch_traits(name, last);
  if (top == "builtins") return builtin_traits(last);
  if (top == kRuntimePackage) return runtime_traits(last);
  if (top == "numpy") return Trait::array;
  if (top == "math" || name == "time.time" ||
      (top == "random" && is_one_of(last, {"random", "randint", "randrange", "uniform"}))) {
    return Trait::number;
  }
  return ecosystem_traits(name, top, last);
}

Trait constant_traits(std::string_view name) {
  if (name == "os.environ") return Trait::config;
  if (package_of(name) == "torch" &&
      is_one_of(last_name(name), {"float", "float16", "float32", "float64", "bfloat16", "half",
                                  "double", "long", "int", "int8", "int16", "int32", "int64",
                                  "uint8", "bool", "complex64", "complex128", "channels_last"})) {
    return Trait::dtype;
  }
  return Trait{};
}

bool creates_tensor(std::string_view name) {
  const std::string_view last = last_name(name);
  return package_of(name) == "torch" &&
         (is_tensor_type_name(last) ||
          is_one_of(last, {"tensor", "Tensor", "zeros", "ones", "empty", "full", "eye", "arange",
                           "linspace", "logspace", "rand", "randn", "randint", "randperm",
                           "from_numpy", "frombuffer"}));
}

bool is_tensor_function(std::string_view name) {
  const std::string_view last = last_name(name);
  const std::string_view package = package_of(name);
  if (package == kRuntimePackage)
    return is_one_of(last, {"power", "select", "masked_select", "pad_sequence"});
  if (package == "torch") {
    return !is_class_name(last) && !is_one_of(last, {"load", "save", "no_grad", "autocast"}) &&
           !last.starts_with("get_") && !last.starts_with("is_") && !last.starts_with("set_");
  }
  return is_one_of(package, {"torch.nn.functional", "torch.linalg", "torch.fft", "torch.special",
                             "torch.nn.utils.rnn", "einops"}) ||
         name == "torch.autograd.grad";
}

bool returns_its_argument(std::string_view name) {
  if (package_of(name) == kRuntimePackage) {
    return is_one_of(last_name(name), {"ready", "number", "fetch", "compile", "half", "pin_memory",
                                       "sliced", "add_device_argument", "add_checkpoint_arguments",
                                       "resumable", "tracked", "summed"});
  }
  return is_one_of(name, {"builtins.iter",
                          "builtins.list",
                          "builtins.tuple",
                          "builtins.reversed",
                          "builtins.sorted",
                          "builtins.abs",
                          "builtins.vars",
                          "itertools.cycle",
                          "itertools.islice",
                          "copy.copy",
                          "copy.deepcopy",
                          "torch.compile",
                          "torch.jit.script",
                          "torch.jit.trace",
                          "torch.autograd.Variable",
                          "torch.nn.Parameter",
                          "torch.nn.parameter.Parameter",
                          "torch.nn.SyncBatchNorm.convert_sync_batchnorm",
                          "easydict.EasyDict",
                          "munch.Munch",
                          "munch.munchify",
                          "omegaconf.OmegaConf.create",
                          "omegaconf.OmegaConf.merge",
                          "functools.partial"});
}

bool is_cuda_tensor_type(std::string_view name) {
  return package_of(name) == "torch.cuda" && is_tensor_type_name(last_name(name));
}

bool has_stand_in(std::string_view name) {
  return package_of(name) == "torch.cuda" &&
         is_one_of(last_name(name),
                   {"device_count", "set_device", "current_device", "synchronize", "Event",
                    "is_bf16_supported", "get_device_name", "get_device_properties",
                    "get_device_capability", "mem_get_info", "reset_peak_memory_stats",
                    "reset_max_memory_allocated", "get_rng_state", "set_rng_state",
                    "get_rng_state_all", "set_rng_state_all"});
}

bool needs_nvidia(std::string_view name) {
  const bool is_harmless = is_one_of(
      last_name(name),
      {"cuda", "is_available", "is_initialized", "manual_seed", "manual_seed_all", "seed",
       "seed_all", "empty_cache", "memory_allocated", "max_memory_allocated", "memory_reserved",
       "max_memory_reserved", "memory_stats", "OutOfMemoryError", "device"});
  return is_in_package(name, "torch.cuda") && !is_in_package(name, "torch.cuda.amp") &&
         !is_harmless && !has_stand_in(name) && !is_cuda_tensor_type(name);
}

bool is_autocast(std::string_view name) {
  return is_one_of(first_name(name), {"torch", kRuntimePackage}) && name.ends_with("autocast");
}

bool is_gradient_free_context(std::string_view name) {
  return is_one_of(first_name(name), {"torch", kRuntimePackage}) &&
         is_one_of(last_name(name), {"no_grad", "inference_mode"});
}

bool is_barrier(std::string_view name) {
  return is_one_of(name, {"anydevice.end_step", "torch_xla.sync", "torch_xla.step",
                          "torch_xla.core.xla_model.mark_step"});
}

bool makes_mask(std::string_view name) {
  return is_one_of(
      name, {"bool", "eq", "ne", "gt", "ge", "lt", "le", "isnan", "isinf", "isfinite",
             "logical_and", "logical_or", "logical_not", "logical_xor", "isin", "any", "all"});
}

bool only_rearranges(std::string_view name) {
  return is_one_of(name, {"view", "view_as", "reshape", "flatten", "squeeze", "unsqueeze", "expand",
                          "expand_as", "repeat", "permute", "transpose", "t", "contiguous", "clone",
                          "detach", "cpu", "cuda", "to"});
}

bool returns_the_module(std::string_view name) {
  return is_one_of(name, {"to", "cuda", "cpu", "train", "eval", "half", "float", "double",
                          "bfloat16", "type", "apply", "requires_grad_", "share_memory"});
}

}  // namespace tpuport::program
