"""``geosurf list``."""


def command() -> None:
    """Show the models, backbones and heads that can be trained, with their options."""
    from geosurf.backbones.base import BACKBONES
    from geosurf.heads.base import HEADS
    from geosurf.models.presets import PRESETS

    print("Models (--model)")
    for name, preset in PRESETS.items():
        print(f"  {name:<17}{preset.summary} ({preset.backbone} + {preset.head})")
    for title, registry in (("Backbones (--backbone)", BACKBONES), ("Heads (--head)", HEADS)):
        print(f"\n{title}")
        for name in registry.names():
            print(f"  {name:<16} " + registry.describe(name).replace("\n", "\n" + " " * 19))
