"""Triangle meshes and FreeSurfer's icospheres."""
