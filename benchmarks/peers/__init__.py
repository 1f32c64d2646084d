"""Flower and NVIDIA FLARE. The other files here run in the peers' own environments."""
