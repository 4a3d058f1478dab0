"""Combine's rules for the template model: its own modifiers, expected contents and constraints."""
