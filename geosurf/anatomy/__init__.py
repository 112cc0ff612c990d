"""The fsaverage cortex, its atlases and the hierarchy of regions."""
