"""Running a user's Python files, which register their own heads and backbones."""

import sys
from collections.abc import Sequence
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from geosurf.errors import InputError


def import_files(paths: Sequence[Path]) -> None:
    for path in paths:
        spec = spec_from_file_location(f"geosurf_user_{path.stem}", path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise InputError(
                f"{path} can't be imported: it {'is not a Python file' if path.exists() else 'does not exist'}."
            )
        # As for a script, the modules beside it can be imported.
        if (folder := str(path.resolve().parent)) not in sys.path:
            sys.path.append(folder)
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
