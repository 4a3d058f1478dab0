"""The bytes of a ROOT file as plain objects. Nothing here knows of models."""
