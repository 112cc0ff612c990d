"""The Lightning module and its callbacks, imported only to fit."""
