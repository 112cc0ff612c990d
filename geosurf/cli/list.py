"""``geosurf list``."""


def command() -> None:
    """Show the models, backbones, heads and tasks that can be trained, with their options."""
    from geosurf.backbones.base import BACKBONES
    from geosurf.heads.base import HEADS
    from geosurf.models.presets import BASELINES, PRESETS, load_installed
    from geosurf.tasks.base import TASKS

    load_installed()
    print("Models (--model)")
    for name, preset in (PRESETS | BASELINES).items():
        print(f"  {name:<18}{preset.summary} ({preset.backbone} + {preset.head})")
    for title, registry in (("Backbones (--backbone)", BACKBONES), ("Heads (--head)", HEADS)):
        print(f"\n{title}")
        for name in registry.names():
            print(f"  {name:<17} " + registry.describe(name).replace("\n", "\n" + " " * 20))
    print("\nTasks (--task)")
    for name in TASKS.names():
        print(f"  {name:<17} {TASKS.describe(name).splitlines()[0]}")
