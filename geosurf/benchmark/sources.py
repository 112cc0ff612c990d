"""What a model's fits depend on beyond the suite: the user's code, and the files that its settings name."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from geosurf.io.files import is_file
from geosurf.models.digest import code_digest


def source_digests(parts: Sequence[type], settings: Any) -> dict[str, str]:
    """A digest named ``code``, and one for each file or stored model in ``settings``, named by its path."""
    texts = sorted(set(_texts(settings)))
    # An option may name a layer, as the pyg backbone's conv does. Of two definitions in a notebook, the later counts.
    layers = {each.__name__: each for each in _subclasses(nn.Module) if each.__name__ in texts}
    own = [each for each in layers.values() if not each.__module__.startswith(("torch.", "torch_geometric."))]
    found = {"code": code_digest(*parts, *own)}
    for text in texts:
        stored = [path for name in ("", "model") if is_file(path := Path(text, name, "weights.safetensors"))]
        for file in [Path(text)] if is_file(text) else stored:
            with file.open("rb") as stream:
                found[text] = hashlib.file_digest(stream, "sha256").hexdigest()
    return found


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)


def _subclasses(base: type[nn.Module]) -> Iterator[type[nn.Module]]:
    for each in base.__subclasses__():
        yield each
        yield from _subclasses(each)
