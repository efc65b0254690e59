"""The parts of Python and its libraries that change nothing but the global random generators."""

from __future__ import annotations

import types


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


MODULES = _set_of("""
    builtins json math os posixpath random numpy numpy.random PIL PIL.Image PIL.ImageOps cv2
    torch torch.nn torch.nn.functional torch.nn.utils torch.nn.utils.rnn torch.utils
    torch.utils.data torchvision torchvision.io
""")
#: Of the functions in those modules, and of the attributes of plain data, arrays and images.
NAMES = _set_of("""
    AssertionError IndexError KeyError RuntimeError ValueError __getitem__ __len__
    abs all any bool bytes dict divmod enumerate float int isinstance len list map max min ord
    range reversed round set slice sorted str sum super tuple zip
    copy count get index items keys values
    decode encode endswith format join lower rsplit rstrip split splitlines startswith
    strip upper
    basename dirname exists name open parent path read read_bytes read_text readlines splitext stem
    suffix load loads ceil floor pi
    choice choices gauss normal permutation rand rand_like randint randn randn_like random randperm
    randrange sample uniform
    T arange array as_tensor asarray astype cat clamp clone concatenate contiguous double dtype
    expand_dims flatten flip fliplr flipud from_numpy fromfile full item long mean memmap ndarray
    ndim numpy ones ones_like permute repeat reshape roll rot90 shape size squeeze stack std tensor
    to tolist transpose unsqueeze view where zeros zeros_like LongTensor FloatTensor Tensor
    float16 float32 float64 int16 int32 int64 uint8 uint16
    nn functional utils rnn data interpolate one_hot pad pad_sequence default_collate
    Image ImageOps BICUBIC BILINEAR NEAREST convert crop fromarray height mirror rotate width
    io decode_image read_image imread cvtColor COLOR_BGR2RGB resize
""")
#: For a worker's first function, which runs whether or not batches are skipped.
SEEDING = _set_of("seed manual_seed initial_seed get_worker_info get_state id")
WRITING_KEYWORDS = _set_of("out inplace dst")
BUILT_IN = (types.BuiltinFunctionType, types.MethodType)

ARRAYS = _set_of("numpy:ndarray numpy:memmap")
CONSTANTS = _set_of("torch:dtype torch:Size re:Pattern builtins:member_descriptor")
FUNCTIONS = _set_of("""
    torch.utils.data._utils.collate:default_collate torch.utils.data._utils.collate:default_convert
    torchvision.datasets.folder:default_loader torchvision.datasets.folder:pil_loader
""")
#: They add no behaviour to a class of the user's.
EMPTY_CLASSES = _set_of("""
    builtins:object typing:Generic abc:ABC torch.utils.data.dataset:Dataset
    types:SimpleNamespace argparse:Namespace argparse:_AttributeHolder
""")
_CLASSES = _set_of("""
    torch.utils.data.dataset:TensorDataset torch.utils.data.dataset:StackDataset
    torch.utils.data.dataset:ConcatDataset torch.utils.data.dataset:Subset
    torch.nn.modules.module:Module torch.nn.modules.container:Sequential
    torch.nn.modules.container:ModuleList
""")
_VISION_DATA = _set_of("cifar flowers102 folder food101 mnist oxford_iiit_pet stl10 svhn vision")


def is_transform(module: str | None) -> bool:
    return f"{module}.".startswith("torchvision.transforms.")


def is_reading_class(kind: type) -> bool:
    """Provided that the same holds for the attributes of its objects."""
    package, _, part = kind.__module__.rpartition(".")
    return (
        f"{kind.__module__}:{kind.__qualname__}" in _CLASSES
        or is_transform(kind.__module__)
        or (package == "torchvision.datasets" and part in _VISION_DATA)
    )
