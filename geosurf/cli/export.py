"""``geosurf export``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from geosurf.cli.options import Overwrite, RunFolder, finish
from geosurf.errors import some


def command(
    run: RunFolder,
    out: Annotated[Path, Option(help="A .pt2 file.")] = Path("model.pt2"),
    overwrite: Overwrite = False,
) -> None:
    """Write a trained model as one file that PyTorch runs without geosurf. It holds no one's id or maps."""
    from geosurf.models.export import export_model
    from geosurf.models.trained import TrainedModel

    found = export_model(TrainedModel.load(run), out, overwrite=overwrite)
    finish(f"the predictor to {out}. It does not check its input as `geosurf predict` does.")
    print(f"  maps        float32 [scans, {found['vertices']} vertices, {len(found['features'])}]", end=": ")
    print(*found["features"], sep=", ")
    for number, each in enumerate(found["covariates"]):
        codes = ", ".join(f"{code} for {level}" for code, level in enumerate(each["levels"]))
        print(f"  covariates  float32 [:, {number}]: {each['name']}{codes and ', as '}{codes}")
    print("  outputs    ", some(map(str, found["outputs"]), 12))
    arguments = "maps, covariates" if found["covariates"] else "maps"
    print(f"Next: in Python, torch.export.load({str(out)!r}).module()({arguments})")
