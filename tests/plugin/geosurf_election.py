"""The same package's model, which its entry point registers by importing this module."""

import geosurf as gs

gs.register_model("election", backbone="patch-means", head="votes", gain=2.0, recipe={"max_epochs": 3})
