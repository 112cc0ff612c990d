"""Recognising a person whose id another table, or a scan's folder, spells differently."""

from geosurf.tables.identity import find_people

__all__ = ["find_people"]
