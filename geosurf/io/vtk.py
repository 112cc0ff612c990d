"""Legacy and XML VTK files, through the VTK library, which is imported on first use."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geosurf.errors import InputError, StoreError


def read_polygons(path: Path) -> list[NDArray[Any]]:
    """The points [V, 3] and triangles [F, 3] of a file, or nothing where it holds no surface."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkPolyData, vtkUnstructuredGrid
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter

    reader = _reader(path.suffix.lower())
    reader.SetFileName(str(path))
    with _raising_errors():
        reader.Update()
    data = reader.GetOutputDataObject(0)
    if not isinstance(data, vtkPolyData | vtkUnstructuredGrid) or not data.GetNumberOfCells():
        return []
    points = vtk_to_numpy(data.GetPoints().GetData()).copy()
    if isinstance(data, vtkUnstructuredGrid):
        _check_cells(path, data.GetCells(), len(points))
        outside = vtkGeometryFilter(merging=False, pass_through_point_ids=True)
        data = _filtered(outside, data)
        numbers = vtk_to_numpy(data.GetPointData().GetArray(outside.GetOriginalPointIdsName()))
    else:
        _check_cells(path, data.GetPolys(), len(points))
        numbers = np.arange(len(points))
    triangles = _filtered(vtkTriangleFilter(pass_verts=False, pass_lines=False), data).GetPolys()
    return [points, numbers[vtk_to_numpy(triangles.GetConnectivityArray())].reshape(-1, 3)]


def write_polygons(path: Path, points: NDArray[Any], faces: NDArray[Any], maps: Mapping[str, ArrayLike]) -> None:
    """Write POLYDATA with ``maps`` [V] as point data: XML for .vtp, or else the legacy format in its version 4.2."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    data, stored, cells = vtkPolyData(), vtkPoints(), vtkCellArray()
    stored.SetData(numpy_to_vtk(np.array(points, np.float32), deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(np.array(faces, np.int64).ravel(), deep=True))
    data.SetPoints(stored)
    data.SetPolys(cells)
    for name, values in maps.items():
        if np.shape(values) != (len(points),):
            raise InputError(f"The map {name!r} has shape {np.shape(values)}; the mesh has {len(points):,} vertices.")
        array = numpy_to_vtk(np.array(values, np.float32), deep=True)
        array.SetName(name)
        data.GetPointData().AddArray(array)
    if path.suffix.lower() == ".vtp":
        writer: Any = vtkXMLPolyDataWriter()
    else:
        # Version 5, the default, can't be opened by ITK 4 or FSL.
        writer = vtkPolyDataWriter(file_version=42)
        writer.SetFileTypeToBinary()
    writer.SetFileName(str(path))
    writer.SetInputData(data)
    try:
        with _raising_errors():
            writer.Write()
    except ValueError as error:
        raise StoreError(f"Could not write {path}: {error}") from None


def _reader(suffix: str) -> Any:
    from vtkmodules.vtkIOLegacy import vtkDataSetReader
    from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader

    return vtkDataSetReader() if suffix == ".vtk" else vtkXMLGenericDataObjectReader()


def _filtered(step: Any, data: Any) -> Any:
    step.SetInputData(data)
    step.Update()
    return step.GetOutput()


def _check_cells(path: Path, cells: Any, n_points: int) -> None:
    """VTK's filters trust the numbers in a cell, and would read outside their memory."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    corners = vtk_to_numpy(cells.GetConnectivityArray())
    if not cells.IsValid() or ((corners < 0) | (corners >= n_points)).any():
        raise InputError(f"{path} is damaged: its faces name vertices that are not among its {n_points:,}.")


@contextmanager
def _raising_errors() -> Iterator[None]:
    """VTK prints what goes wrong and carries on, with whatever it has read. This raises a ValueError instead."""
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow

    window, earlier = vtkStringOutputWindow(), vtkOutputWindow.GetInstance()
    verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    vtkOutputWindow.SetInstance(window)
    try:
        yield
    finally:
        vtkOutputWindow.SetInstance(earlier)
        vtkLogger.SetStderrVerbosity(verbosity)
    # A message is a line that says where in VTK's source it arose, and then its text. Missing data is only a warning.
    for kind, text in re.findall(r"(ERROR|Warning): In .*\n(?:\w+ \(\w+\): )?(.*)", window.GetOutput()):
        if kind == "ERROR" or text.startswith("Error"):
            raise ValueError(text.strip())
