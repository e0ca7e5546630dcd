"""Runs a script that was written for torchrun as a rank of ranklab. Nothing here is public."""
