"""One reader per kind of file."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "tables": ["read_table", "write_table"],
        "columns": ["find_column", "require_column"],
        "maps": ["read_map", "write_map"],
        "surfaces": ["read_atlas", "read_surface"],
        "stats": ["read_stats"],
    },
)
