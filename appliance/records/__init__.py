"""Stored schemas and shared enumerations. Stored keys and literal values never change."""
