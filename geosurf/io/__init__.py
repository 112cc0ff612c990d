"""One reader per kind of file."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "tables": ["read_table", "write_table"],
        "columns": ["find_column", "require_column"],
        "maps": ["read_map", "write_map"],
        "meshes": ["read_surface", "write_surface"],
        "results": ["write_maps"],
        "atlases": ["read_atlas"],
        "vertex_labels": ["read_labels", "write_labels"],
        "stats": ["read_stats"],
    },
)
